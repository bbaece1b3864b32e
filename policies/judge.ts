import type { Finding, Policy, Violation, Waiver } from "./policy";
import { ACCESS_POLICIES } from "./rules/access";
import { CONSUMER_POLICIES } from "./rules/consumers";
import { POOL_POLICIES } from "./rules/pools";
import { PRODUCTION_POLICIES } from "./rules/production";
import { ROUTING_POLICIES } from "./rules/routing";
import { SETTING_POLICIES } from "./rules/settings";
import type { Stack } from "./stack";
import { isWaived, waiverPolicy } from "./waivers";

const RULES = [
  ...SETTING_POLICIES,
  ...ACCESS_POLICIES,
  ...ROUTING_POLICIES,
  ...CONSUMER_POLICIES,
  ...POOL_POLICIES,
  ...PRODUCTION_POLICIES,
];

export const POLICIES: readonly Policy[] = [...RULES, waiverPolicy(RULES.map(({ name }) => name))];

export function findingsOf(policy: Policy, stack: Stack, waivers: readonly Waiver[]): Finding[] {
  const findings =
    "stack" in policy
      ? policy.stack(stack, waivers)
      : stack.resources.flatMap((resource) => policy.resource(resource).map((message) => ({ resource, message })));
  return findings.filter(({ resource }) => !isWaived(waivers, policy.name, resource.name));
}

export function judge(stack: Stack, waivers: readonly Waiver[]): Violation[] {
  return POLICIES.flatMap((policy) =>
    findingsOf(policy, stack, waivers).map(({ resource, message }) => ({
      policy: policy.name,
      level: policy.level,
      resource: resource.name,
      message,
    })),
  );
}
