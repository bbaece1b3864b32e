import type { z } from "zod";
import { parseFilter } from "../../functions/contract/filter/parse";
import { printFilter } from "../../functions/contract/filter/print";
import { ALWAYS, type Filter, type Scalar } from "../../functions/contract/filter/syntax";
import {
  matchCondition,
  priorityCondition,
  requiredValues,
  routesOf,
  type TierCondition,
} from "../../functions/contract/routes";
import { isReserved, UNROUTED } from "../../functions/contract/routing";
import { appShape, name } from "./app";
import { checkApps } from "./apps";
import { Advice, duration, field, flag, isMap, list, report, type Reporter, section, show } from "./fields";
import type { Unchecked, UncheckedList } from "./partial";

const MOST_TIERS = 20;
const LONGEST_FILTER = 1024;

const match = field<Filter>('Use properties with their values, as in { Plan: [pro, team] }, or "*".', (value) => {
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
    if (values.some((each) => typeof each === "number" && !(Math.abs(each) <= Number.MAX_SAFE_INTEGER))) {
      throw new Advice(`${property} has a number too large to read exactly. Write it in a filter.`);
    }
    return [property, values as Scalar[]] as const;
  });
  return matchCondition(Object.fromEntries(entries));
});

const filter = field(`Use a Service Bus SQL filter of up to ${LONGEST_FILTER} characters.`, (value) => {
  if (typeof value !== "string" || value.length > LONGEST_FILTER) return undefined;
  try {
    return parseFilter(value);
  } catch (error) {
    throw error instanceof SyntaxError ? new Advice(`It goes wrong ${error.message}`) : error;
  }
});

const tier = section(
  {
    name,
    match: match.optional(),
    filter: filter.optional(),
    lockDuration: duration("5s", "5m").prefault("1m"),
    ...appShape,
  },
  "name",
);

export const queueShape = { tiers: list(tier, MOST_TIERS).prefault([]), sender: flag.prefault(false) };

export type TierConfig = z.output<typeof tier>;
export type QueueConfig = z.output<z.ZodObject<typeof queueShape>>;

export function conditionOf({ name, match, filter }: Pick<TierConfig, "name" | "match" | "filter">): TierCondition {
  return { name, condition: match ?? filter ?? priorityCondition(name) };
}

export function checkQueue({ tiers, sender }: Unchecked<QueueConfig>, reporter: Reporter): void {
  if (sender && tiers?.length === 0)
    report(reporter, ["sender"], "is true, but there are no tiers to send to. Add tiers, or remove it.");
  checkApps(tiers, ["tiers"], reporter);
  checkRouting(tiers, reporter);
}

function checkRouting(tiers: UncheckedList<TierConfig>, reporter: Reporter): void {
  const conditions = (tiers ?? []).map((tier, index) => {
    if (tier?.name === UNROUTED)
      report(
        reporter,
        ["tiers", index, "name"],
        `is "${UNROUTED}", which takes what no tier matches. Use another name.`,
      );
    if (tier?.match && tier.filter) report(reporter, ["tiers", index], "has both match and filter. Keep one.");
    return tier?.name ? conditionOf({ ...tier, name: tier.name }) : undefined;
  });
  if (conditions.length === 0 || !conditions.every((each) => each !== undefined)) return;

  const kinds = new Map<string, string>();
  conditions.forEach(({ condition }, index) => {
    if (condition === ALWAYS && index < conditions.length - 1) {
      report(reporter, ["tiers", index, "match"], 'is "*", which leaves nothing for the tiers after it. Put it last.');
    }
    for (const [property, [value]] of requiredValues(condition)) {
      const kind = kinds.get(property) ?? typeof value;
      kinds.set(property, kind);
      if (kind === typeof value) continue;
      report(
        reporter,
        ["tiers", index],
        `compares ${property} with a ${typeof value}, and an earlier tier with a ${kind}. Service Bus would dead-letter the mismatches: use one type.`,
      );
    }
  });

  routesOf(conditions).forEach(({ subscription, filter }, index) => {
    const { length } = printFilter(filter);
    if (length <= LONGEST_FILTER) return;
    const advice = `Azure allows ${LONGEST_FILTER}. It must exclude every earlier tier: use fewer tiers, or shorter names and conditions.`;
    report(
      reporter,
      subscription === UNROUTED ? ["tiers"] : ["tiers", index],
      `needs a filter of ${length} characters for ${subscription}; ${advice}`,
    );
  });
}
