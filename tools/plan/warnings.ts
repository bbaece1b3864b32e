/** What breaks no policy, but should be known before `pulumi up`. */
import type { Layout } from "../../infra/changes/violations";
import { REGION_CORES, SUBSCRIPTION_ROLE_ASSIGNMENTS } from "../../infra/facts/ceilings";
import { CHANGE_GUARD } from "../../infra/facts/types";
import { TYPES } from "./arm/kinds";
import { nodesOf } from "./graph";
import { coresAtFullScale } from "./limits";
import type { Plan } from "./plan";

export function warningsOf(plan: Plan): string[] {
  return [coresWarning(plan), rolesWarning(plan), discardWarning(plan)].filter((warning) => warning !== undefined);
}

function coresWarning(plan: Plan): string | undefined {
  const cores = coresAtFullScale(plan);
  if (cores <= REGION_CORES) return undefined;
  return `The apps ask for ${cores} cores at full scale, and by default Azure gives ${REGION_CORES} to all Flex apps in a subscription and region. Lower maxInstances, or have Azure raise the quota.`;
}

/** It warns at half of the limit, since changing a fixed setting takes a second such stack beside the first. */
function rolesWarning(plan: Plan): string | undefined {
  const assignments = nodesOf<{ principalId: string }>(plan, TYPES.roleAssignment);
  if (assignments.length <= SUBSCRIPTION_ROLE_ASSIGNMENTS / 2) return undefined;
  const identities = new Set(nodesOf(plan, TYPES.identity).map(({ outputs }) => outputs.principalId));
  const listed = assignments.map(({ inputs }) => inputs.principalId).filter((id) => !identities.has(id));
  const advice =
    new Set(listed).size > 1
      ? `The operators and producers have ${figure(listed.length)} of them: name one group in place of its members.`
      : "Give the stack a subscription of its own.";
  return `The stack makes ${figure(assignments.length)} role assignments, and Azure allows a subscription ${figure(SUBSCRIPTION_ROLE_ASSIGNMENTS)} in all. ${advice}`;
}

function discardWarning(plan: Plan): string | undefined {
  const names = new Set(nodesOf<Layout>(plan, CHANGE_GUARD).flatMap(({ inputs }) => inputs.discard));
  if (names.size === 0) return undefined;
  return `discard lets \`pulumi up\` delete ${[...names].join(", ")} with all the work there. Only \`pulumi preview\` can check such a name against what is deployed. Take it out afterwards.`;
}

const figure = (count: number): string => count.toLocaleString("en-US");
