import { randomBytes } from "node:crypto";
import { findProperty } from "../contract/filter/evaluate";
import { TRACE_PROPERTY } from "../contract/routing";
import type { Delivery } from "./item";

const TRACEPARENT = /^00-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}$/;

/** The W3C trace that the producer was in. The host's own is of no use for a batch, or for a pool's ticket. */
export function traceOf({ properties }: Delivery): { id: string; parent: string } | undefined {
  const parent = findProperty(properties, TRACE_PROPERTY) ?? findProperty(properties, "traceparent");
  const match = typeof parent === "string" ? TRACEPARENT.exec(parent) : null;
  return match?.[1] ? { id: match[1], parent: match[0] } : undefined;
}

export function newTraceparent(): string {
  const hex = randomBytes(24).toString("hex");
  return `00-${hex.slice(0, 32)}-${hex.slice(32)}-01`;
}
