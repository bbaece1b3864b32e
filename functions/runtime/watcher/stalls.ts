/** Work that is stuck while its app runs. The watcher sends a notice of it, and `switchyard status` names it. */
import type { WatchedConsumer } from "../../contract/settings";
import type { BreakerState } from "../breaker/state";
import { arrayOf } from "../concurrently";
import { deliveryOf } from "../item/records";
import type { Marks } from "../remember/marks";
import { dueAtOf, type Entry } from "../store/parking-rows";
import { stallOfKeys } from "./key-stalls";
import type { ParkingStore } from "../store/parking";
import type { Table } from "../ports";
import type { PartitionLag } from "../stream/lag";
import { readProgress } from "../stream/partition";
import { type BlockingEvent, type Positions, rows } from "../store/rows";

export type Stall = { readonly since: number; readonly error: string } & (
  | {
      /** Of its items in the parking store. */
      readonly kind: "tier" | "consumer";
      readonly name: string;
      /** When the latest of its stalled items began to fail. */
      readonly newest: number;
      /** The trouble shows in its keys. */
      readonly ofKeys?: true;
      /** It shows in messages that have not failed. */
      readonly ofParked?: true;
    }
  | ({ readonly kind: "partition"; readonly name: string; readonly partitionId: string } & Place)
);

/** The event or the batch that blocks a partition. */
type Place = Pick<BlockingEvent, "sequenceNumber" | "batchThrough">;

/** What has parked or retrying items. A tier's `table` is its app's, and it has `marks` with `remember`. */
export type Waiter = {
  readonly name: string;
  readonly store: ParkingStore;
  readonly marks?: Pick<Marks, "stopOf"> | undefined;
} & ({ readonly kind: "consumer" } | { readonly kind: "tier"; readonly table: Table });

const MAX_EXAMINED = 50;
const PUT_OFF = "its handler has kept throwing RetryLater for longer than retryFor";

const NOT_TAKEN =
  "the app has not finished it, and has reported no error: its code may not load, or a body in this batch may be an AMQP value";

/** What a person is told of a batch that fails as a whole. */
export const NO_BLAME_YET =
  "It cannot be told yet whether one event is at fault. The app narrows the batch down as it retries, and names an event that fails alone.";

/** By the items that have been in trouble for longest. `more` says that others were not looked at. */
export async function waitingStall(
  waiter: Waiter,
  stalledForMs: number,
  now: number,
): Promise<{ stall: Stall | undefined; more: boolean }> {
  const { kind, name, store } = waiter;
  const entries = await arrayOf(store.by("stall", { max: MAX_EXAMINED }));
  const stalled = entries.flatMap((entry) => {
    const trouble = troubleOf(entry, kind, now);
    return trouble && trouble.until - trouble.since >= stalledForMs ? { ...trouble, entry } : [];
  });
  const more = entries.length >= MAX_EXAMINED;
  // Those that were not looked at come into view as an outage ends, and must not pass for new trouble then.
  const newest = more ? now : Math.max(...stalled.map(({ since }) => since));
  // Cancelled ones are excused only if all were looked at, or they could hide the rest.
  for (const { entry, since, error } of stalled)
    if ((await store.isCurrent(entry)) && (more || !(await isCancelled(entry, waiter))))
      return { stall: { kind, name, since, error, newest, ...(error === PUT_OFF && { ofParked: true }) }, more };
  const ofKeys = waiter.kind === "tier" ? await stallOfKeys(waiter, stalledForMs, now) : undefined;
  return { stall: ofKeys && { kind, name, ...ofKeys, ofKeys: true }, more };
}

/** A message that is cancelled or replaced stays in the store until its next try is due. */
async function isCancelled({ item }: Entry, { store, marks }: Waiter): Promise<boolean> {
  const stored = marks && (await store.get(item.name));
  return stored !== undefined && (await marks?.stopOf(deliveryOf(stored.record))) !== undefined;
}

/** An event that is retrying has been set aside so that it holds nothing up. */
function troubleOf(
  { item, writtenAt }: Entry,
  of: "tier" | "consumer",
  now: number,
): { since: number; until: number; error: string } | undefined {
  const { stage, stalledSince: since } = item;
  // One that is overdue has been waiting for its turn, and not failing.
  const isOverdue = dueAtOf(item) <= now;
  if (stage.kind === "unsent")
    return {
      since: stage.since,
      until: isOverdue ? writtenAt : now,
      error: `the watcher cannot send it back: ${stage.error}`,
    };
  if (since === undefined) return undefined;
  if (item.state === "parked") return { since, until: now, error: PUT_OFF };
  return of === "tier" ? { since, until: isOverdue ? item.setAsideAt : now, error: item.summary } : undefined;
}

/** `lags` are those of the partitions in which it owes events. */
export async function partitionStalls(
  {
    consumer: name,
    group,
    stalledForMs,
    timeoutMs,
  }: Pick<WatchedConsumer, "consumer" | "group" | "stalledForMs" | "timeoutMs">,
  lags: readonly PartitionLag[],
  { table, breaker }: { readonly table: Table; readonly breaker: BreakerState },
  now: number,
): Promise<Stall[]> {
  const positions = lags.length > 0 ? await readPositions(table) : {};
  const stalls = lags.map(async (lag): Promise<Stall[]> => {
    const { partitionId, next = 0 } = lag;
    const stall = { kind: "partition", name, partitionId } as const;
    const held = await blockingEventOf(table, group, lag);
    const lasted = (since: number): number => now - Math.max(since, breaker.changedAt);
    if (held) return lasted(held.since) >= stalledForMs ? [{ ...stall, ...held }] : [];
    // With no error to go by, it may only be a slow handler's first attempt.
    const since = positions[partitionId]?.next === next ? positions[partitionId].since : now;
    if (lasted(since) < stalledForMs + timeoutMs) return [];
    const queuedAt = (await readProgress(table, group, partitionId))?.queuedAt ?? 0;
    return lasted(queuedAt) < stalledForMs + timeoutMs
      ? []
      : [{ ...stall, sequenceNumber: next, since: Math.max(since, queuedAt), error: NOT_TAKEN }];
  });
  return (await Promise.all(stalls)).flat();
}

/** The failing event or batch that a partition waits behind, if its app has reported one. */
export async function blockingEventOf(
  table: Table,
  group: string,
  { partitionId, next = 0 }: PartitionLag,
): Promise<BlockingEvent | undefined> {
  const held = (await readProgress(table, group, partitionId))?.held;
  return held && held.sequenceNumber >= next ? held : undefined;
}

/** The watcher's memory, by which a partition shows as stalled even if its app says nothing. */
export async function notePositions(table: Table, lags: readonly PartitionLag[], now: number): Promise<void> {
  const before = await readPositions(table);
  const positions = Object.fromEntries(
    lags.map(({ partitionId: id, next = 0 }) => [id, before[id]?.next === next ? before[id] : { next, since: now }]),
  );
  if (JSON.stringify(positions) !== JSON.stringify(before)) await rows.positions(table).write(positions);
}

export function describePlace({ sequenceNumber, batchThrough }: Place): string {
  return batchThrough === undefined
    ? `event ${sequenceNumber}`
    : `the batch of events ${sequenceNumber} to ${batchThrough}`;
}

/** The one command that deals with it. `label` is its tier's or consumer's name on the command line. */
export function commandFor(stall: Stall, label: string): string {
  if (stall.kind === "partition")
    return stall.batchThrough === undefined
      ? `switchyard breaker skip ${label} --partition ${stall.partitionId} --event ${stall.sequenceNumber}`
      : "switchyard status";
  if (stall.ofKeys) return `switchyard keys ${label}`;
  return stall.ofParked ? `switchyard peek ${label}` : `switchyard poison list --app ${label}`;
}

async function readPositions(table: Table): Promise<Positions> {
  return (await rows.positions(table).read()) ?? {};
}
