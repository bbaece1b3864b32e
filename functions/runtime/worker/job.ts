import type { IBackoff, IBackoffFactory } from "cockatiel";
import { summarise } from "../errors/describe";
import type { Delivery } from "../item/delivery";
import type { Limits } from "../jobs/limits";
import type { Ending, TimeLimit } from "../time-limit";
import { traceOf } from "../trace";
import type { Origin } from "./decide";
import type { Invocation, Refusal, Visit } from "../admission/gate";
import { attemptsIn } from "../item/history";

/** A process that dies twice while running one item alone was killed by it. Once could be the loss of its machine. */
export const CRASHES_TO_PROVE = 2;

/** An item is a suspect if a process died while it might have been running; suspects then run alone. */
export type CrashStatus = "clear" | "suspect" | "proven";

/** Why an item waits. */
export interface WaitReason {
  /** One, or a batch that fails as a whole. */
  readonly deliveries: readonly [Delivery, ...Delivery[]];
  readonly since: number;
  /** Undefined if it has not failed. */
  readonly error: string | undefined;
}

/** What is stored about an item so that it survives the process. */
export interface Tracker {
  /** See `History.deaths`. Undefined if nothing is known against it. */
  readonly deaths?: number | undefined;
  status(): CrashStatus | Promise<CrashStatus>;
  /** Just before an attempt: leaves the mark that a crash would not clear. It gives no promise if it stores nothing. */
  enter(): Promise<void> | undefined;
  leave(succeeded: boolean): Promise<void> | undefined;
  /** An event is told to wait. A message takes that time along to the parking store. */
  postpone?(deliveries: WaitReason["deliveries"], until: number): void;
  notBefore?(deliveries: readonly Delivery[]): number;
  /** Writes at once that these events are settled, so that no crash repeats them. */
  keepSettled?(deliveries: readonly Delivery[]): Promise<void>;
  /** The process is about to end because of this item, so the stop must look like its crash. */
  blame?(): void;
  /** Before and during a wait that may end in a stop, which must not look like a crash. */
  noteWait?(reason: WaitReason): Promise<void>;
  /** The item has waited this long for a permit, which is no stall. */
  queuedFor?(delivery: Delivery, ms: number): void;
}

/** What `remember` adds to the attempts of a message that has claimed its id. */
export interface Remembered {
  isCancelled(): boolean;
  /** Leaves the attempt out if the message is cancelled, and asks it to stop if that comes while it runs. */
  unlessCancelled(attempt: () => Promise<Ending>, limit: TimeLimit): Promise<Ending>;
  /** Takes JSON. */
  report(progress: string): void;
}

/** What an item last threw, and that as one line with no secret in it. */
export interface LastError {
  readonly error: unknown;
  readonly summary: string;
}

type State =
  | { readonly kind: "unfailed" }
  | {
      readonly kind: "failing";
      /** Its first failure, moved later by the time that it has since waited for permits. */
      readonly since: number;
      /** The run of other items' successes that is going on meanwhile. */
      readonly othersSucceeding?: { readonly since: number; readonly latest: number };
    };

/** One item's story within one invocation, or that of a batch which runs as one. */
export class Job {
  readonly origin: Origin;
  remembered: Remembered | undefined;
  /** A typed job's, once its handler has begun. They take the place of its tier's. */
  limits: Limits | undefined;
  /** Work that came after its first failure has succeeded, so that failure was no outage. */
  hasOthersSucceeded = false;

  /** The last that a gate gave it. */
  refusal: Refusal | undefined;
  #state: State;
  #attempt: number;
  #runs = 0;
  #queuedMs = 0;
  #lastError: LastError | undefined;
  #backoff: IBackoff<unknown> | undefined;

  constructor(
    /** A follow-up's is replaced once its ids have been looked at. */
    public deliveries: readonly [Delivery, ...Delivery[]],
    readonly tracker: Tracker,
    readonly invocation: Invocation,
    readonly visit?: Visit,
  ) {
    const { position, redriven, retry } = deliveries[0];
    const fresh = position.kind === "message" ? "new" : deliveries.length > 1 ? "batch" : "in-order";
    this.origin = retry ? "returned" : redriven ? "redriven" : fresh;
    this.#attempt = attemptsIn(deliveries[0]) + 1;
    this.#state = retry ? { kind: "failing", since: retry.failingSince } : { kind: "unfailed" };
  }

  get delivery(): Delivery {
    return this.deliveries[0];
  }

  /** Others wait behind it. */
  get inOrder(): boolean {
    return this.origin === "in-order" || this.origin === "batch";
  }

  /** It was redriven from the poison store, and goes back there once its attempts are spent. */
  get isLastChance(): boolean {
    return this.origin === "redriven" || this.delivery.retry?.isLastChance === true;
  }

  /** The number of its next attempt. */
  get attempt(): number {
    return this.#attempt;
  }

  /** Calls of the handler here, also those that spent no attempt. */
  get runs(): number {
    return this.#runs;
  }

  /** How long it has waited for permits since its last failure. */
  get queuedMs(): number {
    return this.#queuedMs;
  }

  get lastError(): LastError | undefined {
    return this.#lastError;
  }

  get failingSince(): number | undefined {
    return this.#state.kind === "failing" ? this.#state.since : undefined;
  }

  get othersSucceedingMs(): number {
    const run = this.#state.kind === "failing" ? this.#state.othersSucceeding : undefined;
    return run ? run.latest - run.since : 0;
  }

  /** For a log line about its failure. */
  get about(): { id: string; trace?: string; error: string } {
    return { id: this.delivery.id, trace: traceOf(this.delivery)?.id, error: this.#lastError?.summary ?? "" };
  }

  /** The items that are done, now that their call has returned. A batch's call returns those that failed. */
  completedBy(value: unknown): readonly Delivery[] {
    if (this.origin !== "batch") return this.deliveries;
    const failed = new Set(value as Delivery[]);
    return this.deliveries.filter((each) => !failed.has(each));
  }

  countRun(): void {
    this.#runs++;
  }

  /** Gives the error that its record and its log lines will have. */
  explain(error: unknown, secrets: readonly string[]): void {
    this.#lastError = { error, summary: summarise(error, [...bodiesOf(this.deliveries), ...secrets]) };
  }

  /** It waits for trouble of our own. Its record keeps the handler's error, if there is one. */
  explainWait(error: unknown, summary: string): void {
    this.#lastError = { error, ...this.#lastError, summary };
  }

  failedAt(now: number): void {
    this.#queuedMs = 0;
    if (this.#state.kind === "unfailed") this.#state = { kind: "failing", since: now };
  }

  continueWith(attempt: number): void {
    this.#attempt = attempt;
  }

  /** Call it before each retry. Successes that are further apart than `gapMs` may be the two ends of an outage. */
  sawLastSuccess(at: number, now: number, gapMs: number): void {
    const state = this.#state;
    if (state.kind === "unfailed") return;
    const isRecent = at > state.since && now - at <= gapMs;
    const othersSucceeding = isRecent ? { since: state.othersSucceeding?.since ?? at, latest: at } : undefined;
    this.#state = { ...state, othersSucceeding };
  }

  /** Time spent waiting for a permit is not time spent failing. */
  queuedFor(ms: number): void {
    const state = this.#state;
    this.#queuedMs += ms;
    this.tracker.queuedFor?.(this.delivery, ms);
    if (state.kind === "unfailed") return;
    const run = state.othersSucceeding;
    this.#state = { ...state, since: state.since + ms, othersSucceeding: run && { ...run, since: run.since + ms } };
  }

  nextBackoffMs(backoff: IBackoffFactory<unknown>): number {
    this.#backoff = (this.#backoff ?? backoff).next(undefined);
    return this.#backoff.duration;
  }
}

/** To hide in an error, which may quote the body that caused it. */
export function bodiesOf(deliveries: readonly Delivery[]): string[] {
  return deliveries.map(({ bytes }) => bytes.toString());
}
