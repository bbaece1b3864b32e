import { type EventPosition, itemKey, type MessagePosition, type PropertyValue } from "../contract/poison";
import type { Delivery } from "../runtime/item";
import { headersOf, messageDelivery } from "../runtime/message";
import { type Metadata, utc } from "./wire";

type Bag = Record<string, PropertyValue>;

export function messageOf(body: unknown, metadata: Metadata, tier: string): Delivery<MessagePosition> {
  const message = {
    messageId: metadata("MessageId"),
    sequenceNumber: String(metadata("SequenceNumber")),
    arrivedAt: utc(metadata("EnqueuedTimeUtc")),
    bytes: bytesOf(body),
    properties: (metadata("ApplicationProperties") ?? {}) as Bag,
    headers: headersOf((header) => metadata(header.charAt(0).toUpperCase() + header.slice(1))),
  };
  return messageDelivery(message, tier);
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

function bytesOf(body: unknown): Buffer {
  if (body === undefined || body === null) return Buffer.alloc(0);
  if (!Buffer.isBuffer(body)) throw new Error("The host did not deliver the body as bytes.");
  return body;
}
