import type { Delivery } from "../item/delivery";
import type { RateLimit } from "./limiter/rate-limit";
import type { Slot, Slots } from "./slots";

/** What an attempt runs under: a closed breaker, a trial, a person's restart, or an operator's skip. */
export type AdmissionMode = "ordinary" | "trial" | "restart" | "skipping";

/** In a pool: takes a more urgent message if one is waiting, and returns what runs it, with a lent permit or its own. */
export type TakeUrgent = () => Promise<((lent?: Permit) => Promise<void>) | undefined>;

/** `running` until its result is noted. `abandoned` if its handler was given up and may still be at work. */
export type PermitState = "running" | "abandoned" | "released";

/** What a permit was given for. One that a pool has taken for a pull has no items yet. */
export interface Grant {
  readonly mode: AdmissionMode;
  readonly beganAt: number;
  readonly deliveries: readonly Delivery[];
  readonly tier?: string | undefined;
  readonly takeUrgent?: TakeUrgent | undefined;
  /** Gives back what the gates gave it, but for its slot. */
  readonly onRelease?: (() => void) | undefined;
}

/** What a permit needs of the admission that gave it. */
export interface Issuer {
  readonly slots: Slots;
  readonly issue: (grant: Grant, slot: Slot) => Permit;
  readonly onChange: (permit: Permit, from: PermitState) => void;
}

/** Permission to run one attempt, with its slot. */
export class Permit {
  readonly kind = "run";
  readonly mode: AdmissionMode;
  readonly beganAt: number;
  /** Called if an operator skips its event while it runs. */
  onSkip: ((error: Error) => void) | undefined;
  #state: PermitState = "running";
  #slot: Slot | undefined;
  /** The start that a pool has taken for its pull, until its message redeems that. */
  #start: { readonly limit: RateLimit; readonly lapsesAt: number } | undefined;

  constructor(
    readonly grant: Grant,
    slot: Slot,
    private readonly issuer: Issuer,
  ) {
    this.mode = grant.mode;
    this.beganAt = grant.beganAt;
    this.#slot = slot;
  }

  get state(): PermitState {
    return this.#state;
  }

  /** Takes a start from the rate of the message that it has pulled. If none is left, that message waits for the next. */
  charge(limit: RateLimit | undefined): void {
    if (limit?.spare) this.#start = { limit, lapsesAt: limit.take() };
  }

  /** Passes its slot and its start to the attempt that it was taken for. Only the first call gets anything. */
  redeem(): { readonly slot: Slot | undefined; readonly startBy: number | undefined } {
    const passed = { slot: this.#slot, startBy: this.#slot && this.#start?.lapsesAt };
    this.#slot = undefined;
    this.#start = undefined;
    this.release();
    return passed;
  }

  /** Lends its slot for as long as there is more urgent work. */
  async makeWay(): Promise<void> {
    const { mode, beganAt, takeUrgent } = this.grant;
    for (let runUrgent = await takeUrgent?.(); runUrgent; runUrgent = await takeUrgent?.()) {
      const lent = this.#slot && this.issuer.issue({ mode, beganAt, deliveries: [] }, this.#slot);
      this.#slot = undefined;
      await runUrgent(lent);
    }
    await (this.#slot ??= this.issuer.slots.request("item")).granted;
  }

  /** Frees its slot while its failure is looked into, unless its handler may still be using it. */
  vacate(): void {
    if (this.#state === "abandoned") return;
    this.#slot?.release();
    this.#slot = undefined;
  }

  /** Its handler is given up but still runs, so it keeps its slot until it is released. */
  abandon(): void {
    if (this.#state === "running") this.#become("abandoned");
  }

  /** Call it once the attempt's result has been noted. Later calls do nothing. */
  release(): void {
    if (this.#state === "released") return;
    this.#become("released");
    this.grant.onRelease?.();
    // Its message was a repeat or was cancelled, and so has not used the rate.
    this.#start?.limit.giveBack(this.#start.lapsesAt);
    this.vacate();
  }

  #become(state: PermitState): void {
    const from = this.#state;
    this.#state = state;
    this.issuer.onChange(this, from);
  }
}
