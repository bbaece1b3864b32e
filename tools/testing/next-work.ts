/** When a queue's watcher can next have work, if nothing else happens. Too early only costs time, and too late is wrong. */
import { isRunnable } from "../../functions/contract/run-window";
import type { WatchedTier } from "../../functions/contract/settings";
import { arrayOf } from "../../functions/runtime/concurrently";
import { inForce, type KeyStop } from "../../functions/runtime/store/key-rows";
import { INDEXES, lineIn, LINES } from "../../functions/runtime/store/parking-rows";
import { WAKE_UPS } from "../../functions/runtime/store/rows";
import { LONGEST_UNTRIED_MS } from "../../functions/runtime/watcher/send-back";
import type { MemoryCloud } from "./cloud";
import type { MemoryQueue } from "./queue";
import type { ItemStores, MemoryTable } from "./storage";

// The most retries, and the most keys' lines, to look at in a tier. More would cost more than the ticks that they save.
const MAX_EXAMINED = 100;

// How far ahead a window is followed, in the watcher's intervals.
const WINDOW_LOOKS = 40;

/** `everyMs` is the watcher's interval. Work whose time cannot be told is taken to come within one interval. */
export async function nextWorkAt(queue: MemoryQueue, cloud: MemoryCloud, everyMs: number): Promise<number> {
  const now = cloud.clock.now();
  const { tiers } = queue.plan.watched;
  const times = [firstTimeIn(cloud.marks, WAKE_UPS)];
  for (const app of queue.apps) {
    const { window } = app.workload.settings;
    const isInStep = app.isRunning === isRunnable({ window }, now);
    if (!isInStep || !["closed", "recovered"].includes((await app.breaker()).kind)) return now;
  }
  for (const tier of tiers) {
    const stores = cloud.storesOf(tier.tier);
    times.push(firstTimeIn(stores.table, INDEXES.look));
    if (!isRunnable(tier, now)) continue;
    // A waiting message may have to be promoted, or may lack its ticket.
    if (queue.topic.subscription(tier.subscription).counts.active > 0) times.push(now + everyMs);
    times.push(await nextFeedAt(tier, stores, now, everyMs));
  }
  const workAt = Math.min(...times);
  return Math.min(workAt, ...tiers.map((tier) => windowStaysUntil(tier, now, workAt, everyMs)));
}

async function nextFeedAt(
  tier: WatchedTier,
  { table, parking }: ItemStores,
  now: number,
  everyMs: number,
): Promise<number> {
  const dueAt = Math.min(firstTimeIn(table, INDEXES.due), firstTimeIn(table, INDEXES.retry));
  if (dueAt <= now) return now;
  const stops = new Map((await parking.keys.stops.list()).map(({ key, content }) => [key, content]));
  const retries = await arrayOf(parking.by("retry", { firstPage: MAX_EXAMINED, max: MAX_EXAMINED }));
  const lines = await linesIn(table);
  if (Math.max(retries.length, lines.length) === MAX_EXAMINED) return now;
  const times = [dueAt, ...[...stops.values()].map((stop) => nextAtOf(stop, tier, now, everyMs))];
  for (const { item } of retries) {
    const isWorthATrial = item.state === "retrying" && item.isOutage && !stops.has(lineIn(item.name));
    if (isWorthATrial && item.wait.kind === "due")
      times.push(Math.max(item.wait.notBefore, item.setAsideAt + LONGEST_UNTRIED_MS));
  }
  for (const line of lines.filter((each) => !stops.has(each))) {
    // It waits for its key's rate, unless it is promoted first.
    const limits = tier.promoteAfterMs === undefined ? await parking.keys.limits.row(line).read() : undefined;
    times.push((limits?.bookedUntil ?? now) - everyMs);
  }
  return Math.min(...times);
}

/** When it ends or has its next trial. One that has ended is the watcher's to clear away. */
function nextAtOf(stop: KeyStop, { retryForMs }: WatchedTier, now: number, everyMs: number): number {
  const standing = inForce(stop, 0, now);
  if (!standing) return now;
  const { pausedAt, hold, retryAfter } = standing;
  if (pausedAt !== undefined) return Infinity;
  if (retryAfter || !hold) return retryAfter?.until ?? now;
  // From then on its messages may get their last attempts.
  const overdueAt = Math.max(hold.since + retryForMs, now + everyMs);
  return Math.min(hold.nextTrialAt, overdueAt);
}

/** The earliest time in a partition whose keys begin with a time. */
function firstTimeIn(table: MemoryTable, partition: string): number {
  const first = table.partitions.get(partition)?.keys[0];
  return first === undefined ? Infinity : parseInt(first);
}

async function linesIn(table: MemoryTable): Promise<string[]> {
  const lines: string[] = [];
  while (lines.length < MAX_EXAMINED) {
    const [row] = await table.scan(LINES, { after: `${lines.at(-1) ?? ""}.`, max: 1 }, []);
    if (!row) break;
    lines.push(lineIn(row.key));
  }
  return lines;
}

/** A time up to which its window neither opens nor shuts. It looks no further than `wantedUpTo`. */
function windowStaysUntil(tier: WatchedTier, now: number, wantedUpTo: number, everyMs: number): number {
  if (!tier.window) return Infinity;
  const isOpen = isRunnable(tier, now);
  const last = Math.min(wantedUpTo, now + WINDOW_LOOKS * everyMs);
  let at = now;
  while (at < last && isRunnable(tier, at + everyMs) === isOpen) at += everyMs;
  return at;
}
