/**
 * Maps and lists in a stack file. A value of the wrong shape is reported and left out, and one with a bad entry keeps its
 * others, so that the checks across keys can add their errors in the same run.
 */
import { z } from "zod";
import { isDeferred, isMap, nearest, refuse, reportTo, show, textOf } from "./fields";

interface SectionOptions<Key> {
  /** The name of its type in a program. */
  readonly title?: string;
  /** The key that a bare value stands for. */
  readonly shorthand?: Key;
  /** The keys of other maps that people put in this one, by where they belong. */
  readonly elsewhere?: Readonly<Record<string, z.ZodRawShape>>;
}

/** A map with fixed keys, in any letter case. */
export function section<Shape extends z.ZodRawShape>(
  shape: Shape,
  { title, shorthand, elsewhere = {} }: SectionOptions<keyof Shape & string> = {},
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const keys = Object.keys(shape);
  const problemWith = (typed: string): string => {
    const key = keyIn(shape, typed);
    if (key) return `repeats ${key}. Keep one.`;
    const home = Object.entries(elsewhere).find(([, other]) => keyIn(other, typed))?.[0];
    return `is not a known key. ${home ? `It goes under ${home}.` : nearest(typed, keys)}`;
  };
  const extraKey = z
    .unknown()
    .refine(() => false, { params: { extraKey: true }, error: ({ path }) => problemWith(String(path?.at(-1))) });
  const required = keys.filter((key) => !z.safeParse(shape[key] as z.ZodType, undefined).success);
  const object = z.object(shape).catchall(extraKey).meta({ title, shorthand, required, additionalProperties: false });

  return z.preprocess((value, context) => {
    const isBare = textOf(value) || isDeferred(value);
    const given = shorthand && isBare ? { [shorthand]: value } : value === "" ? {} : (value ?? {});
    if (isMap(given)) return withKeysOf(shape, given);
    return refuse(context, `is ${show(value)}. Use a map with the keys ${keys.join(", ")}.`);
  }, object);
}

/** Spells each key as the shape does. One that is unknown, or comes a second time, stays under a name that the shape lacks. */
function withKeysOf(shape: z.ZodRawShape, given: Record<string, unknown>): Record<string, unknown> {
  const entries = Object.entries(given).filter(([typed, value]) => value !== undefined || !keyIn(shape, typed));
  const spelt = new Map(entries.filter(([typed]) => keyIn(shape, typed) === typed));
  for (const [typed, value] of entries) {
    const key = keyIn(shape, typed) ?? typed;
    spelt.set(spelt.has(key) ? typed : key, value);
  }
  return Object.fromEntries(spelt);
}

function keyIn(shape: z.ZodRawShape, typed: string): string | undefined {
  return Object.keys(shape).find((key) => key.toLowerCase() === typed.toLowerCase());
}

/** A list; one value alone is a list of one. */
export function list<Value>(element: z.ZodType<Value>, max: number, note = ""): z.ZodType<Value[]> {
  return z.preprocess(
    (value, context) => {
      const given = value === "" ? [] : [value ?? []].flat();
      if (given.length <= max) return given;
      return refuse(context, `has ${given.length} entries. Use at most ${max}.${note && ` ${note}`}`);
    },
    z.array(element).meta({ type: ["array", "string"], maxItems: max }),
  );
}

/** A map whose keys the user chooses. `problemWith` says what is wrong with a key, if anything is. */
export function dictionary<Value>(
  element: z.ZodType<Value>,
  problemWith: (key: string) => string | undefined,
): z.ZodType<Record<string, Value>> {
  const record = z.record(z.string(), element).superRefine(
    (given, context) => {
      const report = reportTo(context);
      const seen = new Set<string>();
      for (const key of Object.keys(given)) {
        const isRepeat = seen.has(key.toLowerCase());
        const problem = isRepeat ? "is given twice: Azure ignores the case of names." : problemWith(key);
        if (problem) report([key], problem);
        seen.add(key.toLowerCase());
      }
    },
    { when: () => true },
  );
  return z.preprocess((value, context) => {
    const given = value === "" ? {} : (value ?? {});
    if (isMap(given)) return given;
    return refuse(context, "is not a map. Use names, each with its value.");
  }, record);
}

/** A map or a single value. Unlike a plain union, it reports only the errors of the form that was given. */
export function mapOr<Single, Map>(single: z.ZodType<Single>, map: z.ZodType<Map>): z.ZodType<Single | Map> {
  return z.preprocess(
    (value, context) => {
      const report = reportTo(context);
      const { error } = (isMap(value) ? map : single).safeParse(value);
      for (const { path, message } of error?.issues ?? []) report(path, message);
      return error ? undefined : value;
    },
    z.union([single, map]),
  );
}
