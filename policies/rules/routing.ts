import { complement } from "../../functions/contract/filter/negate";
import { parseFilter } from "../../functions/contract/filter/parse";
import { and, type Filter, oneOf, or, type Scalar, userProperty } from "../../functions/contract/filter/syntax";
import { TYPES } from "../../infra/facts/types";
import { EXTRA_TICKET, RESERVED, TICKETS, TICKETS_METADATA, UNROUTED } from "../../functions/contract/routing";
import { eachOf, type Policy } from "../policy";
import { at, type Props, type Resource, textAt, UNKNOWN } from "../resource";
import { azureNameOf, type Stack } from "../stack";
import { describe, exampleMatching } from "../example-message";

const QUEUE = "azure-native:servicebus:Queue";
const DEFAULT_RULE = "azure-native:servicebus:DefaultRule";
const IS_TICKET = oneOf(userProperty(RESERVED.tier), [EXTRA_TICKET]);

/** Undefined if it is unknown, or uses what our parser does not. */
function filterOfRule(rule: Resource): Filter | undefined {
  const sql = at(rule, "sqlFilter.sqlExpression");
  const correlation = at(rule, "correlationFilter");
  try {
    if (typeof sql === "string") return parseFilter(sql);
  } catch {
    return undefined;
  }
  if (typeof correlation !== "object") return undefined;
  const { properties = {}, requiresPreprocessing, ...system } = correlation as Props;
  const tests = [
    ...Object.entries(system).map(([name, value]) => [{ ...userProperty(name), scope: "sys" }, value] as const),
    ...Object.entries(properties as Props).map(([name, value]) => [userProperty(name), value] as const),
  ];
  if (properties === UNKNOWN || tests.some(([, value]) => value === UNKNOWN)) return undefined;
  return and(...tests.map(([property, value]) => oneOf(property, [value as Scalar])));
}

/** What each of a topic's subscriptions takes; undefined where that cannot be told. */
function routesOf(topic: Resource, stack: Stack): { subscription: Resource; filter: Filter | undefined }[] {
  return stack.children(topic, TYPES.subscription).map((subscription) => {
    // A pool's tickets are copies of everything, and no place for a message.
    if (azureNameOf(subscription) === TICKETS) return { subscription, filter: IS_TICKET };
    const filters = stack.children(subscription, TYPES.rule).map(filterOfRule);
    const known = filters.length > 0 && filters.every((filter) => filter !== undefined);
    return { subscription, filter: known ? or(...filters) : undefined };
  });
}

export const ROUTING_POLICIES: readonly Policy[] = [
  {
    name: "subscription-has-rule",
    level: "mandatory",
    reason: "A subscription with no rule of its own takes every message.",
    stack: eachOf(TYPES.subscription, (subscription, stack) => {
      const mayBeIts = (rule: Resource): boolean => {
        const parent = stack.parent(rule);
        if (parent) return parent === subscription;
        return [undefined, azureNameOf(subscription)].includes(textAt(rule, "subscriptionName"));
      };
      if (stack.all(TYPES.rule).some(mayBeIts)) return undefined;
      return "has no rule. Give it a servicebus.Rule, with the filter 1 = 1 if it is meant to take everything.";
    }),
  },
  {
    name: "no-default-rule",
    level: "mandatory",
    reason: "Writing $Default through Resource Manager reports success and leaves no rule, so nothing is delivered.",
    resource: (resource) =>
      resource.type === DEFAULT_RULE || (resource.type === TYPES.rule && azureNameOf(resource) === "$default")
        ? ["writes the rule $Default. Use a servicebus.Rule with another name, which displaces it."]
        : [],
  },
  {
    name: "filters-disjoint",
    level: "mandatory",
    reason: "Each subscription decides alone, so a message that matches two is handled twice.",
    stack: (stack) =>
      stack.all(TYPES.topic).flatMap((topic) =>
        routesOf(topic, stack).flatMap(({ subscription, filter }, index, routes) =>
          routes.slice(0, index).flatMap((earlier) => {
            const counterexample = filter && earlier.filter && exampleMatching(and(earlier.filter, filter));
            if (!counterexample) return [];
            const message = `and ${earlier.subscription.name} both take ${describe(counterexample)}. Narrow one filter, or waive this if each is meant to get a copy.`;
            return [{ resource: subscription, message }];
          }),
        ),
      ),
  },
  {
    name: "topic-has-catch-all",
    level: "mandatory",
    reason: "A message that matches no subscription is accepted, and is gone without a trace.",
    stack: eachOf(TYPES.topic, (topic, stack) => {
      const routes = routesOf(topic, stack);
      // Switchyard's catch-all leaves out a pool's extra tickets, which stand for no work.
      const isOurs = routes.some(({ subscription }) => azureNameOf(subscription) === UNROUTED);
      const filters = [...routes.map(({ filter }) => filter), ...(isOurs ? [IS_TICKET] : [])];
      const known = filters.length > 0 && filters.every((filter) => filter !== undefined);
      const counterexample = known && exampleMatching(complement(or(...filters)));
      if (!counterexample) return undefined;
      return `drops ${describe(counterexample)}. Add a subscription for the rest, and mind that NOT is never true of a missing property: add IS NULL.`;
    }),
  },
  {
    name: "dead-letter-not-drop",
    level: "mandatory",
    reason: "By default Azure discards a message that expires.",
    resource(resource) {
      if (resource.type !== TYPES.subscription && resource.type !== QUEUE) return [];
      // A pool's tickets are copies, and each message is kept in its tier.
      if (at(resource, "userMetadata") === TICKETS_METADATA) return [];
      const keepsExpired = at(resource, "deadLetteringOnMessageExpiration");
      return [
        ...(keepsExpired ? [] : ["drops messages that expire. Set deadLetteringOnMessageExpiration to true."]),
        ...(at(resource, "deadLetteringOnFilterEvaluationExceptions") === false
          ? ["drops messages that make its filter fail. Set deadLetteringOnFilterEvaluationExceptions to true."]
          : []),
      ];
    },
  },
];
