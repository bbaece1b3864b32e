/** Stuck work for `status`, found as the watcher finds it. */
import { isRunnable } from "../../functions/contract/run-window";
import { type BreakerState, statusOf } from "../../functions/runtime/breaker/state";
import type { PartitionLag } from "../../functions/runtime/stream/lag";
import { isOwed } from "../../functions/runtime/watcher/backlog";
import {
  commandFor,
  blockingEventOf,
  partitionStalls,
  type Stall,
  waitingStall,
} from "../../functions/runtime/watcher/stalls";
import type { Consumer, Tier, Workload } from "./workloads";
import type { Stalled } from "./status-types";
import type { Target } from "./target";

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
  const table = target.table(consumer);
  const owed = lags.filter((lag) => isOwed(lag, drainsAt));
  const status = statusOf(breaker);
  const lasting =
    status === "open"
      ? []
      : await partitionStalls({ ...consumer, consumer: name }, owed, { table, breaker }, Date.now());
  const stallIn = async (lag: PartitionLag): Promise<Stall[]> => {
    const held = status === "closed" ? undefined : await blockingEventOf(table, group, lag);
    if (held) return [{ kind: "partition", name, partitionId: lag.partitionId, ...held }];
    return lasting.filter((stall) => stall.kind === "partition" && stall.partitionId === lag.partitionId);
  };
  const stalls = await Promise.all(owed.map(stallIn));
  return stalls.flat().map((stall) => reported(consumer, stall));
}

function placeOf({
  partitionId,
  sequenceNumber,
  batchThrough,
}: Extract<Stall, { kind: "partition" }>): Pick<Stalled, "partitionId" | "sequenceNumber" | "batch"> {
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
