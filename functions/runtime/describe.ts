import type { PoisonRecord } from "../contract/poison";
import type { Signal } from "../contract/signals";
import { redact } from "./redact";

const LONGEST_MESSAGE = 4_000;
const LONGEST_LINE = 200;

/** Handlers can throw anything. Only text is taken from it: an error object may hold a request with its secrets. */
export function describeError(thrown: unknown): PoisonRecord["error"] {
  const { stack } = fieldsOf(thrown);
  return {
    name: nameOf(thrown),
    message: messagesOf(thrown).slice(0, LONGEST_MESSAGE),
    ...(typeof stack === "string" && { stack: stack.slice(0, LONGEST_MESSAGE) }),
  };
}

/** One short line, for logs and notices. */
export function summarise(thrown: unknown, secrets: readonly string[] = []): string {
  return redact(`${nameOf(thrown)}: ${messagesOf(thrown)}`, secrets)
    .replace(/[\s\p{Cc}]+/gu, " ")
    .slice(0, LONGEST_LINE)
    .toWellFormed();
}

export function unreachable(what: string, error: unknown): Signal {
  return { signal: "unreachable", what, error: summarise(error) };
}

export function fieldsOf(value: unknown): Readonly<Record<string, unknown>> {
  return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : {};
}

function nameOf(thrown: unknown): string {
  const { name } = fieldsOf(thrown);
  return typeof name === "string" ? name : "Error";
}

function messagesOf(thrown: unknown): string {
  const messages: string[] = [];
  for (let link = thrown, depth = 0; depth < 5; depth++) {
    const message = messageOf(link);
    if (message && !messages.some((earlier) => earlier.includes(message))) messages.push(message);
    link = fieldsOf(link).cause;
  }
  return messages.join(": ") || "no message";
}

function messageOf(link: unknown): string | undefined {
  const { message, code } = fieldsOf(link);
  const text = [link, message, code].find((each) => ["string", "number"].includes(typeof each) && each !== "");
  return (text as string | number | undefined)?.toString();
}
