import { TYPES } from "../../infra/facts/types";
import { roleName } from "../../infra/facts/roles";
import { grantsOf, roleOf, type Trigger, triggersOf } from "../apps";
import type { Finding, Policy } from "../policy";
import { at, type Resource, textAt, UNKNOWN } from "../resource";
import type { Stack } from "../stack";

const NEEDS = {
  subscription: { role: "Azure Service Bus Data Receiver", on: "subscription" },
  group: { role: "Azure Event Hubs Data Receiver", on: "hub" },
} as const;

// Microsoft documents that a trigger fails with its role on these.
const NOT_ENOUGH: readonly string[] = [TYPES.topic, TYPES.consumerGroup];

type AppTrigger = Trigger & { readonly resource: Resource };

/** A check that judges each trigger of each app. `earlier` are the triggers that it has judged already. */
function eachTrigger(
  problemWith: (trigger: AppTrigger, stack: Stack, earlier: AppTrigger[]) => string | undefined,
): (stack: Stack) => Finding[] {
  return (stack) =>
    stack
      .all(TYPES.site)
      .flatMap((resource) => triggersOf(resource, stack).map((each) => ({ ...each, resource })))
      .flatMap((trigger, index, all) => {
        const message = problemWith(trigger, stack, all.slice(0, index));
        return message ? [{ resource: trigger.resource, message }] : [];
      });
}

/** True unless the grant is plainly of no use. */
function mayAllow(grant: Resource, { kind, scope }: Trigger, stack: Stack): boolean {
  const role = roleName(roleOf(grant) ?? "");
  if (role && role !== NEEDS[kind].role) return false;
  const id = textAt(grant, "scope");
  const target = stack.target(grant, "scope");
  if (!target) return !id?.includes("/providers/") || !scope || !textAt(scope, "id");
  if (id && NOT_ENOUGH.includes(target.type)) return false;
  for (let covered = scope; covered; covered = stack.parent(covered)) if (covered === target) return true;
  return target.type === TYPES.resourceGroup;
}

/** An unknown part of its definition may be the call that stops the app. */
function mayStop(workflow: Resource, site: Resource, stack: Stack): boolean {
  const [parameters = "", definition = ""] = ["parameters", "definition"].map((input) =>
    JSON.stringify(at(workflow, input) ?? "", (_key, value: unknown) =>
      value === UNKNOWN ? "/stop?" : value,
    ).toLowerCase(),
  );
  const id = textAt(site, "id");
  const holdsId = id && [`${id}"`, `${id}/`].some((text) => (parameters + definition).includes(text));
  return (holdsId || stack.sources(workflow).includes(site)) && definition.includes("/stop");
}

export const CONSUMER_POLICIES: readonly Policy[] = [
  {
    name: "one-app-per-group",
    level: "mandatory",
    reason: "Two apps on one consumer group take partitions from each other, so each sees only some events.",
    stack: eachTrigger(({ kind, key, path, resource }, _stack, earlier) => {
      const other = earlier.find((each) => each.key === key && each.resource !== resource);
      if (kind !== "group" || !key || !other) return undefined;
      return `reads ${path}, as ${other.resource.name} does. Give each its own consumer group.`;
    }),
  },
  {
    name: "trigger-entity-exists",
    level: "mandatory",
    reason: "An app whose trigger names nothing deploys, starts, and never runs.",
    stack: eachTrigger(({ missing, path }) => {
      if (!missing) return undefined;
      return `reads ${path}, which its namespace does not have. Fix the name in its settings, or declare it.`;
    }),
  },
  {
    name: "trigger-has-role",
    level: "mandatory",
    reason: "An app that may not receive deploys, starts, and never runs.",
    stack: eachTrigger((trigger, stack) => {
      const { kind, scope, path, resource } = trigger;
      const grants = grantsOf(resource, stack);
      if (!scope || !grants || grants.some((grant) => mayAllow(grant, trigger, stack))) return undefined;
      return `may not read ${path}. Grant its identity ${NEEDS[kind].role} on the ${NEEDS[kind].on}.`;
    }),
  },
  {
    name: "consumer-has-breaker",
    level: "mandatory",
    reason: "The host checkpoints failed batches, so a consumer that runs on through an outage loses its events.",
    stack: eachTrigger(({ kind, path, resource }, stack) => {
      if (kind !== "group" || stack.all(TYPES.workflow).some((each) => mayStop(each, resource, stack)))
        return undefined;
      return `reads ${path}, and no workflow can stop it. Add a circuit breaker, as EventStream does.`;
    }),
  },
];
