import { summarise } from "../../functions/runtime/errors/describe";
import type { Checkpoint, HubEvent, PartitionBounds } from "../../functions/runtime/ports";
import { forgetProgress } from "../../functions/runtime/stream/partition";
import { whileStopped } from "./breaker";
import type { Target } from "./target";
import type { Consumer } from "./workloads";

/** A checkpoint that goes back, and how many events then run again. */
export interface Move extends Checkpoint {
  readonly replays: number;
}

// The host's name for the place before the oldest event.
const START_OFFSET = "-1";

/** Only backwards: a partition that has not yet come to `time` is left as it is, or events would be skipped. */
export async function movesTo(target: Target, consumer: Consumer, time: Date): Promise<Move[]> {
  const { hub } = target;
  // Together, so that they share one reading of the bounds.
  const [lags, partitions] = await Promise.all([target.lags(consumer), hub.partitions()]);
  const moveIn = async ({ partitionId, first, last, lastAt }: PartitionBounds): Promise<Move[]> => {
    if (first > last || lastAt < time) return [];
    const read = (from: number | Date): Promise<HubEvent> =>
      hub.firstFrom(partitionId, from, consumer.group).catch((error: unknown) => {
        throw new Error(
          `The hub would not show partition ${partitionId} (${summarise(error)}): open the breaker first, so that its group is free.`,
        );
      });
    const { sequenceNumber } = await read(time);
    const replays = (lags.find((lag) => lag.partitionId === partitionId)?.next ?? last + 1) - sequenceNumber;
    if (replays <= 0) return [];
    const offset = sequenceNumber > first ? (await read(sequenceNumber - 1)).offset : START_OFFSET;
    return [{ partitionId, sequenceNumber: sequenceNumber - 1, offset, replays }];
  };
  return (await Promise.all(partitions.map(moveIn))).flat();
}

/** If it is interrupted, the breaker stays open and says why, and running it again completes it. */
export async function rewind(
  target: Target,
  consumer: Consumer,
  time: Date,
  say: (step: string) => void,
): Promise<{ moves: Move[]; resumed: boolean }> {
  const moved = new Map<string, Move>();
  const resumed = await whileStopped(target, consumer, say, async () => {
    const moves = await movesTo(target, consumer, time);
    for (const move of moves) {
      await forgetProgress(target.table(consumer), consumer.group, move.partitionId);
      await target.checkpoints.write(consumer.group, move);
      moved.set(move.partitionId, move);
    }
    return moves.length > 0;
  });
  return { moves: [...moved.values()], resumed };
}
