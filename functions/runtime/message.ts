import { evaluateFilter, findProperty } from "../contract/filter/evaluate";
import { HEADERS, type Headers, itemKey, type MessagePosition, type PropertyValue } from "../contract/poison";
import { isReserved, RESERVED } from "../contract/routing";
import type { Birth } from "../contract/settings";
import { type Delivery, probeIn } from "./item";

/** A topic's message as the broker has it, whether it came by the trigger or by the SDK. */
export interface BrokerMessage {
  readonly messageId: unknown;
  readonly sequenceNumber: string;
  readonly arrivedAt: Date;
  readonly bytes: Buffer;
  readonly properties: Readonly<Record<string, PropertyValue>>;
  readonly headers: Headers;
  /** Only filters read these. */
  readonly sessionId?: unknown;
  readonly replyToSessionId?: unknown;
}

export interface TierIdentity {
  readonly tier: string;
  readonly birth?: Birth;
}

export function messageDelivery(message: BrokerMessage, { tier, birth }: TierIdentity): Delivery<MessagePosition> {
  const { messageId, sequenceNumber, arrivedAt, bytes, properties, headers } = message;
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
    probe: probeIn(properties),
    stray: findProperty(properties, RESERVED.stray) === true || (birth !== undefined && slippedIn(message, birth)),
  };
}

// By the first rule, not today's: a backlog from before a change of filter is still this tier's work.
function slippedIn(message: BrokerMessage, { until, filter }: Birth): boolean {
  if (message.arrivedAt.getTime() > Date.parse(until)) return false;
  const { messageId, sessionId, replyToSessionId, headers, properties } = message;
  const sys = { ...headers, label: headers.subject, messageId, sessionId, replyToSessionId };
  return evaluateFilter(filter, { user: properties, sys }) !== "true";
}

/** The properties that send a message again as the same item: to one tier, or with none through the filters. */
export function resentProperties(
  { properties, position, enqueuedAt, redriven, stray, probe }: Delivery<MessagePosition>,
  tier: string | undefined,
): Record<string, PropertyValue> {
  return {
    ...properties,
    ...(tier && { [RESERVED.tier]: tier }),
    [RESERVED.enqueuedAt]: enqueuedAt.toISOString(),
    [RESERVED.sequenceNumber]: position.sequenceNumber,
    ...(redriven && { [RESERVED.redriven]: true }),
    ...(stray && { [RESERVED.stray]: true }),
    ...(probe && { [RESERVED.probe]: probe }),
  };
}

export function headersOf(read: (header: (typeof HEADERS)[number]) => unknown): Headers {
  const headers: Record<string, string> = {};
  for (const header of HEADERS) {
    const value = read(header);
    if (typeof value === "string" && value) headers[header] = value;
  }
  return headers;
}
