/** How often a watcher runs, which follows from what it watches. */
import type { RunTimes } from "../../functions/contract/run-window";
import type { WatchedQueue, WatcherSettings, WorkerSettings } from "../../functions/contract/settings";

export interface WatcherIntervals {
  /** The longest that each task can wait, in milliseconds. */
  readonly intervals?: readonly number[];
  /** The same for the tasks that run at every tick of its timer. The others keep to `intervals`. */
  readonly timerMs?: number;
}

const MAX_INTERVAL_MS = 60_000;

/** How often a watcher runs if it has items to send back for a retry. */
export const RETRY_INTERVAL_MS = 15_000;

// The longest that slots stand idle after a backlog is parked.
const FEEDER_INTERVAL_MS = 5_000;

export function planWatcher(
  key: string,
  apps: readonly (Pick<WorkerSettings, "app" | "breaker"> & RunTimes)[],
  { intervals = [], timerMs = Infinity }: WatcherIntervals,
): Pick<WatcherSettings, "app" | "everySeconds" | "timerSeconds" | "apps"> {
  const everyMs = Math.min(MAX_INTERVAL_MS, ...apps.map(({ breaker }) => breaker.stalledForMs / 2), ...intervals);
  return {
    app: key,
    everySeconds: Math.ceil(everyMs / 1000),
    timerSeconds: Math.ceil(Math.min(everyMs, timerMs) / 1000),
    apps: apps.map(({ app, window, breaker }) => ({ app, window, stalledForMs: breaker.stalledForMs })),
  };
}

export function queueIntervals({ tiers }: WatchedQueue, schedulesIntervalMs = Infinity): WatcherIntervals {
  const aging = tiers.flatMap(({ promoteAfterMs }) => (promoteAfterMs ? [promoteAfterMs / 2] : []));
  return { intervals: [RETRY_INTERVAL_MS, ...aging], timerMs: Math.min(FEEDER_INTERVAL_MS, schedulesIntervalMs) };
}
