import { breakerEvent, type BreakerRow, NOTICE_PARTITION, noticeKey } from "../../contract/breaker";
import { isWithin, type Window, WINDOW_PARTITION, WINDOW_ROW, type WindowRow } from "../../contract/schedule";
import type { WatcherSettings } from "../../contract/settings";
import { readBreaker } from "../breaker/row";
import type { Clock, Emit, Publish, Table } from "../ports";

export interface Watched {
  readonly app: string;
  readonly window?: Window;
  readonly table: Table;
  readonly isRunning: () => Promise<boolean>;
  readonly emit: Emit;
}

// A mailbox that was never granted would otherwise be tried for ever.
const NOTICE_ROUNDS = 15;

/** Starts an app's workflow whenever it has something to do. Event Grid never retries a run that failed. */
export async function watch(
  watched: Watched,
  settings: WatcherSettings,
  { clock, publish }: { clock: Clock; publish: Publish },
): Promise<void> {
  const row = await readBreaker(watched.table);
  if (row && row.state !== "closed") watched.emit({ signal: "breaker", state: row.state, reason: row.reason });
  const shut = await keepWindow(watched, clock.now());
  const why = await undone(watched, { row, shut }, settings, clock.now());
  if (!why) return;
  await publish(breakerEvent(watched.app, row, clock.now()));
  watched.emit({ signal: "nudged", why });
}

/** Tells the workflows, which cannot work it out, whether the app's window is shut. */
async function keepWindow({ window, table }: Watched, now: number): Promise<boolean> {
  if (!window) return false;
  const row: WindowRow = { version: 1, state: isWithin(window, now) ? "open" : "shut" };
  if ((await table.get(WINDOW_PARTITION, WINDOW_ROW))?.columns.state !== row.state)
    await table.put(WINDOW_PARTITION, WINDOW_ROW, row);
  return row.state === "shut";
}

async function undone(
  { table, isRunning }: Watched,
  { row, shut }: { row: BreakerRow | undefined; shut: boolean },
  settings: WatcherSettings,
  now: number,
): Promise<string | undefined> {
  const roundsSince = (time: string): number => (now - Date.parse(time)) / (settings.everySeconds * 1000);
  // The run that the change itself started may still be at work.
  if (row && roundsSince(row.changedAt) < 1) return undefined;

  const open = row?.state === "open";
  if (open && row.resumeAt && roundsSince(row.resumeAt) >= 1) return "the resume is overdue";
  const running = await isRunning();
  if (running && (open || shut)) return open ? "the app is running while open" : "its window has shut";
  if (!running && !open && !shut) return "the app is stopped for no reason";

  if (!row || row.state === "half-open" || roundsSince(row.changedAt) > NOTICE_ROUNDS) return undefined;
  for (const channel of settings.channels) {
    const sent = await table.get(NOTICE_PARTITION, noticeKey(row.incident, open ? "opened" : "recovered", channel));
    if (!sent) return `the ${channel} notice was not sent`;
  }
  return undefined;
}
