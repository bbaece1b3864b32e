/** Kinds of value in a stack file. Each reads every spelling that has one meaning, and otherwise says what would be right. */
import { closest, distance } from "fastest-levenshtein";
import ms from "ms";
import { z } from "zod";
import { DURATION_PATTERN, millisecondsIn } from "../../functions/contract/duration";
import type { DeferredText, Text } from "./options";

/** What a key's schema says besides its rules. `npm run schema` makes the option types, the JSON Schema and the manual's tables from it. */
export interface KeyMetadata extends z.core.JSONSchema.BaseSchema {
  /** In Markdown, with links from the docs folder. */
  description?: string;
  /** Names the interface that a map becomes. */
  title?: string;
  /** Its type in a program, where that is not the JSON type. */
  tsType?: string;
  /** A program must give it, although a stack file need not. */
  tsRequired?: boolean;
  /** The key that a bare value stands for. */
  shorthand?: string;
  /** A default that is filled in after reading, since the checks must know whether the key was given. */
  lateDefault?: string | number;
  /** What happens without the key, where no value says it. */
  defaultText?: string;
}

/** A value that may be a secret, which is a map in a stack file and an output in a program. */
export const DEFERRABLE: KeyMetadata = { type: ["string", "object"], tsType: "Text" };

const TEXT: KeyMetadata = { type: ["string", "number"], tsType: "string" };

/** Thrown by a reader whose advice depends on the value. */
export class Advice extends Error {}

/** What the checks across keys see: any value may be missing, because it was an error that is already reported. */
export type Unchecked<Value> = { readonly [Key in keyof Value]?: Value[Key] | undefined };
export type UncheckedList<Value> = readonly (Unchecked<Value> | undefined)[] | undefined;

/** Notes an error. `path` starts from the part of the config that is being checked. */
export type Report = (path: readonly PropertyKey[], message: string) => void;

export function reportTo(context: z.RefinementCtx): Report {
  return (path, message) => context.addIssue({ code: "custom", path: [...path], message });
}

/** Reports that the value which is being read is wrong, and returns what stands in its place. */
export function refuse(context: z.RefinementCtx, message: string): undefined {
  context.addIssue({ code: "custom", path: [], message });
}

/** For checking the part that is under these keys. */
export function under(report: Report, ...keys: PropertyKey[]): Report {
  return (path, message) => report([...keys, ...path], message);
}

/** Reports each entry of a list that has the name of an earlier one. */
export function checkNames(all: UncheckedList<{ name: string }>, report: Report): void {
  const names = all?.map((each) => each?.name) ?? [];
  names.forEach((name, index) => {
    if (name && names.indexOf(name) < index)
      report([index, "name"], `is "${name}" a second time. Give each its own name.`);
  });
}

/** `read` returns undefined for a wrong value. A secret's value is never printed. */
export function field<Value>(
  advice: string,
  read: (value: unknown) => Value | undefined,
  { secret = false, metadata = TEXT }: { secret?: boolean; metadata?: KeyMetadata } = {},
): z.ZodType<Value> {
  return z
    .unknown()
    .optional()
    .transform((value, context) => {
      let result: Value | undefined;
      let message = advice;
      try {
        result = read(value);
      } catch (error) {
        if (!(error instanceof Advice)) throw error;
        message = error.message;
      }
      if (result === undefined) refuse(context, `is ${secret ? "not valid" : show(value)}. ${message}`);
      return (result instanceof Promise ? new Boxed(result) : result) as Value;
    })
    .overwrite((value) => (value instanceof Boxed ? (value.promise as typeof value) : value))
    .meta({ ...metadata });
}

/** Zod would wait for a promise that a transform returns. */
class Boxed {
  constructor(readonly promise: unknown) {}
}

export function show(value: unknown): string {
  if (value === undefined) return "missing";
  if (value === null || value === "") return "empty";
  if (isDeferred(value)) return "an output, but it decides which resources exist";
  // Not its content: a misplaced block can hold secrets.
  if (typeof value === "object") return Array.isArray(value) ? "a list" : "a map";
  const text = JSON.stringify(value);
  return text.length > 80 ? `${text.slice(0, 77)}...` : text;
}

/** `pulumi config set --path` stores a name like 123 as a number. */
export function textOf(value: unknown): string | undefined {
  return ["string", "number", "boolean"].includes(typeof value) ? String(value).trim() : undefined;
}

/** YAML and JSON read such a number with some of its digits changed. */
export function losesDigits(value: unknown): boolean {
  return typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER);
}

export function isDeferred(value: unknown): value is DeferredText {
  return value instanceof Promise || typeof (value as { apply?: unknown } | null)?.apply === "function";
}

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isDeferred(value);
}

export function matching(pattern: RegExp, advice: string): z.ZodType<string> {
  return field(advice, (value) => pattern.exec(textOf(value) ?? "")?.input);
}

/** Text that another resource may supply, in which case it cannot be checked. */
export function deferrable(pattern: RegExp, advice: string, secret = false): z.ZodType<Text> {
  return field<Text>(advice, (value) => (isDeferred(value) ? value : pattern.exec(textOf(value) ?? "")?.input), {
    secret,
    metadata: DEFERRABLE,
  });
}

export function integer(min: number, max: number, note = ""): z.ZodType<number> {
  return field(
    `Use a whole number from ${min} to ${max}.${note && ` ${note}`}`,
    (value) => {
      const number = /^\d+(\.0)?$/.test(textOf(value) ?? "") ? Number(value) : NaN;
      return number >= min && number <= max ? number : undefined;
    },
    { metadata: { type: ["integer", "string"], tsType: "number", minimum: min, maximum: max, pattern: "^\\d+$" } },
  );
}

export function choice<const Value extends string | number>(...values: Value[]): z.ZodType<Value> {
  return field(
    `Use one of ${values.join(", ")}.`,
    (value) => values.find((each) => String(each).toLowerCase() === textOf(value)?.toLowerCase()),
    { metadata: { enum: values } },
  );
}

const FLAGS = new Map(Object.entries({ true: true, yes: true, on: true, false: false, no: false, off: false }));

export const flag = field("Use true or false.", (value) => FLAGS.get(textOf(value)?.toLowerCase() ?? ""), {
  metadata: { type: "boolean" },
});

export function readDuration(value: unknown, min: ms.StringValue, max: ms.StringValue): number | undefined {
  const length = millisecondsIn(textOf(value) ?? "");
  return length >= ms(min) && length <= ms(max) ? Math.round(length) : undefined;
}

/** In milliseconds. */
export function duration(min: ms.StringValue, max: ms.StringValue): z.ZodType<number> {
  return field(`Use a duration with its unit, from ${min} to ${max}.`, (value) => readDuration(value, min, max), {
    metadata: { type: "string", tsType: "Duration", pattern: DURATION_PATTERN },
  });
}

/** Names the known word that this may be a slip for, or else all of them. */
export function nearest(word: string, known: readonly string[]): string {
  const typed = word.toLowerCase();
  const lower = known.map((each) => each.toLowerCase());
  const best = closest(typed, lower);
  // Any short word is a few edits from any other, so the allowance grows with the length.
  const allowance = Math.min(3, Math.ceil(typed.length / 3));
  return best && distance(typed, best) <= allowance
    ? `The nearest is ${known[lower.indexOf(best)] ?? best}.`
    : `The choices are ${known.join(", ")}.`;
}
