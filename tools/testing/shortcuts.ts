/** A watcher that lets a simulated day pass in moments. It does all that the real one would, but skips what finds nothing. */
import { nextFirings } from "../../functions/contract/cron";
import type { WatchedSchedule } from "../../functions/contract/settings";
import { settlesWithin, sleep } from "../../functions/runtime/ports";
import type { QueuePorts } from "../../functions/runtime/watcher/ports";
import { fireSchedules } from "../../functions/runtime/watcher/schedules";
import { queueTasks } from "../../functions/runtime/watcher/tasks";
import { queueIntervals } from "../../infra/plan/watcher";
import type { MemoryCloud } from "./cloud";
import { nextWorkAt } from "./next-work";
import type { MemoryQueue } from "./queue";
import { MemoryWatcher } from "./watcher";

const UPKEEP_EVERY_MS = 3_600_000;

export function startQuickWatcher(queue: MemoryQueue, cloud: MemoryCloud): void {
  const { schedules, ...watched } = queue.plan.watched;
  new MemoryWatcher("watcher", cloud, {
    apps: queue.apps,
    ...queueIntervals(watched),
    tasksOf(settings, common, process) {
      const ports = queue.watcherPorts(common, process);
      if (schedules) keepSchedules(schedules, ports).catch(cloud.fail);
      return queueTasks(watched, settings, ports);
    },
    shortcuts: { upkeepEveryMs: UPKEEP_EVERY_MS, rest: (everyMs) => rest(queue, cloud, everyMs) },
  });
}

/** Waits until time alone can give the watcher work, or a message arrives, is parked or is marked. */
async function rest(queue: MemoryQueue, cloud: MemoryCloud, everyMs: number): Promise<void> {
  const { clock } = cloud;
  const tables = [cloud.marks, ...queue.plan.tiers.map(({ name }) => cloud.storesOf(name).table)];
  const change = Promise.race([queue.topic.nextArrival(), ...tables.map((table) => table.nextWrite())]);
  const dueAt = await nextWorkAt(queue, cloud, everyMs);
  // The rest ends 1 ms early, since the watcher then waits for its timer's next tick, which may be at that very time.
  const restMs = Math.min(UPKEEP_EVERY_MS, dueAt - clock.now()) - 1;
  if (restMs > 0) await settlesWithin(change, restMs, clock);
}

/** Fires schedules only when one is due. */
async function keepSchedules(
  schedules: readonly WatchedSchedule[],
  { clock, send, emitter, schedulesTable }: QueuePorts,
): Promise<void> {
  const own = { clock, send, emit: emitter("watcher"), table: schedulesTable() };
  for (;;) {
    const now = clock.now();
    const nextAt = Math.min(...nextFirings(schedules, now).map(({ next }) => next.getTime()));
    const due = nextAt < Infinity && sleep(clock, nextAt - now);
    await fireSchedules(schedules, own);
    if (!due) return;
    await due;
  }
}
