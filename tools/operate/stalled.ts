/** Stuck work, found as the watcher finds it: for `status` to report, and for `breaker skip` to get past. */
import { isRunnable } from "../../functions/contract/run-window";
import { type BreakerState, statusOf } from "../../functions/runtime/breaker/state";
import type { PartitionLag } from "../../functions/runtime/stream/lag";
import { isOwed } from "../../functions/runtime/watcher/backlog";
import {
  blockingEventOf,
  commandFor,
  partitionStalls,
  type Stall,
  waitingStall,
} from "../../functions/runtime/watcher/stalls";
import type { Stalled } from "./status-types";
import type { Target } from "./target";
import type { Consumer, Tier, Workload } from "./workloads";

type PartitionStall = Extract<Stall, { kind: "partition" }>;

/** What is first in a partition that is behind. */
export interface Obstacle {
  /**
   * The app has reported a `held` event's failure. The host cannot pass on an `unbindable` one. An `untaken` one has
   * not moved for `stalledFor`, with no word from the app. Nothing is known against one that is `waiting`.
   */
  readonly kind: "held" | "unbindable" | "untaken" | "waiting";
  readonly partitionId: string;
  readonly sequenceNumber: number;
  /** See `BlockingEvent`. */
  readonly batchThrough?: number | undefined;
  /** The partition's first unfinished event, which `status` names if the app has named none. */
  readonly next: number;
  /** The partition's last event now. */
  readonly last: number;
}

export async function stalledTier(target: Target, tier: Tier): Promise<Stalled[]> {
  if (!isRunnable(tier, Date.now())) return [];
  const { stall } = await waitingStall(
    { kind: "tier", name: tier.name, store: target.parking(tier), table: target.table(tier), marks: target.marks },
    tier.stalledForMs,
    Date.now(),
  );
  return stall ? [reported(tier, stall)] : [];
}

/** Until its breaker has closed, every partition with a failing event counts, however short the time. */
export async function stalledPartitions(
  target: Target,
  consumer: Consumer,
  lags: readonly PartitionLag[],
  breaker: BreakerState,
): Promise<Stalled[]> {
  if (consumer.paused) return [];
  const { name, group, drainsAt } = consumer;
  const owed = lags.filter((lag) => isOwed(lag, drainsAt));
  const lasting = await lastingStalls(target, consumer, owed, breaker);
  const stallIn = async (lag: PartitionLag): Promise<Stall | undefined> => {
    const { partitionId } = lag;
    const held = statusOf(breaker) !== "closed" && (await blockingEventOf(target.table(consumer), group, lag));
    return held ? { kind: "partition", name, partitionId, ...held } : lasting.get(partitionId);
  };
  const stalls = await Promise.all(owed.map(stallIn));
  return stalls.flatMap((stall) => (stall ? reported(consumer, stall) : []));
}

export async function obstaclesOf(
  target: Target,
  consumer: Consumer,
  breaker: BreakerState,
  { partitionId: wanted, whileFailing = false }: { partitionId?: string | undefined; whileFailing?: boolean },
): Promise<Obstacle[]> {
  const owed = (await target.lags(consumer)).filter(
    (lag) => isOwed(lag, consumer.drainsAt) && (wanted ?? lag.partitionId) === lag.partitionId,
  );
  // A person who names the partition need not wait for a handler's timeout too.
  const watched = wanted === undefined ? consumer : { ...consumer, timeoutMs: 0 };
  const lasting = await lastingStalls(target, watched, owed, breaker);
  const obstacleIn = async (lag: PartitionLag): Promise<Obstacle> => {
    const { partitionId, next = 0, behind } = lag;
    const first = { partitionId, sequenceNumber: next, next, last: next + behind - 1 };
    const held = await blockingEventOf(target.table(consumer), consumer.group, lag);
    if (held) return { ...first, kind: "held", sequenceNumber: held.sequenceNumber, batchThrough: held.batchThrough };
    // Another team's hub may refuse a reader while the app runs, which must not hide the other partitions.
    const unbindable = await lastUnbindable(target, consumer, lag, whileFailing).catch(() => undefined);
    if (unbindable !== undefined) return { ...first, kind: "unbindable", sequenceNumber: unbindable };
    return { ...first, kind: lasting.has(partitionId) ? "untaken" : "waiting" };
  };
  return Promise.all(owed.map(obstacleIn));
}

/** The stalls that have lasted for `stalledFor`, by partition. An app that is meant to be stopped has none. */
async function lastingStalls(
  target: Target,
  consumer: Consumer,
  owed: readonly PartitionLag[],
  breaker: BreakerState,
): Promise<Map<string, Stall>> {
  if (consumer.paused || statusOf(breaker) === "open") return new Map();
  const watched = { ...consumer, consumer: consumer.name };
  const stalls = await partitionStalls(watched, owed, { table: target.table(consumer), breaker }, Date.now());
  return new Map(stalls.filter((stall) => stall.kind === "partition").map((stall) => [stall.partitionId, stall]));
}

/**
 * The last event in the partition's next batch that is not bytes. The host fails such a batch before any of our code
 * runs (azure-sdk-for-net, EventHubExtensionConfigProvider). With `onward`, the batches that follow count too, up to the
 * first that the host can take.
 */
async function lastUnbindable(
  target: Target,
  { group, batchSize }: Consumer,
  { partitionId, next = 0, behind }: PartitionLag,
  onward: boolean,
): Promise<number | undefined> {
  let last: number | undefined;
  for (let from = next; from < next + behind;) {
    const batch = await target.hub.read(partitionId, from, Math.min(from + batchSize, next + behind) - 1, group);
    const found = batch.findLast(({ isBytes }) => !isBytes)?.delivery.position.sequenceNumber;
    last = found ?? last;
    if (found === undefined || !onward) break;
    from = found + 1;
  }
  return last;
}

function placeOf({ partitionId, sequenceNumber, batchThrough }: PartitionStall): Partial<Stalled> {
  if (batchThrough === undefined) return { partitionId, sequenceNumber };
  return { partitionId, batch: { first: sequenceNumber, last: batchThrough } };
}

function reported({ label }: Workload, stall: Stall): Stalled {
  return {
    ...(stall.kind === "partition" && placeOf(stall)),
    ...(stall.kind !== "partition" && stall.ofKeys && { ofKeys: true }),
    since: new Date(stall.since).toISOString(),
    error: stall.error,
    command: commandFor(stall, label),
  };
}
