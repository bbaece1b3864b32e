import type { Clock } from "../../functions/runtime/ports";
import { explain } from "../operate/explain";
import type { Reading } from "./api";

export interface ReadContext<Value> {
  /** Aborts when the result is no longer wanted. */
  readonly signal: AbortSignal;
  /** Shows a part of the result, if there is no whole one to show. */
  readonly partly: (value: Value) => void;
}

/** A read that takes this long has failed for now, and what was read before is no longer shown. */
export interface Silence {
  readonly afterMs: number;
  readonly error: string;
}

// How long a request waits for a read, before it is answered with what there is.
const PATIENCE_MS = 500;
// With nothing to show yet, an early answer would only make the tab wait for its next poll.
const FIRST_PATIENCE_MS = 2_000;
// Even a hidden tab asks once a minute, so after this long no tab wants the result.
const ABANDONED_MS = 90_000;

/** Something read from the stack once for all tabs: one read at a time, and only while a tab asks for it. */
export class SharedReading<Value> {
  #latest: Reading<Value> = { state: "loading" };
  #running: { readonly stop: AbortController; readonly shown: Promise<void>; readonly began: number } | undefined;
  #dueAt = 0;
  #askedAt = 0;
  #outdated = true;

  constructor(
    private readonly read: (context: ReadContext<Value>) => Promise<Value>,
    /** How long a result stands, given how long it took to read. */
    private readonly restMs: (tookMs: number) => number,
    private readonly clock: Clock,
    private readonly silence?: Silence,
  ) {}

  get latest(): Reading<Value> {
    return this.#latest;
  }

  /** The very first request is answered at once, so that a tab can go on to what it was opened for. */
  glance(): Promise<Reading<Value>> {
    const isFirst = this.#askedAt === 0;
    const answer = this.get();
    return isFirst ? Promise.resolve(this.#latest) : answer;
  }

  async get(): Promise<Reading<Value>> {
    this.#askedAt = this.clock.now();
    if (!this.#running && this.#askedAt >= this.#dueAt) this.#start();
    const shown = this.#running?.shown;
    const patienceMs = this.#latest.state === "loading" ? FIRST_PATIENCE_MS : PATIENCE_MS;
    if (shown)
      await new Promise<void>(
        (resolve) => void shown.then(resolve, resolve).finally(this.clock.after(patienceMs, resolve)),
      );
    if (this.#running && this.silence && this.clock.now() - this.#running.began >= this.silence.afterMs)
      this.#latest = { state: "failed", error: this.silence.error };
    return this.#latest;
  }

  /** After a change. A read that began before it is dropped, and the next request starts another. */
  expire(): void {
    this.#running?.stop.abort();
    this.#running = undefined;
    this.#dueAt = 0;
  }

  /** After a change so large that a part of the new result is better than the whole of the old. */
  discard(): void {
    this.expire();
    this.#outdated = true;
  }

  #start(): void {
    const stop = new AbortController();
    const began = this.clock.now();
    const { signal } = stop;
    const shown = new Promise<void>((resolve) => {
      const partly = (value: Value): void => {
        if (signal.aborted) return;
        if (this.clock.now() - this.#askedAt > ABANDONED_MS) return this.expire();
        if (this.#outdated) this.#latest = { state: "partial", value, at: this.clock.now() };
        resolve();
      };
      const end = (reading: Reading<Value>): void => {
        resolve();
        if (signal.aborted) return;
        const now = this.clock.now();
        this.#latest = reading;
        this.#running = undefined;
        this.#outdated = reading.state !== "ready";
        // A failure is often a timeout, and a long rest after it would only put off the recovery.
        this.#dueAt = now + this.restMs(reading.state === "ready" ? now - began : 0);
      };
      this.read({ signal, partly }).then(
        (value) => end({ state: "ready", value, at: this.clock.now() }),
        (error: unknown) => end({ state: "failed", error: explain(error) }),
      );
    });
    this.#running = { stop, shown, began };
  }
}
