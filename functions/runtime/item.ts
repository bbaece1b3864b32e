import { findProperty } from "../contract/filter/evaluate";
import type { Item, Message, StreamEvent } from "../contract/handler";
import { type Headers, itemKey, type PoisonRecord, type Position, type PropertyValue } from "../contract/poison";
import type { ProbeReceipt } from "../contract/probe";
import { RESERVED } from "../contract/routing";
import { PermanentError } from "./errors";

/** An item as the runtime holds it. Handlers get a view of it, so that they cannot change what is set aside. */
export interface Delivery<At extends Position = Position> {
  readonly id: string;
  readonly position: At;
  readonly enqueuedAt: Date;
  /** When it reached its present tier, if that is known. */
  readonly arrivedAt?: Date;
  readonly bytes: Buffer;
  readonly properties: Readonly<Record<string, PropertyValue>>;
  readonly headers: Headers;
  readonly redriven: boolean;
  /** It belongs to another tier, which has its own copy. */
  readonly stray?: boolean;
  /** Its name, if it comes from `switchyard verify`. */
  readonly probe?: string;
}

export function probeIn(properties: Delivery["properties"]): string | undefined {
  // It becomes part of a row's key.
  const name = properties[RESERVED.probe];
  return typeof name === "string" && /^[\w-]{1,100}$/.test(name) ? name : undefined;
}

export function keyOf({ position, enqueuedAt }: Delivery): string {
  return itemKey(position, enqueuedAt);
}

/** Its tier or its partition. */
export function placeOf({ position }: Delivery): string {
  return position.kind === "message" ? position.tier : position.partitionId;
}

export function receiptOf({ id, position, enqueuedAt, bytes, properties }: Delivery, probe: string): ProbeReceipt {
  return { probe, id, position, enqueuedAt: enqueuedAt.toISOString(), body: bytes.toString("base64"), properties };
}

export function recordOf(
  { id, position, enqueuedAt, bytes, properties, headers }: Delivery,
  { app, reason, error, attempts }: Pick<PoisonRecord, "app" | "reason" | "error" | "attempts">,
  now: number,
): PoisonRecord {
  const [body, setAsideAt] = [bytes.toString("base64"), new Date(now).toISOString()];
  return {
    version: 1,
    app,
    id,
    position,
    enqueuedAt: enqueuedAt.toISOString(),
    body,
    properties,
    headers,
    reason,
    error,
    attempts,
    setAsideAt,
  };
}

export function deliveryOf(record: PoisonRecord): Delivery {
  const { id, position, properties, headers } = record;
  const [enqueuedAt, bytes] = [new Date(record.enqueuedAt), Buffer.from(record.body, "base64")];
  return { id, position, enqueuedAt, bytes, properties, headers, redriven: true };
}

export function viewOf(delivery: Delivery): Message | StreamEvent {
  const { id, position, properties, redriven } = delivery;
  const item: Item = {
    id,
    redriven,
    bytes: Buffer.from(delivery.bytes),
    enqueuedAt: new Date(delivery.enqueuedAt),
    text: () => decode(delivery.bytes),
    json: () => parse(decode(delivery.bytes)),
    properties: {
      get: (name) => findProperty(properties, name),
      [Symbol.iterator]: () => Object.entries(properties).values(),
    },
  };
  // Not by spreading, which costs more than all the rest.
  if (position.kind === "message") return Object.assign(item, { tier: position.tier });
  const { partitionId, partitionKey, sequenceNumber } = position;
  return Object.assign(item, { partitionId, partitionKey: partitionKey ?? undefined, sequenceNumber });
}

const utf8 = new TextDecoder("utf-8", { fatal: true });

function decode(bytes: Buffer): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw new PermanentError("the body is not UTF-8 text");
  }
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // Not the parser's own message: it quotes the body, and errors reach logs and mail.
    throw new PermanentError(text === "" ? "the body is empty" : "the body is not valid JSON");
  }
}
