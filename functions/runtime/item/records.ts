/** An item as it is stored, poisoned or parked, and as it comes back. */
import type { PoisonRecord, PropertyValue, StoredItem } from "../shapes/poison";
import { type Delivery, isValue } from "./delivery";
import { attemptsIn, historyIn, historyProperties, type Properties } from "./history";

/** What a parked item waits for. */
export type Wait =
  /** A time. One that has failed may go early, but not before `notBefore`. */
  | { readonly kind: "due"; readonly at: number; readonly notBefore: number }
  /** The ids in its `after`. The watcher reads them all at that time, if no ending has brought a look before. */
  | { readonly kind: "awaiting"; readonly at: number }
  /** Its turn in its key's line. */
  | { readonly kind: "ready" };

export interface ParkedRecord extends StoredItem {
  readonly wait: Wait;
  /** See `historyIn`. */
  readonly history: Properties;
  /** Its error was recognised as the downstream's. */
  readonly isOutage?: boolean | undefined;
  /** A person must be told of it, once it has failed or been put off for `stalledFor`. */
  readonly isStall?: boolean | undefined;
}

export type ItemRecord = PoisonRecord | ParkedRecord;

/** Who stores an item, and why. */
export type Circumstances = Pick<StoredItem, "app" | "error" | "summary">;

export function isParked(record: ItemRecord): record is ParkedRecord {
  return "wait" in record;
}

export function dueAt(at: number): Wait {
  return { kind: "due", at, notBefore: at };
}

export function attemptsOf(record: ItemRecord): number {
  return isParked(record) ? attemptsIn(historyIn(record.history)) : record.attempts;
}

/** Like `parkedRecordOf`, it rejects if the broker has to be asked for the message's envelope, and cannot be reached. */
export async function poisonRecordOf(
  delivery: Delivery,
  details: Circumstances & Pick<PoisonRecord, "reason" | "attempts">,
  now: number,
): Promise<PoisonRecord> {
  const { rerun, edit } = delivery;
  return { version: 2, ...(await contentOf(delivery, now)), ...details, rerun, edit };
}

export async function parkedRecordOf(
  delivery: Delivery,
  details: Circumstances & Pick<ParkedRecord, "wait" | "isOutage" | "isStall">,
  now: number,
): Promise<ParkedRecord> {
  return { ...(await contentOf(delivery, now)), ...details, history: historyProperties(delivery) };
}

/** A parked record as the poison store would have it, if its attempts were over. */
export function asPoisoned(record: ItemRecord): PoisonRecord {
  if (!isParked(record)) return record;
  const { wait, history, isOutage, isStall, ...item } = record;
  const { rerun, edit } = historyIn(history);
  return { version: 2, ...item, reason: "attempts", attempts: attemptsOf(record), rerun, edit };
}

/** Poisoned for its time to live. The error that it was waiting with stays as the cause. */
export function asExpired(record: ItemRecord): PoisonRecord {
  const { causes = [], ...last } = record.error;
  const name = "TTLExpiredException";
  const message = "Its time to live ran out while it waited.";
  const error = { name, message, causes: [last, ...causes] };
  return { ...asPoisoned(record), reason: "permanent", error, summary: `${name}: ${message}` };
}

/** With another body, whose original is kept under `edit`. */
export function asEdited<Kind extends ItemRecord>(record: Kind, body: string, edit: string): Kind {
  if (!isParked(record)) return { ...record, body, edit };
  return { ...record, body, history: historyProperties({ ...historyIn(record.history), edit }) };
}

export function deliveryOf(record: ItemRecord): Delivery {
  const { id, position, copy, firstTier, sendId, sentAt, replace, after, key } = record;
  const { expiresAt, properties, headers, systemProperties, envelope } = record;
  const history = isParked(record)
    ? historyIn(record.history)
    : { redriven: true, rerun: record.reason === "unfinished" || record.rerun, edit: record.edit };
  return {
    ...{ id, position, copy, firstTier, sendId, sentAt, replace, after, key, properties, headers, systemProperties },
    ...history,
    kind: "work",
    enqueuedAt: new Date(record.enqueuedAt),
    expiresAt: expiresAt === undefined ? undefined : new Date(expiresAt),
    bytes: Buffer.from(record.body, "base64"),
    envelope: envelope === undefined ? undefined : () => Promise.resolve(Buffer.from(envelope, "base64")),
  };
}

async function contentOf(delivery: Delivery, now: number): Promise<Omit<StoredItem, keyof Circumstances>> {
  const { id, position, copy, firstTier, sendId, sentAt, replace, after, key, properties, headers } = delivery;
  const { enqueuedAt, expiresAt, bytes, systemProperties, envelope } = delivery;
  const isKept = (entry: [string, unknown]): entry is [string, PropertyValue] => isValue(entry[1]);
  return {
    ...{ id, position, copy, firstTier, sendId, sentAt, replace, after, key, properties, headers },
    enqueuedAt: enqueuedAt.toISOString(),
    expiresAt: expiresAt?.toISOString(),
    body: bytes.toString("base64"),
    systemProperties: systemProperties && Object.fromEntries(Object.entries(systemProperties).filter(isKept)),
    envelope: (await envelope?.())?.toString("base64"),
    setAsideAt: new Date(now).toISOString(),
  };
}
