import type { Clock, Locked, TierSource } from "../ports";

// A receive from a subscription with nothing to give takes this long, so it is tried only after a peek.
const QUICK_WAIT_MS = 50;
const THOROUGH_WAIT_MS = 250;
const LOOK_AHEAD = 32;

/** Pulls from one tier without waiting on it when it is empty. */
export class Lane {
  /** Messages up to here are taken, here or elsewhere, unless one has come back. */
  #cursor = -1n;
  #lastSeen = -1n;
  /** How many the last peek showed that have not been received since. */
  #expected = 0;
  #backlogged = false;
  #sweptAt = -Infinity;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly source: TierSource,
    private readonly clock: Clock,
    private readonly sweepEveryMs: number,
  ) {}

  /** `thorough` also finds what has come back from a failed delivery, and gives a slow broker longer. */
  pull(most: number, thorough = false): Promise<Locked[]> {
    const pulled = this.#turn.then(() => this.#pull(most, thorough));
    this.#turn = pulled.catch(() => undefined);
    return pulled;
  }

  /** The next pull looks behind the cursor. */
  sweepNext(): void {
    this.#sweptAt = -Infinity;
  }

  async #pull(most: number, thorough: boolean): Promise<Locked[]> {
    const sweep = thorough || this.clock.now() - this.#sweptAt >= this.sweepEveryMs;
    if (sweep) this.#sweptAt = this.clock.now();
    if (sweep || this.#expected < most) {
      // Beyond what is wanted now only while there is a backlog, when the next pulls can then do without a peek.
      const seen = await this.source.peek(
        sweep ? 0n : this.#cursor + 1n,
        this.#backlogged ? Math.max(most, LOOK_AHEAD) : most,
      );
      [this.#expected, this.#lastSeen] = [seen.length, seen.at(-1)?.sequenceNumber ?? -1n];
    }
    const wanted = Math.min(most, this.#expected);
    const locked = wanted > 0 ? await this.source.receive(wanted, thorough ? THOROUGH_WAIT_MS : QUICK_WAIT_MS) : [];
    const lastTaken = locked.at(-1)?.sequenceNumber ?? this.#cursor;
    // If some were missing, other instances have them.
    const missing = locked.length < wanted;
    this.#cursor = missing && this.#lastSeen > lastTaken ? this.#lastSeen : lastTaken;
    this.#expected = missing ? 0 : this.#expected - wanted;
    this.#backlogged = locked.length === most;
    return locked;
  }
}
