import {
  BREAKER_PARTITION,
  BREAKER_ROW,
  breakerEvent,
  type BreakerRow,
  NOTICE_PARTITION,
  noticeKey,
} from "../contract/breaker";
import type { WatcherSettings } from "../contract/settings";
import type { Clock, Emit, Publish, Table } from "./ports";

export interface Watched {
  readonly app: string;
  readonly table: Pick<Table, "get">;
  readonly isRunning: () => Promise<boolean>;
  readonly emit: Emit;
}

// A mailbox that was never granted would otherwise be tried for ever.
const NOTICE_ROUNDS = 15;

/** Starts an app's workflow again if the last run left something undone: Event Grid never retries a run that failed. */
export async function watch(
  watched: Watched,
  settings: WatcherSettings,
  { clock, publish }: { clock: Clock; publish: Publish },
): Promise<void> {
  const row = (await watched.table.get(BREAKER_PARTITION, BREAKER_ROW))?.columns as BreakerRow | undefined;
  if (row && row.state !== "closed") watched.emit({ signal: "breaker", state: row.state, reason: row.reason });
  const why = await undone(watched, row, settings, clock.now());
  if (!why) return;
  await publish(breakerEvent(watched.app, row, clock.now()));
  watched.emit({ signal: "nudged", why });
}

async function undone(
  { table, isRunning }: Watched,
  row: BreakerRow | undefined,
  settings: WatcherSettings,
  now: number,
): Promise<string | undefined> {
  const roundsSince = (time: string): number => (now - Date.parse(time)) / (settings.everySeconds * 1000);
  // The run that the change itself started may still be at work.
  if (row && roundsSince(row.changedAt) < 1) return undefined;

  const open = row?.state === "open";
  if (open && row.resumeAt && roundsSince(row.resumeAt) >= 1) return "the resume is overdue";
  if ((await isRunning()) === open) return open ? "the app is running while open" : "the app is stopped while not open";

  if (!row || row.state === "half-open" || roundsSince(row.changedAt) > NOTICE_ROUNDS) return undefined;
  for (const channel of settings.channels) {
    const sent = await table.get(NOTICE_PARTITION, noticeKey(row.incident, open ? "opened" : "recovered", channel));
    if (!sent) return `the ${channel} notice was not sent`;
  }
  return undefined;
}
