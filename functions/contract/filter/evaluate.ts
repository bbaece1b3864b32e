import type { Comparator, Expression, Filter, Property } from "./syntax";

export interface Envelope {
  readonly user: Readonly<Record<string, unknown>>;
  readonly sys?: Readonly<Record<string, unknown>>;
}

/** Only `true` delivers. On `error` the subscription dead-letters the message. */
export type Verdict = "true" | "false" | "unknown" | "error";

class EvaluationError extends Error {}

export function evaluateFilter(filter: Filter, envelope: Envelope): Verdict {
  try {
    const result = holds(filter, envelope);
    return result === undefined ? "unknown" : result ? "true" : "false";
  } catch (error) {
    if (error instanceof EvaluationError) return "error";
    throw error;
  }
}

/** Property names ignore case; an exact match wins. */
export function findProperty<Value>(properties: Readonly<Record<string, Value>>, name: string): Value | undefined {
  if (Object.hasOwn(properties, name)) return properties[name];
  return Object.entries(properties).find(([key]) => key.toLowerCase() === name.toLowerCase())?.[1];
}

// `undefined` is SQL's UNKNOWN.
function holds(filter: Filter, envelope: Envelope): boolean | undefined {
  switch (filter.kind) {
    case "and":
    case "or": {
      const decisive = filter.kind === "or";
      let result: boolean | undefined = !decisive;
      for (const operand of filter.operands) {
        const outcome = holds(operand, envelope);
        if (outcome === decisive) return decisive;
        if (outcome === undefined) result = undefined;
      }
      return result;
    }
    case "not": {
      const outcome = holds(filter.operand, envelope);
      return outcome === undefined ? undefined : !outcome;
    }
    case "null":
      return valueOf(filter.property, envelope) === undefined;
    case "exists":
      return read(filter.property, envelope) !== undefined;
    case "compare":
      return compare(filter.operator, valueOf(filter.left, envelope), valueOf(filter.right, envelope));
    case "in": {
      const left = valueOf(filter.left, envelope);
      return left === undefined ? undefined : filter.values.some(({ value }) => compare("=", left, value));
    }
    case "like": {
      const left = valueOf(filter.left, envelope);
      if (left === undefined) return undefined;
      if (typeof left !== "string") throw new EvaluationError();
      return likePattern(filter.pattern, filter.escape).test(left);
    }
  }
}

function read({ scope, name }: Property, envelope: Envelope): unknown {
  return findProperty(envelope[scope] ?? {}, name);
}

function valueOf(expression: Expression, envelope: Envelope): unknown {
  if (expression.kind === "constant") return expression.value;
  if (expression.kind === "property") return read(expression, envelope) ?? undefined;
  const [left, right] = [valueOf(expression.left, envelope), valueOf(expression.right, envelope)];
  if (left === undefined || right === undefined) return undefined;
  if (expression.operator === "+" && typeof left === "string" && typeof right === "string") return left + right;
  if (typeof left !== "number" || typeof right !== "number") throw new EvaluationError();
  const quotient = Number.isInteger(left) && Number.isInteger(right) ? Math.trunc(left / right) : left / right;
  const result = { "+": left + right, "-": left - right, "*": left * right, "/": quotient, "%": left % right }[
    expression.operator
  ];
  if (!Number.isFinite(result)) throw new EvaluationError();
  return result;
}

// Operators follow C#: text is never converted to a number, and only numbers have an order.
function compare(operator: Comparator, left: unknown, right: unknown): boolean | undefined {
  if (left === undefined || right === undefined) return undefined;
  if (typeof left !== typeof right) throw new EvaluationError();
  if (operator === "=" || operator === "<>") return (left === right) === (operator === "=");
  if (typeof left !== "number" || typeof right !== "number") throw new EvaluationError();
  return { "<": left < right, "<=": left <= right, ">": left > right, ">=": left >= right }[operator];
}

function likePattern(pattern: string, escape: string | undefined): RegExp {
  let source = "";
  let escaped = false;
  for (const character of pattern) {
    const wildcard = escaped ? undefined : { "%": ".*", _: "." }[character];
    escaped = !escaped && character === escape;
    if (!escaped) source += wildcard ?? character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
  }
  return new RegExp(`^${source}$`, "su");
}
