/** learn.microsoft.com/azure/logic-apps/workflow-definition-language-functions-reference */
import peggy from "peggy";

export type Expression =
  | { readonly kind: "literal"; readonly value: unknown }
  | { readonly kind: "call"; readonly name: string; readonly args: readonly Expression[] }
  | { readonly kind: "index"; readonly target: Expression; readonly key: Expression; readonly optional: boolean }
  | { readonly kind: "template"; readonly parts: readonly Expression[] };

const parser = peggy.generate(String.raw`
{{ const literal = (value) => ({ kind: "literal", value }); }}
String
  = "@@" rest:$.* { return literal("@" + rest); }
  / "@" !"{" @Expression
  / !("@" !"{") parts:("@{" @Expression "}" / Text)* { return { kind: "template", parts }; }
Text = pieces:("@" @"@{" / !"@{" @.)+ { return literal(pieces.join("")); }
Expression = _ head:Primary tail:(@"?"? "[" @Expression "]")* _ {
  return tail.reduce((target, [optional, key]) => ({ kind: "index", target, key, optional: optional !== null }), head);
}
Primary
  = "'" characters:([^'] / "''" { return "'"; })* "'" { return literal(characters.join("")); }
  / name:$[a-z]i+ "(" args:Expression|.., ","| ")" { return { kind: "call", name, args }; }
  / word:$("-"? [0-9]+ / "true" / "false" / "null") { return literal(JSON.parse(word)); }
_ = " "*
`);

export type Functions = Readonly<Record<string, (...args: never[]) => unknown>>;

export const PURE_FUNCTIONS: Functions = {
  and: (...values: unknown[]) => values.map(boolean).every(Boolean),
  not: (value: unknown) => !boolean(value),
  if: (condition: unknown, yes: unknown, no: unknown) => (boolean(condition) ? yes : no),
  equals: (a: unknown, b: unknown) => a === b,
  empty: (value: string | unknown[] | null) => value === null || value.length === 0,
  coalesce: (...values: unknown[]) => values.find((value) => value !== null) ?? null,
  first: (values: unknown) => {
    if (!Array.isArray(values)) throw new TypeError("first() expects an array");
    return (values as unknown[])[0] ?? null;
  },
  string: text,
  concat: (...values: unknown[]) => values.map(text).join(""),
  // These three fail on null, as the real ones do.
  take: (value: string, count: number) => value.slice(0, count),
  replace: (value: string, old: string, replacement: string) => value.split(old).join(replacement),
  encodeUriComponent: (value: string) => encodeURIComponent(value.toWellFormed()),
  utcNow: (format?: string) =>
    format === "R" ? new Date().toUTCString() : new Date().toISOString().replace("Z", "0000Z"),
};

const parsed = new Map<string, Expression>();

export function parseString(source: string): Expression {
  const expression = parsed.get(source) ?? (parser.parse(source) as Expression);
  parsed.set(source, expression);
  return expression;
}

/** Evaluates every string in a JSON value. */
export function resolve(value: unknown, functions: Functions): unknown {
  if (typeof value === "string") return evaluate(parseString(value), functions);
  if (Array.isArray(value)) return value.map((each) => resolve(each, functions));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, resolve(each, functions)]));
}

function evaluate(expression: Expression, functions: Functions): unknown {
  switch (expression.kind) {
    case "literal":
      return expression.value;
    case "template":
      return expression.parts.map((part) => text(evaluate(part, functions))).join("");
    case "call":
      // Nothing short-circuits: the real engine evaluates every argument, of if() too.
      return (functions[expression.name] as (...args: unknown[]) => unknown)(
        ...expression.args.map((arg) => evaluate(arg, functions)),
      );
    case "index": {
      const key = text(evaluate(expression.key, functions));
      const value = (evaluate(expression.target, functions) as Record<string, unknown> | null)?.[key];
      if (value === undefined && !expression.optional) throw new TypeError(`there is no property '${key}'`);
      return value ?? null;
    }
  }
}

function text(value: unknown): string {
  return typeof value === "string" ? value : value === null ? "" : JSON.stringify(value);
}

function boolean(value: unknown): boolean {
  if (typeof value !== "boolean") throw new TypeError(`${text(value)} is not a boolean`);
  return value;
}
