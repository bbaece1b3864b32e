/** A place where work is kept for a person: a poison or parking store, a dead-letter queue, or `unrouted`. */
import type { Taken } from "../../../functions/contract/item-state";
import type { Labels, PoisonRecord } from "../../../functions/runtime/shapes/poison";

export const FAILURE_KINDS = ["poison", "retrying", "stray", "original", "dead-letter", "unrouted"] as const;

export const GROUP_BY = ["error", "subject", "key"] as const;
export type GroupBy = (typeof GROUP_BY)[number];

/** Which failures to list, and how to group them. */
export interface Filter {
  /** @default "error" */
  readonly by?: GroupBy | undefined;
  /** Part of the error, id, key, subject or place, in any letter case. */
  readonly search?: string | undefined;
  readonly subject?: string | undefined;
  readonly key?: string | undefined;
}

export interface FailedItem extends Labels {
  /** What `poison show` takes. */
  readonly ref: string;
  /** The start of its id, if the listing has that. */
  readonly id?: string | undefined;
  readonly app: string;
  readonly kind: (typeof FAILURE_KINDS)[number];
  /** One line with no secret in it. */
  readonly error: string;
  /** When it last failed; for the broker's own, when it was sent. */
  readonly at: Date;
  /** If it is retrying. */
  readonly nextTryAt?: Date | undefined;
  /** A poisoned event that has been redriven. It stays in its store until it is handled. */
  readonly queued?: true | undefined;
  /** A retrying message that will not run. Only `DeadLetterSource.checked` can tell. */
  readonly cancelled?: true | undefined;
}

/** A blob keeps the time at which it was stored. A retrying item's moves with every try, and a dead letter has none. */
export function isDated({ kind }: Pick<FailedItem, "kind">): boolean {
  return kind === "poison" || kind === "stray" || kind === "original";
}

export interface Group extends Pick<FailedItem, "app" | "kind"> {
  /** What a command names to select this group. */
  readonly id: string;
  /** What its entries' errors have in common. */
  error: string;
  /** Its entries' errors are not all the same. */
  varied: boolean;
  /** The first few errors that differ in more than their data. Their counts may add up to less than `count`. */
  wordings: { readonly text: string; count: number }[];
  /** `place`, `subject` and `key` are each set only if all its entries share the value. */
  place?: string | undefined;
  subject?: string | undefined;
  key?: string | undefined;
  count: number;
  /** Those among them that are `queued`. */
  queued: number;
  /** Those that are known to be `cancelled`. */
  cancelled: number;
  oldest: Date;
  newest: Date;
  /** The soonest, if they are retrying. */
  nextTryAt?: Date | undefined;
  /** One entry's `ref`. */
  readonly example: string;
  /** The position of `example`, which is its first entry, for `pageOf`. */
  readonly cursor?: string | undefined;
}

type Detail = Pick<PoisonRecord, "id" | "enqueuedAt" | "body" | "properties" | "headers"> &
  Partial<PoisonRecord> & { readonly retry?: { readonly failingSince: string; readonly dueAt: string } };

export type Item = Omit<FailedItem & Detail, "error"> & {
  /** Whole if a handler threw it, and otherwise the broker's word. */
  readonly error: NonNullable<Detail["error"]> | string;
  readonly editable: boolean;
  /** If its body was edited, the `ref` of what it was before. */
  readonly original?: string;
};

export interface Action {
  readonly verb: "redrive" | "drop";
  /** The tier for messages, in place of their own. */
  readonly to?: string | undefined;
  readonly wanted: (entry: FailedItem) => boolean;
  /** Awaited before each entry. */
  readonly pace: () => Promise<void>;
  /** Several tiers can each hold a copy of one message. This calls `send` only for the first with that `identity`. */
  readonly sendOnce: (identity: string, send: () => Promise<void>) => Promise<void>;
  readonly taken: (ref: string, outcome: Taken) => void;
  /** The entry stays where it is, if `error` says so. Any other error is thrown again. */
  readonly kept: (error: unknown, ref?: string) => void;
  /** Ends it early, between entries. */
  readonly signal?: AbortSignal | undefined;
}

export interface DeadLetterSource {
  readonly kind: FailedItem["kind"];
  /** Every `ref` in it starts with this. */
  readonly prefix: string;
  /** From the entry that had this `position`, or the next. */
  entries(from?: string): AsyncIterable<{ readonly entry: FailedItem; readonly position: string }>;
  readonly open: (entry: FailedItem) => Promise<Detail | undefined>;
  /** The entry with what its listing cannot say, which takes a few reads. */
  readonly checked?: ((entry: FailedItem) => Promise<FailedItem>) | undefined;
  /** Claims each entry first. Removes it only once its copy is accepted, so an interruption can repeat one but not lose it. */
  act(action: Action): Promise<void>;
}
