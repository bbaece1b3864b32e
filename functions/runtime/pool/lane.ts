import type { Clock, Locked, TierSource } from "../ports";

// A receive that finds too little takes this long, so it is tried only where a peek has shown something.
const QUICK_WAIT_MS = 50;
const THOROUGH_WAIT_MS = 250;
// A peek that shows this many is a backlog, which needs no more peeks until a receive falls short.
const BACKLOG = 32;
// About as old as any answer from the broker is by the time that it is acted on.
const FRESH_MS = 25;

/** Pulls from one tier without waiting on it when it is empty. */
export class Lane {
  /** Messages up to here are taken, here or elsewhere, unless one has come back. */
  #cursor = -1n;
  #lastSeen = -1n;
  /** How many the last peek showed that have not been received since. */
  #expected = 0;
  #lastPullWasFull = false;
  #emptyAt = -Infinity;
  #sweptAt = -Infinity;
  #turn: Promise<unknown> = Promise.resolve();
  #pending = 0;

  constructor(
    private readonly source: TierSource,
    private readonly clock: Clock,
    private readonly sweepEveryMs: number,
  ) {}

  get justFoundEmpty(): boolean {
    return this.#expected === 0 && this.clock.now() - this.#emptyAt < FRESH_MS;
  }

  /** `thorough` also finds what has come back from a failed delivery, and gives a slow broker longer. */
  pull(most: number, thorough = false): Promise<Locked[]> {
    return this.#inTurn(async () => {
      if (thorough) this.sweepNext();
      if (this.#expected < most || this.#sweepDue())
        await this.#peek(this.#lastPullWasFull ? Math.max(most, BACKLOG) : most);
      const wanted = Math.min(most, this.#expected);
      const locked = wanted > 0 ? await this.source.receive(wanted, thorough ? THOROUGH_WAIT_MS : QUICK_WAIT_MS) : [];
      const lastTaken = locked.at(-1)?.sequenceNumber ?? this.#cursor;
      // If some were missing, other instances have them.
      const missing = locked.length < wanted;
      this.#cursor = missing && this.#lastSeen > lastTaken ? this.#lastSeen : lastTaken;
      this.#expected = missing ? 0 : this.#expected - wanted;
      this.#lastPullWasFull = locked.length === most;
      return locked;
    });
  }

  /** Peeks again in the background, so that the next round need not wait to hear that it is still empty. */
  stayFresh(): void {
    if (this.#pending > 0 || this.clock.now() - this.#emptyAt < FRESH_MS / 2) return;
    // If this fails the answer goes stale, and the next pull meets the error.
    this.#inTurn(() => this.#peek(1)).catch(() => undefined);
  }

  /** The next peek looks behind the cursor. */
  sweepNext(): void {
    this.#sweptAt = -Infinity;
  }

  async #peek(most: number): Promise<void> {
    const sweep = this.#sweepDue();
    if (sweep) this.#sweptAt = this.clock.now();
    const seen = await this.source.peek(sweep ? 0n : this.#cursor + 1n, most);
    this.#expected = seen.length >= BACKLOG ? Infinity : seen.length;
    this.#lastSeen = seen.at(-1)?.sequenceNumber ?? -1n;
    this.#emptyAt = seen.length === 0 ? this.clock.now() : -Infinity;
  }

  #sweepDue(): boolean {
    return this.clock.now() - this.#sweptAt >= this.sweepEveryMs;
  }

  #inTurn<Result>(step: () => Promise<Result>): Promise<Result> {
    this.#pending++;
    const result = this.#turn.then(step).finally(() => this.#pending--);
    this.#turn = result.catch(() => undefined);
    return result;
  }
}
