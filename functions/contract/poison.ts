/** The poison store's format: one JSON blob per item. A change needs a new version and a migration. */

export type PropertyValue = string | number | boolean | null;

export interface MessagePosition {
  readonly kind: "message";
  readonly tier: string;
  /** Text, because it is an Int64 whose top bits Service Bus may use. */
  readonly sequenceNumber: string;
}

export interface EventPosition {
  readonly kind: "event";
  readonly partitionId: string;
  readonly partitionKey: string | null;
  readonly sequenceNumber: number;
  readonly offset: string;
}

/** Where an item first stood. It does not change when the item is redriven. */
export type Position = MessagePosition | EventPosition;

/** The broker's own fields that a producer can set. */
export const HEADERS = ["contentType", "correlationId", "subject", "to", "replyTo"] as const;
export type Headers = Readonly<Partial<Record<(typeof HEADERS)[number], string>>>;

/** A stray is a copy of another tier's message, which a new subscription took before it had its rule. */
export type PoisonReason = "permanent" | "attempts" | "stubborn" | "crash" | "skipped" | "stray";

export interface PoisonRecord {
  readonly version: 1;
  readonly app: string;
  readonly id: string;
  readonly position: Position;
  readonly enqueuedAt: string;
  /** The exact bytes, in base64. */
  readonly body: string;
  readonly properties: Readonly<Record<string, PropertyValue>>;
  readonly headers: Headers;
  readonly reason: PoisonReason;
  readonly error: { readonly name: string; readonly message: string; readonly stack?: string };
  readonly attempts: number;
  readonly setAsideAt: string;
}

/** Names an item by its place, since producers may reuse ids. Names sort by time. */
export function itemKey(position: Position, enqueuedAt: Date): string {
  const partition = position.kind === "event" ? `${position.partitionId}-` : "";
  return `${enqueuedAt.getTime()}-${partition}${position.sequenceNumber}`;
}

export function recordName({ position, enqueuedAt, reason }: PoisonRecord): string {
  return `${reason === "stray" ? "strays/" : ""}${itemKey(position, new Date(enqueuedAt))}.json`;
}
