import type { WireMetadata } from "@azure/functions-core";
import { isInteger, parse } from "lossless-json";

/** One of a trigger's metadata values, by the host's name for it. */
export type Metadata = (name: string) => unknown;

export function metadataOf(wire: WireMetadata): Metadata {
  return (name) => {
    const data = wire[name];
    // The exact parser is ten times slower, and only a long number needs it.
    if (typeof data?.json === "string")
      return /\d{16}/.test(data.json) ? parse(data.json, null, exactNumber) : (JSON.parse(data.json) as unknown);
    return data?.string ?? data?.int?.toString();
  };
}

// An integer past 2^53 keeps its digits, as text.
function exactNumber(text: string): number | string {
  return isInteger(text) && !Number.isSafeInteger(Number(text)) ? text : Number(text);
}

/** The host writes some UTC times with no zone, which JavaScript would read as local. */
export function utc(time: unknown): Date {
  const text = String(time);
  return new Date(/(Z|[+-]\d\d:\d\d)$/.test(text) ? text : `${text}Z`);
}
