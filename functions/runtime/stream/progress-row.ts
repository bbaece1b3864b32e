import type { Table } from "../ports";
import { unpack } from "../stored";

/** How far a partition got beyond its checkpoint. Positions are sequence numbers. */
export interface ProgressRow {
  readonly owner: string;
  /** 0 once the owner has left. */
  readonly seenAt: number;
  /** A batch that starts before this comes from a checkpoint that was moved back, and must run again. */
  readonly from: number;
  /** Every event up to here is handled or set aside. */
  readonly done: number;
  /** Those after `done` that are finished too, because their keys or their batch went ahead. */
  readonly ahead?: readonly number[];
  /** The owner keeps this row current until `done` gets here. */
  readonly through: number;
  /** The crash marker: set while handlers run, cleared before a wait. */
  readonly running: boolean;
  /** Events up to here run alone. */
  readonly suspectThrough: number;
  /** How often the event after `done` started alone and never finished. */
  readonly strikes: number;
}

export function rowsOf(group: string): string {
  return `progress-${group}`;
}

/** The last event that a group has finished in a partition, for those who only look. */
export async function readDone(
  table: Table,
  group: string,
  partitionId: string,
  checkpoint: number | undefined,
): Promise<number | undefined> {
  const stored = await readProgress(table, group, partitionId);
  if (checkpoint === undefined) return stored?.done;
  return stored && stored.from <= checkpoint + 1 ? Math.max(stored.done, checkpoint) : checkpoint;
}

/** Whether the group has taken this event in hand, and not finished it. */
export async function isHeld(
  table: Table,
  group: string,
  partitionId: string,
  sequenceNumber: number,
): Promise<boolean> {
  const stored = await readProgress(table, group, partitionId);
  return stored !== undefined && stored.done < sequenceNumber && sequenceNumber <= stored.through;
}

/** After this the checkpoint alone says where the group goes on. */
export async function forgetProgress(table: Table, group: string, partitionId: string): Promise<void> {
  for (const key of [partitionId, `${partitionId}-overwritten`]) await table.delete(rowsOf(group), key);
}

async function readProgress(table: Table, group: string, partitionId: string): Promise<ProgressRow | undefined> {
  const row = await table.get(rowsOf(group), partitionId);
  return row && (unpack(row) as ProgressRow);
}
