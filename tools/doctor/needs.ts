import { coresOf } from "../../infra/facts/ceilings";
import { slug } from "../../infra/foundation/names";
import { TYPES } from "../plan/arm/kinds";
import { nodesOf, type SiteInputs } from "../plan/graph";
import type { Plan } from "../plan/plan";

/** What a stack asks of its subscription. */
export interface Needs {
  readonly region: string;
  readonly zones: boolean;
  /** Absent if the stack makes its own. */
  readonly resourceGroup: string | undefined;
  readonly providers: readonly string[];
  /** The action that creates each type of resource, other than roles. */
  readonly writes: readonly string[];
  /** For one instance of each app. */
  readonly minCores: number;
}

export function needsOf(plan: Plan, location: string): Needs {
  const sites = nodesOf<SiteInputs & { virtualNetworkSubnetId?: string }>(plan, TYPES.site);
  const plans = nodesOf<{ zoneRedundant?: boolean; resourceGroupName: string }>(plan, TYPES.plan);
  const types = new Set(
    plan.resources.flatMap(({ id, external }) =>
      external ? [] : (/.*\/providers\/([^/]+\/[^/]+)/.exec(id)?.[1] ?? []),
    ),
  );
  const providers = [...types].map((type) => type.slice(0, type.indexOf("/")));
  // The apps' subnet is delegated to this provider. No resource belongs to it, so deploying would not register it.
  if (sites.some(({ inputs }) => inputs.virtualNetworkSubnetId)) providers.push("Microsoft.App");
  const memories = sites.map(({ inputs }) => inputs.functionAppConfig.scaleAndConcurrency.instanceMemoryMB);
  return {
    region: slug(location, ""),
    zones: plans.some(({ inputs }) => inputs.zoneRedundant),
    resourceGroup: nodesOf(plan, TYPES.resourceGroup).length > 0 ? undefined : plans[0]?.inputs.resourceGroupName,
    providers: [...new Set(providers)].sort(),
    writes: [...types].filter((type) => !type.startsWith("Microsoft.Authorization/")).map((type) => `${type}/write`),
    minCores: memories.reduce((sum, memoryMb) => sum + coresOf(1, memoryMb), 0),
  };
}
