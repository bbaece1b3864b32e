/**
 * Every row that the runtime stores: where it is and what it holds. Old and new apps share these rows during an upgrade,
 * so a field may be added, but one that is renamed or changes its meaning needs a new version and a conversion.
 * Rows that a workflow reads too have their types in `contract`. The parking tables, whose rows are items, have
 * theirs in `parking-rows.ts` and `key-rows.ts`.
 */
import {
  BREAKER_PARTITION,
  BREAKER_ROW,
  type BreakerRow,
  NOTICE_PARTITION,
  STALL_PARTITION,
  STALL_ROW,
  type StallRow,
  WARNING_PARTITION,
  WARNING_ROW,
  type WarningKind,
  type WarningRow,
} from "../../contract/breaker";
import { CANARY_PARTITION, type CanaryReceipt } from "../shapes/canary";
import type { MessageOutcome } from "../../contract/outcome";
import { RATE_PARTITION } from "../../contract/rate";
import { WINDOW_PARTITION, WINDOW_ROW, type WindowRow } from "../../contract/run-window";
import type { Checkpoint, Columns, Table } from "../ports";
import { OUTCOME_FORMAT, rowKeysOf } from "./outcome-format";
import { flat, type Format, json, StoredRow, StoredRows } from "./row";

export const BREAKER_FORMAT = flat<BreakerRow>(2, { 1: breakerFromVersion1 });

const MARK_FORMAT = swept<Mark>();
export const WAITER_FORMAT = swept<Waiter>();
export const WAKE_UP_FORMAT = json<{ id: string; at: number }>();
/** After the partitions that are swept. */
export const WAKE_UPS = "wake";

/** In each app's table, unless it says otherwise. */
export const rows = {
  breaker: one(BREAKER_PARTITION, BREAKER_ROW, BREAKER_FORMAT),
  /** What the app's instances have seen. */
  tally: one(BREAKER_PARTITION, "tally", json<Tally>()),
  /** An operator's requests to get past events. `breaker/skips.ts` makes their keys, which say the rest. */
  skip: keyed(BREAKER_PARTITION, flat<{ through?: string }>(1)),
  /** Slow start's limit, and each instance's share of it. */
  ramp: one("ramp", "state", json<Ramp>()),
  /** The app's, and each tier's in a pool. */
  rate: keyed(RATE_PARTITION, json<LimitRow>()),
  /** By message: how many processes of this release have died under it. */
  crashMark: keyed("crashes", flat<{ deaths: number; release: string }>(1)),
  /** When the app's last few processes were found to have died. */
  deaths: one("deaths", "recent", json<{ times: number[] }>()),
  /** By kind, the latest that the app has reported. */
  warnings: all("warnings", json<Warning>()),
  /** What became of the items that `switchyard verify` sent. */
  canaries: all(CANARY_PARTITION, json<CanaryReceipt>()),

  progress: (table: Table, group: string, partitionId: string): StoredRow<ProgressRow> =>
    new StoredRow(table, `progress-${group}`, partitionId, json()),
  overwritten: (table: Table, group: string, partitionId: string): StoredRow<Overwritten> =>
    new StoredRow(table, `progress-${group}`, `${partitionId}-overwritten`, json()),
  /** By consumer group: the checkpoints that it took over, until they have been copied. */
  inheritance: keyed("start", json<{ checkpoints: readonly Checkpoint[] }>()),
  /** Runs of events that the hub dropped before they were read. */
  expired: all("expired", json<{ partitionId: string; first: number; count: number; noticedAt: number }>()),

  window: one(WINDOW_PARTITION, WINDOW_ROW, flat<WindowRow>(1)),
  stall: one(STALL_PARTITION, STALL_ROW, flat<StallRow>(1)),
  /** When the watcher last logged that stall. */
  stallLogged: one(STALL_PARTITION, "logged", flat<{ at: string }>(1)),
  positions: one(STALL_PARTITION, "positions", json<Positions>()),
  warningNotice: one(WARNING_PARTITION, WARNING_ROW, flat<WarningRow>(1)),
  /** By `noticeKey`. A workflow inserts one, with no columns, to claim the sending of a notice. */
  noticeSent: keyed(NOTICE_PARTITION, flat(1)),
  stopping: one("watcher", "stopping", json<Stopping>()),
  /** By tier: when some of its messages were last promoted. */
  aging: keyed("aging", flat<{ promotedAt: string }>(1)),

  /** In the outcomes table: what `remember` keeps of a message id. */
  outcome: (table: Table, id: string): StoredRow<MessageOutcome> =>
    new StoredRow(table, ...rowKeysOf(id), OUTCOME_FORMAT),
  /** In the marks table: the last cancel of an id, and the last send under a name in `replace`. */
  cancel: (table: Table, id: string): StoredRow<Mark> =>
    new StoredRow(table, ...rowKeysOf(`cancel ${id}`), MARK_FORMAT),
  replacement: (table: Table, name: string): StoredRow<Mark> =>
    new StoredRow(table, ...rowKeysOf(`replace ${name}`), MARK_FORMAT),
  /** Also there: which send under a name has started, the follow-ups that watch an id, and the ids that may have ended. */
  name: (table: Table, name: string): StoredRow<NameRow> => new StoredRow(table, ...rowKeysOf(`name ${name}`), swept()),
  waiter: (table: Table, id: string, { tier, namePrefix }: Waiter): StoredRow<Waiter> => {
    const [partition, prefix] = rowKeysOf(`waiter ${id}`);
    return new StoredRow(table, partition, `${prefix}-${tier}-${namePrefix}`, WAITER_FORMAT);
  },
  wakeUp: keyed(WAKE_UPS, WAKE_UP_FORMAT),
  /** In each of those two tables, after all their partitions. */
  sweepPosition: one("sweep", "position", json<SweepPosition>()),
  /** In the schedules table, by name. */
  schedules: all("schedule", flat<ScheduleRow>(1)),
};

/** The sweep reads a column of its own. */
function swept<Content extends { readonly expiresAt: number }>(): Format<Content> {
  const whole = json<Content>();
  return {
    decode: (columns) => whole.decode(columns),
    encode: (content) => ({ ...whole.encode(content), expiresAt: new Date(content.expiresAt).toISOString() }),
  };
}

function one<Content>(partition: string, key: string, format: Format<Content>): (table: Table) => StoredRow<Content> {
  return (table) => new StoredRow(table, partition, key, format);
}

function keyed<Content>(partition: string, format: Format<Content>): (table: Table, key: string) => StoredRow<Content> {
  return (table, key) => new StoredRow(table, partition, key, format);
}

function all<Content>(partition: string, format: Format<Content>): (table: Table) => StoredRows<Content> {
  return (table) => new StoredRows(table, partition, format);
}

// Version 1 said who had opened it only in its reason, and announced a recovery as soon as it closed.
function breakerFromVersion1(columns: Columns): Columns {
  const reason = String(columns.reason);
  const byOperator = reason.startsWith("an operator opened it");
  return {
    ...columns,
    openedBy: reason === "an operator opened it: for a rewind" ? "rewind" : byOperator ? "operator" : "failures",
    recoveredAt: columns.state === "closed" ? String(columns.changedAt) : "",
    partitions: "",
  };
}

/** Failures with no success between them. */
export interface Run {
  readonly firstAt: number;
  readonly lastAt: number;
  readonly count: number;
}

/** An event that has failed since the last success. */
export interface FailingEvent extends Run {
  readonly key: string;
  readonly partitionId: string;
  readonly enqueuedAt: number;
  /** It failed in a way that is recognised as an outage. */
  readonly outage: boolean;
  readonly poisoned: boolean;
  /** How much of the run it spent waiting for permits. */
  readonly queuedMs?: number;
}

export type Counts = readonly (readonly [at: number, count: number])[];

export interface Tally {
  readonly lastSuccessAt: number;
  /** The latest start of an attempt that succeeded. One that only ended after a failure says nothing about it. */
  readonly lastWorkedAt: number;
  /** Of any failure, also one that does not count. */
  readonly lastFailureAt: number;
  /** When the watcher last found a new stall. It needs to hear of a success after that, to call the stall over. */
  readonly stalledAt?: number | undefined;
  /** Times and counts, oldest first: of a tier's new messages that failed, or of a stream's events that did. */
  readonly failures: Counts;
  /** Likewise, of the events that succeeded around those failures. */
  readonly successes?: Counts | undefined;
  readonly streak: Run | undefined;
  readonly failing: readonly FailingEvent[];
  /** Of processes. */
  readonly deaths: Run | undefined;
  /** The last few, newest first. */
  readonly errors: readonly { readonly at: number; readonly text: string; readonly tier?: string | undefined }[];
  /** Always empty. An app of 0.4.0, which shares the row during an upgrade, needs it to be there. */
  readonly returns: object;
  /** By `tallyTagOf` a key: its part in `failures` since the last success, for the few keys with the most. */
  readonly failingKeys?: Readonly<Record<string, Run>>;

  /** When a message with no key was last refused again, or for long, although others were succeeding. Keys would help. */
  readonly unevenRefusalsAt?: number;
}

export interface Share {
  readonly slots: number;
  readonly demand: number;
  /** An instance that has not renewed it by then is taken for dead. */
  readonly until: number;
}

/** By instance. */
export type Shares = Readonly<Record<string, Share>>;

export interface Ramp extends LimitRow {
  /** Names the opening of the breaker that it follows. */
  readonly opening: string;
  readonly limit: number;
  readonly changedAt: number;
  /** When it last backed off, or 0. */
  readonly cutAt: number;
  /** Since when every slot has been handed out. */
  readonly fullSince?: number | undefined;
}

/** What the instances that share a limit have taken of it. */
export interface LimitRow {
  readonly shares?: Shares | undefined;
  /** Every start before this time belongs to some instance. */
  readonly bookedUntil?: number;
  readonly pausedUntil?: number;
  /** In a pool's own row: until when each tier that was refused is paused. */
  readonly pausedTiers?: Readonly<Record<string, number>> | undefined;
  /** Between two starts of the last booking. 0.3.0 stored none. */
  readonly intervalMs?: number | undefined;
  /** When a higher rate last cancelled the bookings of a lower one. */
  readonly cancelledAt?: number | undefined;
}

/** An event that others are waiting behind. */
export interface BlockingEvent {
  readonly sequenceNumber: number;
  readonly since: number;
  readonly error: string;
  /** A batch from it up to here is failing as a whole, so no event is to blame yet. */
  readonly batchThrough?: number;
}

/** Positions are sequence numbers. */
export interface PartitionStanding {
  /** Every event up to here is handled or poisoned. */
  readonly done: number;
  /** Those after `done` that are finished too, because their keys or their batch went ahead. */
  readonly ahead?: readonly number[] | undefined;
  /** The events that were told to wait, each with the time. */
  readonly notBefore?: readonly (readonly [number, number])[] | undefined;
  readonly held?: BlockingEvent | undefined;
}

/** A listener that had a partition before its present owner. It has `from` and `through` once it has reported itself. */
export interface FormerOwner
  extends PartitionStanding, Partial<Pick<ProgressRow, "from" | "through" | "release" | "isBlamed" | "slowCallUntil">> {
  readonly owner: string;
  /** Its calls may run until then. Undefined once it has said that they have ended. */
  readonly runningUntil: number | undefined;
}

/** How far a partition got beyond its checkpoint, and whose it is. */
export interface ProgressRow extends PartitionStanding {
  readonly owner: string;
  /** 0 once the owner has left. */
  readonly seenAt: number;
  /** Until the owner has finished waiting for it. */
  readonly former?: FormerOwner | undefined;
  /** A batch that starts before this comes from a checkpoint that was moved back, and must run again. */
  readonly from: number;
  /** The owner keeps this row current until `done` gets here. */
  readonly through: number;
  /** What follows about crashes counts only within this release. 0.2.0 stored none. */
  readonly release?: string;
  /** The crash marker: set while handlers run, cleared before a wait. */
  readonly running: boolean;
  /** A slow call is running. If its process ends, the server may still be carrying it out until then. */
  readonly slowCallUntil?: number | undefined;
  /** Its process is being ended, because one of these handlers has ignored its signal. */
  readonly isBlamed?: boolean | undefined;
  /** Events up to here run one by one. Unless they are shared, each has its process to itself. */
  readonly suspectThrough: number;
  readonly areSuspectsShared?: boolean;
  /** How often the event after `done` started alone and never finished. */
  readonly strikes: number;
  /** When an event was last waiting for a permit. */
  readonly queuedAt?: number;
}

/** The checkpoint that a partition's former owner wrote over, when it ended the batch that goes up to `by`. */
export interface Overwritten {
  readonly by: number;
  readonly checkpoint: number;
  /** The `by` of the former owners before it. */
  readonly earlier?: readonly number[] | undefined;
}

/** Where each partition with unread events stood when the watcher last looked, and since when. */
export type Positions = Readonly<Record<string, { readonly next: number; readonly since: number }>>;

/** How the watcher last found an app that should be stopped. `spell` names one opening of its breaker or closing of its window. */
export type Stopping = { readonly spell: string } & (
  { readonly kind: "stopped" } | { readonly kind: "running"; readonly since: number }
);

export interface Warning {
  readonly kind: WarningKind;
  readonly at: number;
  readonly text: string;
}

/** No firing up to `through` is owed. */
export type ScheduleRow = Readonly<{ cron: string; timeZone: string; through: string }>;

export interface Mark {
  /** A stamp: what was sent before it yields. Empty in the row of an id that has not been cancelled. */
  readonly at: string;
  readonly expiresAt: number;
  /** A cancel's: a message with the id has run all the same, so only its outcome tells how the id stands. */
  readonly superseded?: boolean;
  /** A replacement's: the id of the message that it stands for. */
  readonly id?: string;
  /** An id's: it was sent again after a cancel, or after the failure that its outcome of `endedAt` tells of. */
  readonly resent?: { readonly sentAt: string; readonly endedAt?: number };
  /** An id's: a follow-up watches it. */
  readonly isAwaited?: true;
}

/** A name in `replace`. */
export interface NameRow {
  /** The stamp of the latest send that has started, or empty. */
  readonly started: string;
  /** The delivery that may be running. One that has not renewed by `until` is taken for dead. */
  readonly holder?: { readonly owner: string; readonly sentAt: string; readonly until: number };
  /** Since when its sends have been passed over, with none run. */
  readonly unrunSince?: number | undefined;
  readonly expiresAt: number;
}

/** A follow-up in a tier's parking store. */
export interface Waiter {
  readonly tier: string;
  readonly namePrefix: string;
  readonly expiresAt: number;
}

/** Where the sweep of expired outcomes goes on, and from when. */
export interface SweepPosition {
  readonly partition: number;
  /** The last key in that partition which has been dealt with, or empty. */
  readonly after: string;
  readonly dueAt: number;
}
