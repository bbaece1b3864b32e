import { type Envelope, evaluateFilter } from "../functions/contract/filter/evaluate";
import { complement, propertiesIn } from "../functions/contract/filter/negate";
import { printFilter } from "../functions/contract/filter/print";
import type { Expression, Filter, Property, Scalar } from "../functions/contract/filter/syntax";

const MAX_STEPS = 20_000;

type Choice = readonly [Property, Scalar | undefined];

/** The part of a filter that is still undecided. Two remainders with one `key` hold for the same further choices. */
type OpenGoal = { readonly key: string } & (
  | { readonly kind: "and" | "or"; readonly parts: readonly OpenGoal[] }
  | { readonly kind: "test"; readonly id: number; readonly filter: Filter; readonly properties: readonly string[] }
);
type Goal = OpenGoal | boolean;

/**
 * A message that a filter delivers, or undefined if none is found. It tries each property as absent and with the
 * values around its constants, so it can miss one in arithmetic; but one that it returns is real.
 */
export function exampleMatching(filter: Filter): Envelope | undefined {
  // With every NOT pushed inwards, a part that is false for some properties stays so whatever the others are.
  const goal = complement(complement(filter));
  const candidates = [...candidatesIn(goal).values()];
  // Many values of a property leave the same goal, so a goal that has failed once is not searched again.
  const deadEnds = new Set<string>();
  let steps = 0;
  let typeErrors = 0;
  const search = (before: Goal, chosen: readonly Choice[]): Envelope | undefined => {
    const envelope = envelopeOf(chosen);
    const rest = remainderOf(before, envelope, new Map(chosen.map(([property, value]) => [keyOf(property), value])));
    if (rest === false) return undefined;
    if (rest === true) {
      if (evaluateFilter(filter, envelope) === "true") return envelope;
      typeErrors++;
    }
    const state = `${chosen.length} ${rest === true ? "" : rest.key}`;
    const next = candidates[chosen.length];
    if (!next || deadEnds.has(state)) return undefined;
    const typeErrorsBefore = typeErrors;
    for (const value of next.values) {
      const found = ++steps <= MAX_STEPS && search(rest, [...chosen, [next.property, value]]);
      if (found) return found;
    }
    // A type error may be the fault of an earlier choice, so another way to this state could still succeed.
    if (typeErrors === typeErrorsBefore) deadEnds.add(state);
    return undefined;
  };
  return search(goalOf(goal), []);
}

export function describe({ user, sys = {} }: Envelope): string {
  const parts = [
    ...Object.entries(user),
    ...Object.entries(sys).map(([name, value]) => [`sys.${name}`, value] as const),
  ];
  return `a message with ${parts.map(([name, value]) => `${name} = ${JSON.stringify(value)}`).join(", ") || "no properties"}`;
}

function goalOf(filter: Filter, ids = new Map<string, number>()): OpenGoal {
  if ("operands" in filter)
    return { kind: filter.kind, key: "", parts: filter.operands.map((each) => goalOf(each, ids)) };
  const text = printFilter(filter);
  const id = ids.get(text) ?? ids.size;
  ids.set(text, id);
  return { kind: "test", key: "", id, filter, properties: propertiesIn(filter).map(keyOf) };
}

/** What is left of a goal once these properties are chosen. */
function remainderOf(goal: Goal, envelope: Envelope, chosen: ReadonlyMap<string, Scalar | undefined>): Goal {
  if (typeof goal === "boolean") return goal;
  if (goal.kind === "test") {
    const known = goal.properties.filter((property) => chosen.has(property));
    if (known.length === goal.properties.length) return evaluateFilter(goal.filter, envelope) === "true";
    return { ...goal, key: `${goal.id}${JSON.stringify(known.map((property) => chosen.get(property)))}` };
  }
  const decisive = goal.kind === "or";
  const parts: OpenGoal[] = [];
  for (const part of goal.parts) {
    const rest = remainderOf(part, envelope, chosen);
    if (rest === decisive) return decisive;
    if (typeof rest !== "boolean") parts.push(rest);
  }
  if (parts.length === 0) return !decisive;
  return { kind: goal.kind, parts, key: `${goal.kind}(${parts.map(({ key }) => key).join()})` };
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
