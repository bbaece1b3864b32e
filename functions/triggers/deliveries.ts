import { findProperty } from "../contract/filter/evaluate";
import {
  type EventPosition,
  HEADERS,
  type Headers,
  itemKey,
  type MessagePosition,
  type PropertyValue,
} from "../contract/poison";
import { isReserved, RESERVED } from "../contract/routing";
import type { Delivery } from "../runtime/item";
import { type Metadata, utc } from "./wire";

type Bag = Record<string, PropertyValue>;

export function messageOf(body: unknown, metadata: Metadata, tier: string): Delivery<MessagePosition> {
  const sent = (metadata("ApplicationProperties") ?? {}) as Bag;
  // Any producer can set these, so they are believed only if they could be ours.
  const firstSequenceNumber = String(findProperty(sent, RESERVED.sequenceNumber));
  const firstEnqueuedAt = new Date(String(findProperty(sent, RESERVED.enqueuedAt)));
  const resent = /^\d{1,19}$/.test(firstSequenceNumber) && firstEnqueuedAt.getTime() > 0;
  const enqueuedAt = resent ? firstEnqueuedAt : utc(metadata("EnqueuedTimeUtc"));
  const position = {
    kind: "message",
    tier,
    sequenceNumber: resent ? firstSequenceNumber : String(metadata("SequenceNumber")),
  } as const;
  const id = metadata("MessageId");
  return {
    id: typeof id === "string" && id ? id : itemKey(position, enqueuedAt),
    position,
    enqueuedAt,
    bytes: bytesOf(body),
    properties: Object.fromEntries(Object.entries(sent).filter(([name]) => !isReserved(name))),
    headers: headersOf((header) => metadata(header.charAt(0).toUpperCase() + header.slice(1))),
    redriven: findProperty(sent, RESERVED.redriven) === true,
  };
}

/** Positions come from `SystemPropertiesArray`: the host's other arrays leave out events that lack a value. */
export function eventsOf(bodies: unknown, metadata: Metadata, partitionId: string): Delivery<EventPosition>[] {
  const system = metadata("SystemPropertiesArray") as Bag[];
  const properties = metadata("PropertiesArray") as Bag[];
  if (!Array.isArray(bodies) || bodies.length !== system.length)
    throw new Error("The batch's bodies do not match its metadata.");
  return system.map((fields, index) => {
    const enqueuedAt = utc(fields.EnqueuedTimeUtc);
    const position = {
      kind: "event",
      partitionId,
      partitionKey: typeof fields.PartitionKey === "string" ? fields.PartitionKey : null,
      sequenceNumber: Number(fields.SequenceNumber),
      offset: String(fields.Offset),
    } as const;
    return {
      id: itemKey(position, enqueuedAt),
      position,
      enqueuedAt,
      bytes: bytesOf(bodies[index]),
      properties: properties[index] ?? {},
      headers: headersOf((header) => fields[header.replace(/[A-Z]/, "-$&").toLowerCase()]),
      redriven: false,
    };
  });
}

function headersOf(read: (header: string) => unknown): Headers {
  return Object.fromEntries(
    HEADERS.map((header) => [header, read(header)] as const).filter(([, value]) => typeof value === "string" && value),
  );
}

function bytesOf(body: unknown): Buffer {
  if (body === undefined || body === null) return Buffer.alloc(0);
  if (!Buffer.isBuffer(body)) throw new Error("The host did not deliver the body as bytes.");
  return body;
}
