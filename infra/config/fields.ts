/** Kinds of value in a stack file. Each reads every spelling that has one meaning, and otherwise says what would be right. */
import { closest, distance } from "fastest-levenshtein";
import ms from "ms";
import { z } from "zod";
import type { Deferred, Text } from "./options";

/** Thrown by a reader whose advice depends on the value. */
export class Advice extends Error {}

export type Reporter = Pick<z.RefinementCtx, "addIssue">;

export function report(reporter: Reporter, path: PropertyKey[], message: string): void {
  reporter.addIssue({ code: "custom", path, message });
}

/** `read` returns undefined for a wrong value. A secret's value is never printed. */
export function field<Value>(
  advice: string,
  read: (value: unknown) => Value | undefined,
  secret = false,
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
      if (result === undefined) report(context, [], `is ${secret ? "not valid" : show(value)}. ${message}`);
      return result as Value;
    });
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

export function isDeferred(value: unknown): value is Deferred {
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
  return field<Text>(advice, (value) => (isDeferred(value) ? value : pattern.exec(textOf(value) ?? "")?.input), secret);
}

export function integer(least: number, most: number, note = ""): z.ZodType<number> {
  return field(`Use a whole number from ${least} to ${most}.${note && ` ${note}`}`, (value) => {
    const number = /^\d+(\.0)?$/.test(textOf(value) ?? "") ? Number(value) : NaN;
    return number >= least && number <= most ? number : undefined;
  });
}

export function choice<const Value extends string | number>(...values: Value[]): z.ZodType<Value> {
  return field(`Use one of ${values.join(", ")}.`, (value) =>
    values.find((each) => String(each).toLowerCase() === textOf(value)?.toLowerCase()),
  );
}

const FLAGS = new Map(Object.entries({ true: true, yes: true, on: true, false: false, no: false, off: false }));

export const flag = field("Use true or false.", (value) => FLAGS.get(textOf(value)?.toLowerCase() ?? ""));

export function readDuration(value: unknown, least: ms.StringValue, most: ms.StringValue): number | undefined {
  const text = textOf(value) ?? "";
  // Without this, ms() would read "30" as 30 milliseconds.
  const length = /[a-z]$/i.test(text) ? ms(text as ms.StringValue) : NaN;
  return length >= ms(least) && length <= ms(most) ? Math.round(length) : undefined;
}

/** In milliseconds. */
export function duration(least: ms.StringValue, most: ms.StringValue): z.ZodType<number> {
  return field(`Use a duration with its unit, from ${least} to ${most}.`, (value) => readDuration(value, least, most));
}

export function nearest(word: string, known: readonly string[]): string {
  const lower = known.map((each) => each.toLowerCase());
  const best = closest(word.toLowerCase(), lower);
  const hint = `The nearest is ${known[lower.indexOf(best)] ?? best}`;
  return distance(word.toLowerCase(), best) <= 3 ? `${hint}.` : `${hint}; the choices are ${known.join(", ")}.`;
}

/** A map with fixed keys, in any letter case. `shorthand` is the key that a bare value stands for. */
export function section<Shape extends z.ZodRawShape>(
  shape: Shape,
  shorthand?: keyof Shape & string,
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const keys = Object.keys(shape);
  const object = z.object(shape);
  return z.unknown().transform((value, context) => {
    const given = shorthand && textOf(value) ? { [shorthand]: value } : value === "" ? {} : (value ?? {});
    if (!isMap(given)) {
      report(context, [], `is ${show(value)}. Use a map with the keys ${keys.join(", ")}.`);
      return undefined as never;
    }
    const known: Record<string, unknown> = {};
    for (const [typed, content] of Object.entries(given)) {
      const key = keys.find((each) => each.toLowerCase() === typed.toLowerCase());
      if (!key) report(context, [typed], `is not a known key. ${nearest(typed, keys)}`);
      else if (key in known) report(context, [typed], `repeats ${key}. Keep one.`);
      else known[key] = content;
    }
    return parseInto(context, object, known);
  });
}

/** A list; one value alone is a list of one. */
export function list<Value>(element: z.ZodType<Value>, most: number, note = ""): z.ZodType<Value[]> {
  return z.unknown().transform((value, context) => {
    const given = value === "" ? [] : [value ?? []].flat();
    if (given.length <= most) return parseInto(context, z.array(element), given);
    report(context, [], `has ${given.length} entries. Use at most ${most}.${note && ` ${note}`}`);
    return undefined as never;
  });
}

/** A map whose keys the user chooses. `objection` says what is wrong with a key, if anything is. */
export function dictionary<Value>(
  element: z.ZodType<Value>,
  objection: (key: string) => string | undefined,
): z.ZodType<Record<string, Value>> {
  return z.unknown().transform((value, context) => {
    const given = value === "" ? {} : (value ?? {});
    if (!isMap(given)) {
      report(context, [], "is not a map. Use names, each with its value.");
      return undefined as never;
    }
    const seen = new Set<string>();
    for (const key of Object.keys(given)) {
      const problem = seen.has(key.toLowerCase()) ? "is given twice: Azure ignores the case of names." : objection(key);
      if (problem) report(context, [key], problem);
      seen.add(key.toLowerCase());
    }
    return parseInto(context, z.record(z.string(), element), given);
  });
}

/** Keeps what was readable beside the mistakes, so that the checks across keys can add theirs in the same run. */
export function parseInto<Value>(reporter: Reporter, schema: z.ZodType<Value>, input: unknown): Value {
  let partial: unknown;
  const result = schema.superRefine((value) => void (partial = value), { when: () => true }).safeParse(input);
  for (const { path, message } of result.error?.issues ?? []) report(reporter, path, message);
  return partial as Value;
}
