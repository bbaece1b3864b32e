/** Where a consumer group stands in its partitions: where it began, how far it has got, and what it has missed. */
import type { Checkpoints, Clock, Emit, Table } from "../ports";
import { type RacePorts, reaching } from "../store/row";
import { type ProgressRow, rows } from "../store/rows";

const MAX_FORMER_OWNERS = 8;

/** One partition, as one consumer group reads it. */
export interface StreamPartition {
  readonly group: string;
  readonly id: string;
  /** The sequence number in the host's checkpoint, if there is one. */
  readonly readCheckpoint: () => Promise<number | undefined>;
}

/**
 * Gives a new consumer group the checkpoints that another had when the new one first started. They are stored before
 * they are copied: a later start must not take newer ones, which would skip events.
 */
export async function inheritCheckpoints(
  { group, from }: { readonly group: string; readonly from: string },
  ports: RacePorts & { readonly table: Table },
  store: Checkpoints,
): Promise<void> {
  const row = rows.inheritance(ports.table, group);
  const { content } = await row.update(
    async (stored) => (stored ? undefined : { checkpoints: await store.list(from) }),
    ports,
  );
  if (!content?.checkpoints.length) return;
  await Promise.all(content.checkpoints.map((checkpoint) => store.create(group, checkpoint)));
  await row.write({ checkpoints: [] });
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
  const reached = (stored && (await readOverwritten(table, { group, id: partitionId }, checkpoint))) ?? checkpoint;
  return stored && stored.from <= reached + 1 ? Math.max(stored.done, reached) : reached;
}

/** A former owner is about to have its checkpoint `by` put over a newer one. */
export async function noteOverwritten(
  table: Table,
  { group, id }: StreamPartition,
  note: { by: number; checkpoint: number },
): Promise<void> {
  const row = rows.overwritten(reaching("state table", table), group, id);
  const before = await row.read();
  // This one's checkpoint may never be written, and another former owner's then stays.
  const earlier = before && [before.by, ...(before.earlier ?? [])].slice(0, MAX_FORMER_OWNERS);
  await row.write({ ...note, earlier });
}

/** The newer checkpoint that this one was put over, if it is a former owner's. */
export async function readOverwritten(
  table: Table,
  { group, id }: Pick<StreamPartition, "group" | "id">,
  checkpoint: number,
): Promise<number | undefined> {
  const note = await rows.overwritten(reaching("state table", table), group, id).read();
  return note?.by === checkpoint || note?.earlier?.includes(checkpoint) ? note.checkpoint : undefined;
}

/** After this the checkpoint alone says where the group goes on. */
export async function forgetProgress(table: Table, group: string, partitionId: string): Promise<void> {
  await rows.progress(table, group, partitionId).delete();
  await rows.overwritten(table, group, partitionId).delete();
}

export function readProgress(table: Table, group: string, partitionId: string): Promise<ProgressRow | undefined> {
  return rows.progress(table, group, partitionId).read();
}

export async function readExpired(table: Table): Promise<{ count: number; noticedAt: number }[]> {
  return (await rows.expired(table).list()).map(({ content }) => content);
}

/** The hub starts a late reader at its `oldest` event, and says nothing of those that it dropped. */
export async function reportExpired(
  { group, id }: StreamPartition,
  reached: readonly (number | undefined)[],
  oldest: number,
  { table, emit, clock }: { readonly table: Table; readonly emit: Emit; readonly clock: Clock },
): Promise<void> {
  const known = reached.filter((position) => position !== undefined);
  const first = Math.max(...known) + 1;
  // A new consumer has missed nothing.
  if (known.length === 0 || first >= oldest) return;
  const gap = { partitionId: id, first, count: oldest - first };
  await rows
    .expired(table)
    .row(`${group}-${id}-${first}`)
    .write({ ...gap, noticedAt: clock.now() });
  emit({ signal: "expired", ...gap });
}
