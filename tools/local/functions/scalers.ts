/** The target-based scalers of the trigger extensions in Azure/azure-sdk-for-net. */
import type { QueueClient } from "@azure/storage-queue";
import type { Partition } from "../event-hubs/hub";
import type { HostJson } from "./listener";

export interface Scaler {
  /** How many instances the function's backlog calls for, before any limit. */
  target(): number | Promise<number>;
  /** After it has asked for more, the scaler asks for no fewer for this long. */
  readonly holdMs: number;
}

/** ServiceBusTargetScaler. Locked messages count. */
export function subscriptionScaler(host: HostJson, activeMessages: () => number): Scaler {
  const { maxConcurrentCalls = 16 } = host.extensions?.serviceBus ?? {};
  return { holdMs: 0, target: () => Math.ceil(activeMessages() / maxConcurrentCalls) };
}

/** QueueTargetScaler and QueueMetricsProvider: hidden messages count, unless all are hidden. */
export function queueScaler(host: HostJson, queue: QueueClient): Scaler {
  const { batchSize = 16, newBatchThreshold = Math.floor(batchSize / 2) } = host.extensions?.queues ?? {};
  return {
    holdMs: 0,
    async target() {
      const { approximateMessagesCount = 0 } = await queue.getProperties();
      if (approximateMessagesCount === 0 || (await queue.peekMessages()).peekedMessageItems.length === 0) return 0;
      return Math.ceil(approximateMessagesCount / (batchSize + newBatchThreshold));
    },
  };
}

/** EventHubsTargetScaler and EventHubMetricsProvider. With no checkpoint all events count, wherever reading starts. */
export function hubScaler(
  host: HostJson,
  partitions: readonly Pick<Partition, "id" | "first" | "next">[],
  listCheckpoints: () => Promise<readonly { partitionId: string; sequenceNumber: number }[]>,
): Scaler {
  const { maxEventBatchSize = 100, targetUnprocessedEventThreshold = maxEventBatchSize } =
    host.extensions?.eventHubs ?? {};
  // The counts of instances that lighten the busiest one's load. For four partitions, three are no better than two.
  const useful = partitions.map((_, index) => Math.ceil(partitions.length / (index + 1)));
  return {
    holdMs: 180_000,
    async target() {
      const checkpoints = await listCheckpoints();
      const unprocessed = partitions.reduce((sum, { id, first, next }) => {
        const checkpoint = checkpoints.find(({ partitionId }) => partitionId === id)?.sequenceNumber ?? first - 1;
        return first === next ? sum : sum + Math.max(0, next - 1 - checkpoint);
      }, 0);
      const wanted = Math.ceil(unprocessed / targetUnprocessedEventThreshold);
      return wanted === 0 ? 0 : (useful.findLast((count) => count >= wanted) ?? partitions.length);
    },
  };
}
