import { type Envelope, evaluateFilter } from "../functions/contract/filter/evaluate";
import { complement, propertiesIn } from "../functions/contract/filter/negate";
import type { Expression, Filter, Property, Scalar } from "../functions/contract/filter/syntax";

const MOST_STEPS = 50_000;

type Choice = readonly [Property, Scalar | undefined];

/**
 * A message that a filter delivers, or undefined if none is found. It tries each property as absent and with the
 * values around its constants, so it can miss one in arithmetic; but one that it returns is real.
 */
export function witnessOf(filter: Filter): Envelope | undefined {
  // With every NOT pushed inwards, a part that is false for some properties stays so whatever the others are.
  const goal = complement(complement(filter));
  const candidates = [...candidatesIn(goal).values()];
  let steps = 0;
  const search = (chosen: readonly Choice[]): Envelope | undefined => {
    const envelope = envelopeOf(chosen);
    const verdict = decide(goal, envelope, new Set(chosen.map(([property]) => keyOf(property))));
    if (verdict && evaluateFilter(filter, envelope) === "true") return envelope;
    const next = candidates[chosen.length];
    if (verdict === false || !next || ++steps > MOST_STEPS) return undefined;
    for (const value of next.values) {
      const found = search([...chosen, [next.property, value]]);
      if (found) return found;
    }
    return undefined;
  };
  return search([]);
}

export function describe({ user, sys = {} }: Envelope): string {
  const parts = [
    ...Object.entries(user),
    ...Object.entries(sys).map(([name, value]) => [`sys.${name}`, value] as const),
  ];
  return `a message with ${parts.map(([name, value]) => `${name} = ${JSON.stringify(value)}`).join(", ") || "no properties"}`;
}

/** Undefined while it depends on a property that is not chosen yet. */
function decide(filter: Filter, envelope: Envelope, chosen: ReadonlySet<string>): boolean | undefined {
  if (!("operands" in filter)) {
    const ready = propertiesIn(filter).every((property) => chosen.has(keyOf(property)));
    return ready ? evaluateFilter(filter, envelope) === "true" : undefined;
  }
  const decisive = filter.kind === "or";
  const verdicts = filter.operands.map((operand) => decide(operand, envelope, chosen));
  return verdicts.includes(decisive) ? decisive : verdicts.includes(undefined) ? undefined : !decisive;
}

function candidatesIn(
  filter: Filter,
  found = new Map<string, { property: Property; values: Set<Scalar | undefined> }>(),
): typeof found {
  if ("operands" in filter || "operand" in filter) {
    for (const part of "operands" in filter ? filter.operands : [filter.operand]) candidatesIn(part, found);
    return found;
  }
  for (const property of propertiesIn(filter)) {
    const entry = found.get(keyOf(property)) ?? { property, values: new Set([undefined]) };
    found.set(keyOf(property), entry);
    for (const value of valuesAround(filter)) entry.values.add(value);
  }
  return found;
}

function valuesAround(test: Exclude<Filter, { kind: "and" | "or" | "not" }>): Scalar[] {
  if (test.kind === "like") return [test.pattern.replaceAll("%", "").replaceAll("_", "x"), "other"];
  if ("property" in test) return ["other"];
  const constants = (test.kind === "in" ? test.values : [test.left, test.right]).flatMap(constantsIn);
  return constants.flatMap((value): Scalar[] =>
    typeof value === "number"
      ? [value, value + 1, value - 1, value + 0.001, value - 0.001]
      : [value, typeof value === "string" ? "other" : !value],
  );
}

function constantsIn(expression: Expression): Scalar[] {
  if (expression.kind === "arithmetic") return [expression.left, expression.right].flatMap(constantsIn);
  return expression.kind === "constant" ? [expression.value] : [];
}

function envelopeOf(chosen: readonly Choice[]): Envelope {
  const within = (scope: Property["scope"]): Record<string, unknown> =>
    Object.fromEntries(
      chosen.flatMap(([property, value]) =>
        property.scope === scope && value !== undefined ? [[property.name, value]] : [],
      ),
    );
  return { user: within("user"), sys: within("sys") };
}

function keyOf({ scope, name }: Property): string {
  return `${scope}.${name.toLowerCase()}`;
}
