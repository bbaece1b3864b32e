/** What the page and the server say to each other, as JSON. The page is compiled apart, so nothing here may need Node. */
import { z } from "zod";
import type { States } from "../../functions/contract/item-state";
import type { PoisonRecord } from "../../functions/runtime/shapes/poison";
import type { Finding, Sighting } from "../operate/find/finding";
import type * as failures from "../operate/poison/source";
import { FAILURE_KINDS, GROUP_BY } from "../operate/poison/source";
import type { Remedy, Report } from "../operate/remedy";
import type * as status from "../operate/status-types";

export type { Remedy, Report };

/** An operation's result once it has been JSON, where a date turns into text. */
type Json<Value> = Value extends Date
  ? string
  : Value extends object
    ? { readonly [Key in keyof Value]: Json<Value[Key]> }
    : Value;

/** Something that the server reads from the stack for all tabs. */
export type Reading<Value> =
  | { readonly state: "loading" }
  | { readonly state: "partial" | "ready"; readonly value: Value; readonly at: number }
  | { readonly state: "failed"; readonly error: string };

export type Workload = status.WorkloadStatus;
export type Tier = status.TierStatus;
export type Consumer = status.ConsumerStatus;
export type KeyRow = status.KeyRow;
export type GivenLimits = status.GivenLimits;
export type Need = status.Need;
export type Schedule = Status["schedules"][number];

export type Status = Json<Pick<status.Status, "needs" | "tiers" | "consumers" | "schedules">>;

export interface Sample extends Pick<Workload, "backlog" | "retrying"> {
  readonly at: number;
}

export type Failure = Json<failures.FailedItem>;
export type FailureKind = Failure["kind"];
export type FailureFilter = failures.Filter;
/** With the filter of the list that showed it. */
export type GroupKey = Pick<Group, "app" | "kind" | "id"> & FailureFilter;
/** `seen` stands for exactly the items that were counted. It is empty until all are. */
export type Group = Json<failures.Group> & { readonly seen: string };

export interface Body {
  readonly bytes: number;
  /** Hexadecimal if the bytes are not UTF-8. */
  readonly encoding: "utf8" | "hex";
  readonly text: string;
  /** `text` is only its start. */
  readonly cut: boolean;
}

export type Values = PoisonRecord["properties"];

export interface FailureDetail extends Json<Omit<failures.Item, "error" | "body" | "position">> {
  readonly error: string;
  /** With its causes. */
  readonly stack?: string | undefined;
  readonly body: Body;
  /** The exact bytes. */
  readonly base64: string;
  readonly position?: string | undefined;
}

export type Verb = failures.Action["verb"];

/** A redrive or a drop. */
export interface Operation {
  readonly id: string;
  /** What was pressed, and for which items. */
  readonly title: string;
  readonly done: number;
  readonly total: number;
  readonly outcome: { readonly state: "running" } | ({ readonly state: "done" | "failed" } & Report);
}

export interface WaitingMessage {
  readonly id: string;
  readonly cancelled: boolean;
  readonly enqueuedAt: string;
  readonly dueAt?: string | undefined;
  readonly subject?: string | undefined;
  readonly key?: string | undefined;
  readonly body: Body;
  readonly properties: Values;
}

export interface Peeked {
  readonly messages: readonly WaitingMessage[];
  /** The cursor to go on from. There may be one though no message was found. */
  readonly next?: string | undefined;
}

export interface Found extends Json<Omit<Finding, "sightings">> {
  readonly cancellable: boolean;
  /** `result` is what its handler returned. */
  readonly sightings: readonly (Omit<Sighting, "result" | "progress"> &
    Partial<Record<"result" | "progress", Body | undefined>>)[];
}

export interface FeedLine {
  readonly serial: number;
  readonly at: number;
  readonly app: string;
  readonly kind: "handled" | "failed" | States<"retrying" | "poisoned"> | "breaker" | "log";
  /** Of its item. */
  readonly id?: string | undefined;
  readonly text: string;
}

/** What every view needs. */
export interface State {
  readonly stack: string;
  readonly mode: "local" | "deployed";
  readonly writable: boolean;
  /** What can be sent to. */
  readonly destinations: readonly { readonly name: string; readonly kind: "tier" | "hub" }[];
  readonly status: Reading<Status>;
  readonly operations: readonly Operation[];
  /** Under `dev`, the apps whose outage switch is on. */
  readonly outages: readonly string[] | null;
}

export type TierKey = Pick<KeyRow, "tier" | "key">;

// The page shows no progress for a send, so more copies than this are for the CLI.
const MAX_COPIES = 10_000;
const COPIES = `Send 1 to ${MAX_COPIES.toLocaleString("en-US")} copies at once, or use \`switchyard send\` for more.`;
const MAX_FIND_LIMIT = 1_000_000;

const nothing = z.object({});
const text = z.string().min(1);
const optional = text.optional();
// What is typed into a box may come with spaces, or be left empty. A key is never trimmed: a space makes it another.
const boxed = z
  .string()
  .optional()
  .transform((value) => value?.trim() || undefined);
const filter = z.object({ by: z.enum(GROUP_BY).optional(), search: boxed, subject: optional, key: optional });
const groupKey = filter.extend({ app: text, kind: z.enum(FAILURE_KINDS), id: text });
const tierKey = z.object({ tier: text, key: text });
// `to` is the tier for messages, in place of their own.
const action = z.object({ verb: z.enum(["redrive", "drop"]), to: optional });

/** What each GET of `/api/NAME` takes. */
export const QUERIES = {
  /** Only checks the token. */
  access: nothing,
  state: nothing,
  history: nothing,
  failures: filter.extend({ app: optional }),
  "failures/items": groupKey.extend({ cursor: optional }),
  "failures/item": z.object({ ref: text }),
  /** With a cursor, only its list is read. */
  waiting: z.object({ tier: text, cursor: optional, subject: optional, key: optional }),
  find: z.object({ id: text, limit: z.coerce.number<number>().int().min(1).max(MAX_FIND_LIMIT).optional() }),
  keys: nothing,
  "keys/limits": tierKey,
  "keys/count": tierKey,
  feed: nothing,
};

/** What each POST to `/api/NAME` takes. A command that says what its user saw gets a 409 if that has since changed. */
export const COMMANDS = {
  "breaker/open": z.object({ name: text, reason: optional }),
  "breaker/close": z.object({ name: text, seen: text }),
  /** Skips the event that is named. If none is, it is `breaker skip --while-failing`. */
  "breaker/skip": z.union([
    z.object({ name: text, partitionId: text, sequenceNumber: z.int() }),
    z.object({ name: text, seen: text }),
  ]),
  "failures/group": action.extend({ group: groupKey.extend({ seen: text }) }),
  "failures/item": action.extend({ ref: text, at: text }),
  /** The body gets the line ends of the original. */
  "failures/edit": z.object({ ref: text, body: z.string(), raw: z.boolean() }),
  "operations/stop": z.object({ id: text }),
  "keys/pause": tierKey,
  "keys/resume": tierKey,
  "keys/limit": tierKey.extend({ rate: optional, concurrency: z.number().optional(), clear: z.boolean().optional() }),
  /** With the `seen` of `keys/count`. What was parked since is left. */
  "keys/drop": tierKey.extend({ seen: text }),
  cancel: z.object({ id: text }),
  /** A repeat of a `requestId` sends nothing, and gets the first answer. Each property is NAME=VALUE. */
  send: z.object({
    ...{ requestId: text, to: text, body: z.string(), raw: z.boolean(), properties: z.array(z.string()) },
    ...{ id: boxed, delay: boxed, key: optional, subject: boxed, contentType: boxed },
    count: z.int(COPIES).min(1, COPIES).max(MAX_COPIES, COPIES),
  }),
  outage: z.object({ app: text, on: z.boolean() }),
};

export type QueryName = keyof typeof QUERIES;
export type CommandName = keyof typeof COMMANDS;
export type Query<Name extends QueryName> = z.input<(typeof QUERIES)[Name]>;
export type Command<Name extends CommandName> = z.input<(typeof COMMANDS)[Name]>;

export interface QueryAnswers {
  access: object;
  /** While the status is loading, ask again at once. */
  state: State;
  /** By label. */
  history: Readonly<Record<string, readonly Sample[]>>;
  failures: readonly { readonly app: string; readonly groups: Reading<readonly Group[]> }[];
  "failures/items": { readonly items: readonly Failure[]; readonly next?: string | undefined };
  "failures/item": FailureDetail;
  waiting: Reading<Readonly<Record<"waiting" | "delayed" | "parked", Peeked>>>;
  find: Found;
  keys: Reading<readonly KeyRow[]>;
  "keys/limits": Report;
  /** What a drop would delete. */
  "keys/count": { readonly count: number; readonly seen: string };
  /** The newest first. */
  feed: readonly FeedLine[];
}

/** A command that is not listed here answers with a `Report`. */
interface OtherAnswers {
  "failures/group": Operation;
  "failures/item": Operation;
  "keys/drop": Operation;
  "operations/stop": object;
  send: Report & { readonly id?: string | undefined };
  outage: object;
}

export type CommandAnswer<Name extends CommandName> = Name extends keyof OtherAnswers ? OtherAnswers[Name] : Report;
