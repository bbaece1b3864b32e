import type { WatchedConsumer } from "../../contract/settings";
import type { Checkpoints, HubReader, Table } from "../ports";
import { readDone } from "./progress-row";

export interface PartitionLag {
  readonly partitionId: string;
  /** Events that the consumer has yet to finish. */
  readonly behind: number;
  /** The sequence number of the first of them, if there is one. */
  readonly next?: number;
  /** When the first of them arrived; absent if there is none, or the hub would not show it. */
  readonly oldestAt?: Date;
}

export interface LagPorts {
  readonly hub: HubReader;
  readonly checkpoints: Checkpoints;
  /** The consumer's. */
  readonly table: Table;
}

/** Azure has no metric for this. */
export async function lagOf(
  { group, startsAt }: Pick<WatchedConsumer, "group" | "startsAt">,
  { hub, checkpoints, table }: LagPorts,
): Promise<PartitionLag[]> {
  // The checkpoints first: an event that arrives in between then counts as unread, never the other way round.
  const stored = await checkpoints.list(group);
  return Promise.all(
    (await hub.partitions()).map(async ({ partitionId, first, last, lastAt }): Promise<PartitionLag> => {
      const checkpoint = stored.find((each) => each.partitionId === partitionId)?.sequenceNumber;
      const done = last > (checkpoint ?? -1) ? await readDone(table, group, partitionId, checkpoint) : checkpoint;
      const since = done === undefined && startsAt ? new Date(startsAt) : undefined;
      const next = Math.max(first, (done ?? -1) + 1);
      if (next > last || (since && lastAt < since)) return { partitionId, behind: 0 };
      const oldest = await hub.firstFrom(partitionId, since ?? next, group);
      const unread = oldest?.sequenceNumber ?? next;
      return { partitionId, behind: last + 1 - unread, next: unread, oldestAt: oldest?.enqueuedAt };
    }),
  );
}
