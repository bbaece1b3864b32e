/** How the apps scale. */
import { TYPES } from "../../infra/facts/types";
import { coresOf, REGION_CORES } from "../../infra/facts/ceilings";
import { grantsOf, runtimeSettingsOf, triggersOf } from "../apps";
import type { Policy } from "../policy";
import { at, listAt, type Resource, textAt } from "../resource";
import { azureNameOf, type Stack } from "../stack";

// For a subscription with no `rank=1` in its userMetadata.
const URGENCY = [/critical|urgent/, /high/, /medium|normal/, /low/, /bulk/];
const SCALE = "functionAppConfig.scaleAndConcurrency";
// learn.microsoft.com/azure/azure-functions/functions-scale#timeout
const SCALE_IN_GRACE_MS = 3_600_000;

/** An app that runs one tier. */
interface Pool {
  readonly resource: Resource;
  readonly rank: number;
  readonly instances: number;
  readonly cores: number;
}

function rankOf(subscription: Resource): number | undefined {
  const given = /\brank=(\d+)/.exec(textAt(subscription, "userMetadata") ?? "")?.[1];
  const implied = URGENCY.findIndex((word) => word.test(azureNameOf(subscription) ?? ""));
  return given ? Number(given) : implied < 0 ? undefined : implied;
}

/** The one subscription that an app reads. While its settings are unknown, that is the only one on which it has a role. */
function subscriptionOf(site: Resource, stack: Stack): Resource | undefined {
  const [trigger] = triggersOf(site, stack);
  const scopes = (grantsOf(site, stack) ?? []).flatMap((grant) => stack.target(grant, "scope") ?? []);
  const [only, another] = scopes.filter(({ type }) => type === TYPES.subscription);
  return trigger ? trigger.scope : another || textAt(site, "siteConfig.appSettings.0.name") ? undefined : only;
}

/** For each topic, the apps of its tiers. */
function poolsOf(stack: Stack): Pool[][] {
  const pools = stack.all(TYPES.site).flatMap((resource) => {
    const subscription = subscriptionOf(resource, stack);
    const rank = subscription && rankOf(subscription);
    const instances = at(resource, `${SCALE}.maximumInstanceCount`) ?? at(resource, "siteConfig.functionAppScaleLimit");
    if (!subscription || rank === undefined || typeof instances !== "number") return [];
    const number = (value: unknown): number => (typeof value === "number" ? value : 0);
    const ready = listAt(resource, `${SCALE}.alwaysReady`).reduce(
      (sum, each) => sum + number(at(each, "instanceCount")),
      0,
    );
    const cores = coresOf(instances + ready, number(at(resource, `${SCALE}.instanceMemoryMB`)));
    return [{ topic: stack.parent(subscription), resource, rank, instances, cores }];
  });
  return stack
    .all(TYPES.topic)
    .map((topic) => pools.filter((pool) => pool.topic === topic).sort((a, b) => a.rank - b.rank));
}

export const POOL_POLICIES: readonly Policy[] = [
  {
    name: "pools-follow-priority",
    level: "advisory",
    reason: "With an app for each tier, the size of its pool is all that makes a tier more urgent.",
    stack: (stack) =>
      poolsOf(stack).flatMap((pools) =>
        pools.flatMap(({ resource, rank, instances }) => {
          // An app with a rate may be small, since more instances would only wait.
          const smaller = pools.find(
            (other) => other.rank < rank && other.instances < instances && !runtimeSettingsOf(other.resource)?.rate,
          );
          if (!smaller) return [];
          const message = `may have ${instances} instances, and the more urgent ${smaller.resource.name} only ${smaller.instances}. Lower its maxInstances, or raise the other's.`;
          return [{ resource, message }];
        }),
      ),
  },
  {
    name: "cores-left-for-urgent",
    level: "advisory",
    reason: `All Flex apps in a subscription and region share ${REGION_CORES} cores, first come, first served.`,
    stack: (stack) =>
      poolsOf(stack).flatMap(([first, ...lower]) => {
        const cores = lower.reduce((sum, pool) => sum + pool.cores, 0);
        if (!first || cores < REGION_CORES) return [];
        const message = `can be left with no core, since the lower tiers can take ${cores}. Lower their maxInstances, or have Azure raise the quota and waive this.`;
        return [{ resource: first.resource, message }];
      }),
  },
  {
    name: "timeout-within-scale-in",
    level: "advisory",
    reason: "When Flex scales in, it gives running executions an hour, and then kills them.",
    resource(resource) {
      const app = resource.type === TYPES.site && runtimeSettingsOf(resource);
      if (!app) return [];
      return (app.tiers ?? [{ tier: undefined, timeoutMs: app.timeoutMs ?? 0 }])
        .filter(({ timeoutMs }) => timeoutMs > SCALE_IN_GRACE_MS)
        .map(
          ({ tier, timeoutMs }) =>
            `has a timeout of ${Math.ceil(timeoutMs / 60_000)} minutes${tier ? ` for ${tier}` : ""}, and scale-in kills a job after 60, which counts as a crash. Split the job into steps of under an hour, and lower timeout.`,
        );
    },
  },
];
