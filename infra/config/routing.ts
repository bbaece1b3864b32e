/** Which messages a tier takes. */
import { evaluateFilter } from "../../functions/contract/filter/evaluate";
import { propertiesIn } from "../../functions/contract/filter/negate";
import { parseFilter } from "../../functions/contract/filter/parse";
import { printFilter } from "../../functions/contract/filter/print";
import { ALWAYS, type Filter, type Property, type Scalar } from "../../functions/contract/filter/syntax";
import {
  matchCondition,
  priorityCondition,
  requiredValues,
  routesOf,
  type TierCondition,
} from "../../functions/contract/routes";
import { isReserved, PRIORITY, UNROUTED } from "../../functions/contract/routing";
import { Advice, field, isMap, losesDigits, type Report, show, type UncheckedList } from "./fields";
import { slipIn } from "./filter-slips";

export const MAX_FILTER = 1024;
const MAX_COMBINATIONS = 1000;

interface Routed {
  readonly name: string;
  readonly match?: Filter | undefined;
  readonly filter?: Filter | undefined;
  readonly draining?: boolean | undefined;
}

export const match = field<Filter>(
  'Use properties with their values, as in { Plan: [pro, team] }, or "*".',
  (value) => {
    if (value === "*") return ALWAYS;
    if (!isMap(value) || Object.keys(value).length === 0) return undefined;
    const entries = Object.entries(value).map(([property, given]) => {
      const values = [given].flat();
      const kind = typeof values[0];
      if (!/^[^\p{Cc}]+$/u.test(property) || isReserved(property))
        throw new Advice(`${show(property)} cannot be matched. Use another property.`);
      if (!["string", "number", "boolean"].includes(kind) || values.some((each) => typeof each !== kind)) {
        throw new Advice(`Give ${property} one value, or a list that is all text, all numbers or all booleans.`);
      }
      if (values.some(losesDigits)) {
        throw new Advice(`${property} has a number too large to read exactly. Write it in a filter.`);
      }
      return [property, values as Scalar[]] as const;
    });
    return matchCondition(Object.fromEntries(entries));
  },
  {
    metadata: {
      anyOf: [{ const: "*" }, { type: "object" }],
      tsType: '"*" | Readonly<Record<string, string | number | boolean | readonly (string | number | boolean)[]>>',
    },
  },
);

export const filter = field(`Use a Service Bus SQL filter of up to ${MAX_FILTER} characters.`, (value) => {
  if (typeof value !== "string" || value.length > MAX_FILTER) return undefined;
  try {
    const offsets = new Map<Property, number>();
    const parsed = parseFilter(value, offsets);
    const slip = slipIn(parsed, (property) => value.slice(offsets.get(property)));
    if (slip) throw new Advice(slip);
    return parsed;
  } catch (error) {
    throw error instanceof SyntaxError ? new Advice(`It goes wrong ${error.message}`) : error;
  }
});

export function conditionOf({ name, match, filter, draining }: Routed): TierCondition {
  return { name, condition: match ?? filter ?? priorityCondition(name), draining };
}

export function checkRouting(tiers: UncheckedList<Routed>, sender: boolean | undefined, report: Report): void {
  const conditions = (tiers ?? []).map((tier, index) => {
    if (tier?.name === UNROUTED)
      report(["tiers", index, "name"], `is "${UNROUTED}", which takes what no tier matches. Use another name.`);
    if (tier?.match && tier.filter) report(["tiers", index], "has both match and filter. Keep one.");
    // A condition that was an error must not be taken for the default one.
    const unreadable = (["match", "filter"] as const).some((key) => tier && key in tier && !tier[key]);
    return tier?.name && !unreadable ? conditionOf({ ...tier, name: tier.name }) : undefined;
  });
  if (conditions.length === 0 || !conditions.every((each) => each !== undefined)) return;
  if (sender) checkSender(conditions, report);

  const kinds = new Map<string, string>();
  conditions.forEach(({ name, condition, draining }, index) => {
    if (draining) return;
    const earlier = conditions.slice(0, index).filter((each) => !each.draining);
    // A repeated name is reported already.
    const isRepeat = earlier.some((each) => each.name === name);
    const taken = earlier.map((each) => each.condition);
    if (!isRepeat && isUnreachable(condition, taken))
      report(
        ["tiers", index],
        "can never get a message: earlier tiers take all that it matches. Move it up, or narrow them.",
      );
    for (const [property, [value]] of requiredValues(condition)) {
      const kind = kinds.get(property) ?? typeof value;
      kinds.set(property, kind);
      if (kind === typeof value) continue;
      report(
        ["tiers", index],
        `compares ${property} with a ${typeof value}, and an earlier tier with a ${kind}. Service Bus would dead-letter the mismatches: use one type.`,
      );
    }
  });

  routesOf(conditions).forEach(({ subscription, filter }, index) => {
    const { length } = printFilter(filter);
    if (length <= MAX_FILTER) return;
    const advice = `Azure allows ${MAX_FILTER}. It must exclude every earlier tier: use fewer tiers, or shorter names and conditions.`;
    report(
      subscription === UNROUTED ? ["tiers"] : ["tiers", index],
      `needs a filter of ${length} characters for ${subscription}; ${advice}`,
    );
  });
}

function checkSender(tiers: readonly TierCondition[], report: Report): void {
  const isTaken = (priority: string): boolean => {
    const message = { user: { [PRIORITY]: priority }, sys: { ContentType: "application/json" } };
    return tiers.some(({ condition, draining }) => !draining && evaluateFilter(condition, message) === "true");
  };
  const untaken = ["High", "Low"].filter((priority) => !isTaken(priority));
  if (untaken.length === 0) return;
  report(
    ["sender"],
    `sends messages with ${PRIORITY} ${untaken.join(" and ")} that no tier takes, so they would fill ${UNROUTED}. Add ${untaken.map((priority) => `a tier ${priority.toLowerCase()}`).join(" and ")}, or remove sender.`,
  );
}

/** True only if that is certain: earlier tiers take every value that the condition requires, whatever else a message has. */
function isUnreachable(condition: Filter, earlier: readonly Filter[]): boolean {
  if (earlier.some((each) => printFilter(each) === printFilter(condition))) return true;
  const required = requiredValues(condition);
  if ([...required.values()].reduce((product, { length }) => product * length, 1) > MAX_COMBINATIONS) return false;
  const messages = [...required].reduce<Record<string, Scalar>[]>(
    (all, [property, values]) => all.flatMap((user) => values.map((value) => ({ ...user, [property]: value }))),
    [{}],
  );
  const decided = earlier.filter((each) =>
    propertiesIn(each).every(({ scope, name }) => scope === "user" && required.has(name.toLowerCase())),
  );
  return messages.every((user) => decided.some((each) => evaluateFilter(each, { user }) === "true"));
}
