import type { BreakerSettings } from "../../contract/settings";
import { after, type Failing, type Report, STREAK } from "./evidence";

// A table column holds 32,000 characters.
const MOST_TIMESTAMPS = 1_500;
const MOST_FAILING = 2 * STREAK;
const MOST_ERRORS = 3;
// Kept past the window, for a burst that another instance reports late.
const LATE_MS = 10_000;

/** This instance's own successes and failures, in bounded memory. */
export class Journal {
  #lastSuccessAt = 0;
  #errors: Report["errors"] = [];
  readonly #failures = new Map<number, number>();
  readonly #failing = new Map<string, Failing>();
  readonly #resolutionMs: number;

  constructor(private readonly settings: BreakerSettings) {
    // Exact, unless the threshold is so high that a row could not hold a timestamp for each failure.
    const exact = settings.failures < MOST_TIMESTAMPS;
    this.#resolutionMs = exact ? 1 : Math.ceil((settings.windowMs + LATE_MS) / MOST_TIMESTAMPS);
  }

  get lastSuccessAt(): number {
    return this.#lastSuccessAt;
  }

  succeeded(at: number): void {
    this.#lastSuccessAt = at;
    // Clearing even an empty map allocates.
    if (this.#failing.size > 0) this.#failing.clear();
  }

  failed(text: string, at: number): void {
    const slot = at - (at % this.#resolutionMs);
    this.#failures.set(slot, (this.#failures.get(slot) ?? 0) + 1);
    for (const time of this.#failures.keys()) {
      if (this.#failures.size <= MOST_TIMESTAMPS + 1 && at - time <= this.settings.windowMs + LATE_MS) break;
      this.#failures.delete(time);
    }
    this.#errors = [...this.#errors.filter((error) => error.text !== text), { at, text }].slice(-MOST_ERRORS);
  }

  /** Notes an item whose failure may mean an outage. `since` is the last success anywhere, or the breaker's last change. */
  suspect(item: Pick<Failing, "key" | "outage" | "enqueuedAt">, at: number, since: number): void {
    for (const [key, { lastAt }] of this.#failing) if (lastAt <= since) this.#failing.delete(key);
    const earlier = this.#failing.get(item.key);
    if (earlier || this.#failing.size < MOST_FAILING) {
      // Strictly after `since`: it may fall in the same millisecond as a success, and clocks differ.
      const lastAt = Math.max(at, since + 1);
      this.#failing.set(item.key, { ...item, firstAt: (earlier && after(since, earlier))?.firstAt ?? lastAt, lastAt });
    }
  }

  report(now: number): Report {
    return {
      writtenAt: now,
      lastSuccessAt: this.#lastSuccessAt,
      failures: [...this.#failures].map(([at, count]) => [now - at, count]),
      failing: [...this.#failing.values()],
      errors: this.#errors,
    };
  }
}
