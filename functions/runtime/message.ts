import { findProperty } from "../contract/filter/evaluate";
import { HEADERS, type Headers, itemKey, type MessagePosition, type PropertyValue } from "../contract/poison";
import { isReserved, RESERVED } from "../contract/routing";
import type { Delivery } from "./item";

/** A topic's message as the broker has it, whether it came by the trigger or by the SDK. */
export interface BrokerMessage {
  readonly messageId: unknown;
  readonly sequenceNumber: string;
  readonly arrivedAt: Date;
  readonly bytes: Buffer;
  readonly properties: Readonly<Record<string, PropertyValue>>;
  readonly headers: Headers;
}

export function messageDelivery(
  { messageId, sequenceNumber, arrivedAt, bytes, properties, headers }: BrokerMessage,
  tier: string,
): Delivery<MessagePosition> {
  // Any producer can set these, so they are believed only if they could be ours.
  const firstSequenceNumber = String(findProperty(properties, RESERVED.sequenceNumber));
  const firstEnqueuedAt = new Date(String(findProperty(properties, RESERVED.enqueuedAt)));
  const resent = /^\d{1,19}$/.test(firstSequenceNumber) && firstEnqueuedAt.getTime() > 0;
  const enqueuedAt = resent ? firstEnqueuedAt : arrivedAt;
  const position = { kind: "message", tier, sequenceNumber: resent ? firstSequenceNumber : sequenceNumber } as const;
  return {
    id: typeof messageId === "string" && messageId ? messageId : itemKey(position, enqueuedAt),
    position,
    enqueuedAt,
    arrivedAt,
    bytes,
    headers,
    properties: Object.fromEntries(Object.entries(properties).filter(([name]) => !isReserved(name))),
    redriven: findProperty(properties, RESERVED.redriven) === true,
  };
}

/** The properties that send a message to one tier again, as the same item. */
export function resentProperties(
  { properties, position, enqueuedAt, redriven }: Delivery<MessagePosition>,
  tier: string,
): Record<string, PropertyValue> {
  return {
    ...properties,
    [RESERVED.tier]: tier,
    [RESERVED.enqueuedAt]: enqueuedAt.toISOString(),
    [RESERVED.sequenceNumber]: position.sequenceNumber,
    ...(redriven && { [RESERVED.redriven]: true }),
  };
}

export function headersOf(read: (header: (typeof HEADERS)[number]) => unknown): Headers {
  return Object.fromEntries(
    HEADERS.map((header) => [header, read(header)] as const).filter(([, value]) => typeof value === "string" && value),
  );
}
