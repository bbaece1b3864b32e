import type { BreakerSettings } from "../../contract/settings";
import type { Timing } from "../../contract/timing";

/** This many different items failing with no success between them are an outage, whatever the error. */
export const STREAK = 10;

export interface Failing {
  readonly key: string;
  readonly firstAt: number;
  readonly lastAt: number;
  /** It failed in a way that is recognised as an outage. */
  readonly outage: boolean;
  readonly enqueuedAt: number;
}

/** What one instance has seen. Each has its own row, so reporting never contends. */
export interface Report {
  readonly writtenAt: number;
  readonly lastSuccessAt: number;
  /** Failed attempts, as milliseconds before `writtenAt` and a count. */
  readonly failures: readonly (readonly [number, number])[];
  readonly failing: readonly Failing[];
  readonly errors: readonly { readonly at: number; readonly text: string }[];
}

/** What all instances have seen since the breaker last changed. */
export class Evidence {
  readonly lastSuccessAt: number;
  /** The items that have failed since the last success, oldest first. */
  readonly failing: readonly Failing[];

  constructor(
    private readonly reports: readonly Report[],
    private readonly since: number,
  ) {
    this.lastSuccessAt = Math.max(0, ...reports.map((report) => report.lastSuccessAt));
    const merged = new Map<string, Failing>();
    for (const item of reports.flatMap((report) => report.failing).sort((a, b) => a.lastAt - b.lastAt)) {
      const current = after(Math.max(since, this.lastSuccessAt), item);
      if (current)
        merged.set(item.key, {
          ...current,
          firstAt: Math.min(current.firstAt, merged.get(item.key)?.firstAt ?? Infinity),
        });
    }
    this.failing = [...merged.values()].sort((a, b) => a.firstAt - b.firstAt);
  }

  /** While this holds, no failure can be blamed on its item. */
  suggestsOutage(): boolean {
    return this.failing.length >= STREAK || this.failing.some((item) => item.outage);
  }

  /** Why the breaker must open, if it must. */
  verdict({ failures, windowMs, stalledForMs }: BreakerSettings, timing: Timing, now: number): string | undefined {
    if (this.#busiestWindow(windowMs) > failures) return `more than ${failures} failures in ${windowMs / 1000} s`;

    const tenth = this.failing.filter((item) => !item.outage)[STREAK - 1];
    // Healthy instances write nothing until they see a failure, so give their successes time to arrive.
    if (tenth && now - tenth.firstAt >= timing.roundTrip)
      return `${STREAK} different items failed with no success between`;

    // One slow item that is using up its attempts is no stall.
    const stalled = (item: Failing): boolean =>
      item.lastAt - item.firstAt >= stalledForMs && (item.outage || this.failing.length > 1);
    return this.failing.some(stalled)
      ? `items kept failing and none succeeded for ${stalledForMs / 1000} s`
      : undefined;
  }

  lastErrors(): string[] {
    const newestFirst = this.reports.flatMap((report) => report.errors).sort((a, b) => b.at - a.at);
    return [...new Set(newestFirst.filter(({ at }) => at >= this.since).map(({ text }) => text))].slice(0, 3);
  }

  // A sliding window, not the latest one: a report can arrive after its burst has begun to age.
  #busiestWindow(windowMs: number): number {
    const failures = this.reports
      .flatMap(({ writtenAt, failures }) => failures.map(([age, count]) => ({ at: writtenAt - age, count })))
      .filter(({ at }) => at > this.since)
      .sort((a, b) => a.at - b.at);
    let [busiest, total, start] = [0, 0, 0];
    for (const { at, count } of failures) {
      total += count;
      for (let first = failures[start]; first && at - first.at > windowMs; first = failures[++start])
        total -= first.count;
      busiest = Math.max(busiest, total);
    }
    return busiest;
  }
}

/** What is left of an item's run of failures once those up to `time` are forgotten. */
export function after(time: number, item: Failing): Failing | undefined {
  if (item.lastAt <= time) return undefined;
  return item.firstAt > time ? item : { ...item, firstAt: item.lastAt };
}
