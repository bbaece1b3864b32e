import { BREAKER_PARTITION, skipKey } from "../../functions/contract/breaker";
import { reportsIn } from "../../functions/runtime/breaker/row";
import { isHeld } from "../../functions/runtime/stream/progress-row";
import { InputError } from "../plan/stack-file";
import { tryNow } from "./breaker";
import type { Consumer } from "./holders";
import { waitFor } from "./pace";
import type { Target } from "./target";

export interface Skipped {
  readonly partitionId: string;
  readonly sequenceNumber: number;
  /** False if the app has not got to it yet. The request stands. */
  readonly setAside: boolean;
}

const PATIENCE_MS = 90_000;

/** The app itself sets the event aside, so that nothing else writes its progress. */
export async function skip(target: Target, consumer: Consumer, partitionId: string | undefined): Promise<Skipped> {
  const held = await heldEvents(target, consumer);
  const failing = held.filter((event) => event.failing);
  const candidates =
    partitionId === undefined
      ? failing.length > 0
        ? failing
        : held
      : held.filter((event) => event.partitionId === partitionId);
  const [event, another] = candidates;
  if (!event)
    throw new Error(
      `No event is holding ${partitionId ? `partition ${partitionId}` : "a partition"} of ${consumer.name}.`,
    );
  if (another)
    throw new InputError(
      `Partitions ${candidates.map((each) => each.partitionId).join(", ")} are all held, which looks like an outage: to skip one anyway, name it with --partition.`,
    );

  const [table, key] = [target.table(consumer), skipKey(event)];
  await table.put(BREAKER_PARTITION, key, {});
  const resumes = (await tryNow(target, consumer))?.state !== "open" && !consumer.paused;
  const setAside = await waitFor(resumes ? PATIENCE_MS : 0, async () => !(await table.get(BREAKER_PARTITION, key)));
  return { partitionId: event.partitionId, sequenceNumber: event.sequenceNumber, setAside: setAside ?? false };
}

async function heldEvents(
  target: Target,
  consumer: Consumer,
): Promise<(Omit<Skipped, "setAside"> & { failing: boolean })[]> {
  const table = target.table(consumer);
  const lags = await target.lags(consumer);
  const reports = [...reportsIn(await table.list(BREAKER_PARTITION)).values()];
  const keys = reports.flatMap((report) => report.failing.map(({ key }) => key));
  const held = [];
  for (const { partitionId, next: sequenceNumber } of lags) {
    if (sequenceNumber === undefined || !(await isHeld(table, consumer.group, partitionId, sequenceNumber))) continue;
    held.push({
      partitionId,
      sequenceNumber,
      failing: keys.some((key) => key.endsWith(`-${partitionId}-${sequenceNumber}`)),
    });
  }
  return held;
}
