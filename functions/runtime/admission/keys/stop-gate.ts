import { KEYED_STAY_MS, type Timing } from "../../../contract/timing";
import type { Breaker } from "../../breaker/breaker";
import { closedAtOf } from "../../breaker/state";
import { reach, signalOf } from "../../errors/errors";
import type { Delivery } from "../../item/delivery";
import { settlesWithin, sleep } from "../../ports";
import { inForce, type KeyStop, MAX_STOPS, type StopKind, withRetryAfter } from "../../store/key-rows";
import { KeyStops } from "../../store/key-stops";
import { type Candidate, type Gate, type Refusal, toLine } from "../gate";
import type { KeyMemory, KeyPorts } from "./memory";

/** An attempt that met an outage, a timeout or throttling. */
export interface Unserved {
  readonly id: string;
  readonly isFirst: boolean;
  readonly retryAfterMs: number | undefined;
  readonly error: string;
}

type Change = (stop: KeyStop) => KeyStop;

const PAUSED = toLine("KeyPaused", "an operator has paused its key");

const FAILURES_TO_HOLD = 5;

/**
 * Keeps a key's messages from running while it is paused, is held or has a Retry-After. It also begins and ends holds, by
 * this instance's own attempts. The trials of a held key are the watcher's to send.
 *
 * It reads the directory of stops in every flush while keyed messages come. What it decides itself applies at once, and
 * is written in the background until the table has taken it.
 */
export class StopGate implements Gate {
  readonly #stops: KeyStops;
  /** By key, what the table has yet to hear. */
  readonly #unwritten = new Map<string, readonly Change[]>();
  #isWriting = false;
  /** Undefined until the directory has been read. */
  #readAt: number | undefined;
  #reading: Promise<void> | undefined;

  constructor(
    private readonly tier: string,
    private readonly memory: KeyMemory,
    private readonly breaker: Pick<Breaker, "state">,
    private readonly timing: Timing,
    private readonly ports: KeyPorts,
  ) {
    this.#stops = new KeyStops(ports.parking.keys);
  }

  /** Rejects rather than let a message past a stop that may be there: the first reading, and that of a stop, must succeed. */
  refresh({ deliveries: [{ key }] }: Candidate): Promise<void> | undefined {
    if (key === undefined) return undefined;
    const { clock } = this.ports;
    const { flush } = this.timing;
    const ageMs = clock.now() - (this.#readAt ?? -Infinity);
    const reading = ageMs >= flush / 2 ? this.#readDirectory() : undefined;
    if (!reading || ageMs < flush) return this.#readStop(key);
    // Only a process that has never read the directory waits for a table that hangs.
    const waited = this.#readAt === undefined ? reading : settlesWithin(reading, flush, clock);
    return waited.then(() => this.#readStop(key));
  }

  /** A breaker's trial ignores a hold, but not a Retry-After. One that is short is sat out. */
  check({ deliveries: [{ key, turn }], visit }: Candidate): Refusal | undefined {
    if (key === undefined) return undefined;
    const now = this.ports.clock.now();
    const { pausedAt, hold, retryAfter } = this.#stopOf(key) ?? {};
    if (pausedAt !== undefined) return PAUSED;
    if (hold && turn?.kind !== "trial" && !this.#isBreakerOnTrial) return toLine("KeyHeld", hold.error);
    const notBefore = Math.max(retryAfter?.until ?? 0, this.memory.of(key).notBefore ?? 0);
    if (notBefore <= now) return undefined;
    if (notBefore <= (visit?.beganAt ?? now) + KEYED_STAY_MS) return { kind: "wait", forMs: notBefore - now };
    return toLine("KeyHeld", retryAfter?.error ?? "its key's server has said to wait");
  }

  /** Since when this message has been held, if its key is. */
  heldSince({ key, enqueuedAt }: Delivery): number | undefined {
    const hold = key === undefined ? undefined : this.#stopOf(key)?.hold;
    return hold && Math.max(hold.since, enqueuedAt.getTime());
  }

  served(key: string, beganAt: number): void {
    const known = this.memory.of(key);
    known.servedAt = this.ports.clock.now();
    known.servedFrom = Math.max(known.servedFrom ?? 0, beganAt);
    known.unserved = undefined;
    this.#endDisprovedHold(key);
  }

  unserved(key: string, { id, isFirst, retryAfterMs = 0, error }: Unserved): void {
    const now = this.ports.clock.now();
    const known = this.memory.of(key);
    const retryAfter = { since: now, until: Math.ceil(now + retryAfterMs), error };
    if (retryAfterMs <= KEYED_STAY_MS) known.notBefore = Math.max(known.notBefore ?? 0, now + retryAfterMs);
    else if (this.#hasRoom("refused", key)) this.#change(key, (stop) => withRetryAfter(stop, retryAfter));
    if (isFirst && (known.unserved?.size ?? 0) < FAILURES_TO_HOLD) (known.unserved ??= new Set()).add(id);
    const isDown = known.unserved?.size === FAILURES_TO_HOLD && now - (known.servedAt ?? 0) >= this.timing.poll;
    if (!isDown || this.#stopOf(key)?.hold || !this.#hasRoom("held", key)) return;
    known.unserved = undefined;
    const hold = { since: now, nextTrialAt: now + this.timing.flush, error };
    this.ports.emit({ signal: "key", tier: this.tier, key, state: "held", error });
    this.#change(key, (stop) => (this.#inForce(stop)?.hold ? stop : { ...stop, hold }));
  }

  get #isBreakerOnTrial(): boolean {
    return ["trial", "restart", "skipping"].includes(this.breaker.state?.kind ?? "");
  }

  #stopOf(key: string): KeyStop | undefined {
    const changes = this.#unwritten.get(key);
    const stored = this.#stops.isEmpty ? undefined : this.#stops.of(this.memory.tagOf(key));
    return this.#inForce(changes ? applied(changes, stored ?? { key }) : stored);
  }

  #inForce(stop: KeyStop | undefined): KeyStop | undefined {
    return stop && inForce(stop, closedAtOf(this.breaker.state), this.ports.clock.now());
  }

  #hasRoom(kind: StopKind, key: string): boolean {
    const isListed = kind === "refused" && this.#stopOf(key) !== undefined;
    return isListed || this.#stops.count(kind) + this.#unwritten.size < MAX_STOPS[kind];
  }

  /**
   * Ends a key's hold if this instance has just had a success with it, which the instance that began the hold could not
   * know.
   */
  #endDisprovedHold(key: string): void {
    const { hold } = this.#stopOf(key) ?? {};
    const { servedAt = 0, servedFrom = 0 } = this.memory.of(key);
    // A long attempt that began well before says nothing about what came after.
    if (!hold || Math.min(servedAt, servedFrom + this.timing.poll) <= hold.since - this.timing.poll) return;
    this.ports.emit({ signal: "key", tier: this.tier, key, state: "released" });
    this.#change(key, (stop) => (stop.hold && stop.hold.since <= hold.since ? { ...stop, hold: undefined } : stop));
  }

  #readStop(key: string): Promise<void> | undefined {
    const reading = this.#stops.isEmpty ? undefined : this.#stops.read(this.memory.tagOf(key));
    return reading && reach("parking store", reading).then(() => this.#endDisprovedHold(key));
  }

  #readDirectory(): Promise<void> {
    const { clock, emit, parking } = this.ports;
    const read = async (): Promise<void> => {
      const isFirst = this.#readAt === undefined;
      try {
        const [wereOld] = await reach(
          "parking store",
          Promise.all([isFirst && parking.old.copyStops(), this.#stops.readDirectory()]),
        );
        if (wereOld) await reach("parking store", this.#stops.readDirectory());
      } catch (error) {
        if (isFirst) throw error;
        emit(signalOf(error));
      }
      this.#readAt = clock.now();
    };
    return (this.#reading ??= read().finally(() => (this.#reading = undefined)));
  }

  #change(key: string, change: Change): void {
    this.#unwritten.set(key, [...(this.#unwritten.get(key) ?? []), change]);
    if (this.#isWriting) return;
    // An instance that is scaled in just after a refusal must not take the Retry-After with it.
    this.ports.shutdown.waitFor(settlesWithin(this.#write(), this.timing.grace, this.ports.clock));
  }

  async #write(): Promise<void> {
    const { clock, emit, parking } = this.ports;
    this.#isWriting = true;
    while (this.#unwritten.size > 0) {
      const taken = [...this.#unwritten];
      try {
        const changes = taken.map(([key, all]) => [key, (stop: KeyStop) => applied(all, stop)] as const);
        const { stops, directory } = await reach("parking store", parking.keys.change(changes));
        this.#stops.adopt(directory, stops);
        for (const [key, { length }] of taken) this.#markWritten(key, length);
      } catch (error) {
        emit(signalOf(error));
        await sleep(clock, this.timing.flush);
      }
    }
    this.#isWriting = false;
  }

  #markWritten(key: string, count: number): void {
    const later = this.#unwritten.get(key)?.slice(count) ?? [];
    if (later.length > 0) this.#unwritten.set(key, later);
    else this.#unwritten.delete(key);
  }
}

function applied(changes: readonly Change[], stop: KeyStop): KeyStop {
  return changes.reduce((changed, change) => change(changed), stop);
}
