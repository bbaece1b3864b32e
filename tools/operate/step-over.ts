/** Gets past events without the app, which has never been able to take them and so cannot see a request to skip. */
import { queuePoisoned } from "../../functions/azure/redrive";
import { poisonRecordOf } from "../../functions/runtime/item/records";
import { withClaim } from "../../functions/runtime/operator/claimed";
import type { WholeEvent } from "../../functions/runtime/ports";
import { recordName } from "../../functions/runtime/shapes/poison";
import { readProgress } from "../../functions/runtime/stream/partition";
import { whileStopped } from "./breaker";
import type { Target } from "./target";
import type { Consumer } from "./workloads";

export interface SkipRange {
  readonly partitionId: string;
  /** The last event to get past. */
  readonly through: number;
}

export interface SteppedOver {
  /** Events that stay in the poison store. */
  readonly poisoned: number;
  /** Those that were only in the same batch, and are in the redrive queue. */
  readonly redriven: number;
}

const REASONS = {
  notBytes: "an operator skipped it: its body is an AMQP value, which the host cannot pass on",
  notTaken: "an operator skipped it: the app had not taken it",
  sameBatch: "an operator skipped an event in its batch, which the host failed as a whole",
};

/** A checkpoint moves only after the records are stored, so an interruption can repeat an event but not lose it. */
export async function stepOver(
  target: Target,
  consumer: Consumer,
  ranges: readonly SkipRange[],
  say: (step: string) => void,
): Promise<SteppedOver> {
  const { group, batchSize } = consumer;
  const kept = { poisoned: new Set<string>(), redriven: new Set<string>() };

  const keep = async ({ delivery, isBytes }: WholeEvent, through: number): Promise<void> => {
    const isBlameless = isBytes && delivery.position.sequenceNumber < through;
    const message = REASONS[isBlameless ? "sameBatch" : isBytes ? "notTaken" : "notBytes"];
    const verdict = { app: consumer.key, reason: "skipped", error: { name: "Skipped", message }, attempts: 0 } as const;
    const record = await poisonRecordOf(delivery, verdict, Date.now());
    const store = target.poison(consumer);
    const queue = target.redriveQueue(consumer);
    await store.put(record);
    if (isBlameless) await withClaim(store.claim(recordName(record)), (claim) => queuePoisoned(claim, queue));
    kept[isBlameless ? "redriven" : "poisoned"].add(delivery.id);
  };

  const advance = async ({ partitionId, through }: SkipRange, next: number): Promise<void> => {
    const finished = (await readProgress(target.table(consumer), group, partitionId))?.ahead ?? [];
    for (let from = next; from <= through; from += batchSize) {
      const batch = await target.hub.read(partitionId, from, Math.min(from + batchSize - 1, through), group);
      for (const event of batch)
        if (!finished.includes(event.delivery.position.sequenceNumber)) await keep(event, through);
      const last = batch.at(-1)?.delivery.position;
      if (last && last.sequenceNumber > ((await target.checkpoints.read(group, partitionId)) ?? -1))
        await target.checkpoints.write(group, last);
    }
  };

  await whileStopped(target, consumer, say, async () => {
    const lags = await target.lags(consumer);
    let moved = false;
    for (const range of ranges) {
      const next = lags.find(({ partitionId }) => partitionId === range.partitionId)?.next ?? Infinity;
      if (next > range.through) continue;
      await advance(range, next);
      moved = true;
    }
    return moved;
  });
  return { poisoned: kept.poisoned.size, redriven: kept.redriven.size };
}
