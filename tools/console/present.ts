/** The operations' results, in the shapes that the page takes. */
import { isUtf8 } from "node:buffer";
import { IS_PENDING } from "../../functions/contract/item-state";
import type { Result } from "../../functions/contract/outcome";
import { errorTexts } from "../../functions/runtime/errors/describe";
import type { Position } from "../../functions/runtime/shapes/poison";
import type { Finding } from "../operate/find/finding";
import type { Peek } from "../operate/peek";
import type { Item } from "../operate/poison/source";
import type { Need } from "../operate/status-types";
import type { Body, FailureDetail, Found, Peeked } from "./api";

/** What becomes a `Value` as JSON, where a date turns into text. */
export type Sendable<Value> = string extends Value
  ? Value | Date
  : Value extends object
    ? { readonly [Key in keyof Value]: Sendable<Value[Key]> }
    : Value;

const PREVIEW_BYTES = 4_000;

function bodyOf(bytes: Buffer, max = Infinity): Body {
  const encoding = isUtf8(bytes) ? "utf8" : "hex";
  const shown = Math.min(bytes.length, encoding === "hex" ? PREVIEW_BYTES : max);
  return { bytes: bytes.length, encoding, text: bytes.toString(encoding, 0, shown), cut: shown < bytes.length };
}

export function detailOf({ error, body, position, ...item }: Item): Sendable<FailureDetail> {
  return {
    ...item,
    subject: item.subject ?? item.headers.subject,
    ...(typeof error === "string"
      ? { error }
      : { error: `${error.name}: ${error.message}`, stack: errorTexts(error).join("\n") }),
    body: bodyOf(Buffer.from(body, "base64")),
    base64: body,
    properties: { ...item.systemProperties, ...item.properties },
    position: position && positionText(position),
  };
}

function positionText(position: Position): string {
  if (position.kind === "message") return `Message ${position.sequenceNumber} of tier ${position.tier}`;
  const key = position.partitionKey === null ? "" : `, with the key ${position.partitionKey}`;
  return `Event ${position.sequenceNumber} of partition ${position.partitionId}${key}`;
}

export function peekedOf({ messages, cursor }: Peek): Sendable<Peeked> {
  return {
    messages: messages.map(({ id, state, enqueuedAt, dueAt, key, body, headers, properties }) => ({
      ...{ id, enqueuedAt, dueAt, key, subject: headers.subject, cancelled: state === "cancelled" },
      body: bodyOf(Buffer.from(body, "base64"), PREVIEW_BYTES),
      properties: { ...headers, ...properties },
    })),
    next: cursor,
  };
}

export function foundOf({ sightings, ...finding }: Finding, canCancel: (app: string) => boolean): Sendable<Found> {
  const pending = sightings.filter((each) => each.state !== "unknown" && IS_PENDING[each.state]);
  return {
    ...finding,
    cancellable: pending.some(({ app }) => canCancel(app)),
    sightings: sightings.map(({ result, progress, ...rest }) => ({
      ...rest,
      result: resultOf(result),
      progress: progress === undefined ? undefined : bodyOf(Buffer.from(progress)),
    })),
  };
}

function resultOf(result: Result | undefined): Body | undefined {
  if (result?.kind === "json") return bodyOf(Buffer.from(result.json));
  return result?.kind === "bytes" ? bodyOf(Buffer.from(result.base64, "base64")) : undefined;
}

/**
 * Leaves out an app's held partitions if there are several and its breaker is open. That is an outage, and a button to
 * skip each would invite poisoning good events.
 */
export function needsToShow(needs: readonly Need[]): Need[] {
  const heldIn = (app: string | undefined): Need[] =>
    needs.filter((need) => need.app === app && need.remedies.some(({ action }) => action === "skip"));
  const covered = needs.flatMap(({ kind, app }) => (kind === "breaker" && heldIn(app).length > 1 ? heldIn(app) : []));
  return needs.filter((need) => !covered.includes(need));
}
