import * as pulumi from "@pulumi/pulumi";
import { tierAbove, TOPIC } from "../../functions/contract/routing";
import { CONNECTIONS } from "../../functions/contract/settings";
import type { GuardedApp } from "../breaker/guarded-app";
import { drainConnections, type Duties } from "../breaker/watcher";
import { ARM } from "../breaker/workflows/calls";
import { birthSettings, type Tier } from "./tier-apps";
import type { Topic } from "./topic";

// The most that one peek returns.
const MOST_PROMOTED = 250;
// Messages wait on the watcher's rounds then, not only repairs.
const SLOWEST_MS = 15_000;

/** What the watcher needs in order to promote old messages, make up a pool's tickets and see a tier drain. */
export function queueDuties(tiers: readonly (Tier & { guarded: GuardedApp })[], pooled: boolean, topic: Topic): Duties {
  const configs = tiers.map(({ config }) => config);
  const aging = tiers.filter(({ config }) => config.promoteAfter);
  const uppers = aging.map((tier) => tiers[tierAbove(configs, tiers.indexOf(tier))]);
  const read = tiers.filter((tier) => tier.config.draining || aging.includes(tier) || uppers.includes(tier));
  const sends = pooled || aging.length > 0;
  return {
    paces: [...(sends ? [SLOWEST_MS] : []), ...aging.map(({ config: { promoteAfter = 0 } }) => promoteAfter / 2)],
    writesTo: aging.map(({ guarded }) => guarded),
    extraSettings: birthSettings(aging),
    settings: {
      queue: {
        topic: TOPIC,
        pooled,
        tiers: tiers.map(({ config, subscription, guarded: { settings } }) => ({
          tier: config.name,
          subscription,
          app: settings.app,
          paused: config.paused || settings.paused,
          draining: config.draining,
          window: config.window,
          promoteAfterMs: config.promoteAfter,
          // What one instance runs at once, so that the tier's own messages wait for one round of handlers at most.
          promotedAtOnce: Math.min(settings.concurrency, MOST_PROMOTED),
        })),
      },
    },
    connections: {
      [CONNECTIONS.serviceBus]: topic.connection(
        ...(sends ? [topic.sending()] : []),
        ...read.map(({ receiving }) => receiving),
      ),
      ...(pooled && {
        [CONNECTIONS.subscriptions]: {
          address: { endpoint: pulumi.interpolate`${ARM}${topic.resource.id}/subscriptions` },
          access: [topic.counting()],
        },
      }),
      ...drainConnections(tiers),
    },
  };
}
