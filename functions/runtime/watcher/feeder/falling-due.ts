import { arrayOf, CALLS_AT_ONCE, concurrently } from "../../concurrently";
import type { Clock } from "../../ports";
import type { ParkingStore } from "../../store/parking";
import { dueAtOf, hasExpired, lineIn, type Listed } from "../../store/parking-rows";
import { isWorthATrial, mayGoEarly } from "../send-back";
import type { Ended } from "./in-flight";

// In each of the three ways, in one round: far more than the feeder sends, so that no key's retries wait behind another's.
const MAX_MOVED = 250;

const EARLY_FOR_EACH_SUCCESS = 4;

/**
 * Has whatever falls due in one tier join its line. Some retries join early: all of a key's when its hold ends, four for
 * each that succeeds while most do, and one now and then to find out whether an outage is over.
 */
export class FallingDue {
  /** The lines whose holds have ended, each with how far its retries have been brought forward. */
  readonly #recovered = new Map<string, string | undefined>();
  #results = { succeeded: 0, failed: 0 };
  #early = 0;
  /** Where the look for early retries goes on, so that those of stopped keys cannot hide the rest. */
  #lookedUpTo: string | undefined;
  #retriedAt = -Infinity;

  constructor(
    private readonly store: ParkingStore,
    private readonly lines: { grown(line: string): void; isStopped(line: string): boolean },
    /** The watcher's interval. No message goes early more often. */
    private readonly everyMs: number,
    private readonly clock: Clock,
  ) {}

  ended({ fed, state }: Ended): void {
    const isRetry = fed.purpose === "turn" && fed.item.state === "retrying";
    if (isRetry && (state === "succeeded" || state === "failed")) this.#results[state]++;
  }

  holdEnded(line: string): void {
    this.#recovered.set(line, undefined);
  }

  /** Resolves to whether there may be more at once. */
  async round(isRunning: () => Promise<boolean>): Promise<boolean> {
    const [due, retries] = await Promise.all([this.#dueIn("due"), this.#dueIn("retry")]);
    if (retries.due.length > 0) this.#retriedAt = this.clock.now();
    const early = retries.isWaiting ? await this.#earlyRetries() : [];
    const all = [...due.due, ...retries.due, ...early];
    if (all.length + this.#recovered.size === 0 || !(await isRunning())) return false;
    all.push(...(await this.#ofRecovered()));
    await concurrently(all, CALLS_AT_ONCE, async (entry) => this.lines.grown(await this.store.joinLine(entry)));
    return Math.max(due.due.length, retries.due.length) >= MAX_MOVED || this.#recovered.size > 0;
  }

  /** `isWaiting` says that it has more, which are not yet due. */
  async #dueIn(index: "due" | "retry"): Promise<{ due: Listed[]; isWaiting: boolean }> {
    const now = this.clock.now();
    const due = [];
    for await (const entry of this.store.by(index, { firstPage: 4, max: MAX_MOVED })) {
      const { item } = entry;
      if (!hasExpired(item, now) && parseInt(entry.address.key) > now) return { due, isWaiting: dueAtOf(item) > now };
      due.push(entry);
    }
    return { due, isWaiting: false };
  }

  async #earlyRetries(): Promise<Listed[]> {
    const now = this.clock.now();
    const { succeeded, failed } = this.#results;
    this.#results = { succeeded: 0, failed: 0 };
    if (succeeded + failed > 0) this.#early = succeeded > failed ? this.#early + EARLY_FOR_EACH_SUCCESS * succeeded : 0;
    const isTrial = now - this.#retriedAt >= this.everyMs;
    if (this.#early === 0 && !isTrial) return [];
    const max = this.#early > 0 ? MAX_MOVED : CALLS_AT_ONCE;
    const page = await arrayOf(this.store.by("retry", { after: this.#lookedUpTo, firstPage: max, max }));
    const free = page.filter(({ item }) => dueAtOf(item) > now && !this.lines.isStopped(lineIn(item.name)));
    const rested = free.filter(({ item }) => mayGoEarly(item, now) && now - item.setAsideAt >= this.everyMs);
    const early =
      this.#early > 0 ? rested.slice(0, this.#early) : free.filter(({ item }) => isWorthATrial(item, now)).slice(0, 1);
    this.#lookedUpTo = early.length > 0 ? this.#lookedUpTo : page[max - 1]?.address.key;
    this.#early = page.length < max ? 0 : Math.max(0, Math.min(MAX_MOVED, this.#early - early.length));
    this.#retriedAt = now;
    return early;
  }

  async #ofRecovered(): Promise<Listed[]> {
    const now = this.clock.now();
    const lines = [...this.#recovered].slice(0, CALLS_AT_ONCE);
    const max = Math.ceil(MAX_MOVED / Math.max(1, lines.length));
    const pages = lines.map(async ([line, after]) => {
      const page = await arrayOf(this.store.timed(line, { after, firstPage: max, max }));
      this.#recovered.delete(line);
      if (page.length === max) this.#recovered.set(line, page.at(-1)?.address.key);
      return page.filter(({ item }) => mayGoEarly(item, now) && item.isOutage && dueAtOf(item) > now);
    });
    return (await Promise.all(pages)).flat();
  }
}
