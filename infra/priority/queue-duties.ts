import * as pulumi from "@pulumi/pulumi";
import { TOPIC } from "../../functions/contract/routing";
import { CONNECTIONS } from "../../functions/contract/settings";
import type { GuardedApp } from "../breaker/guarded-app";
import type { WatcherArgs } from "../breaker/watcher";
import { ARM } from "../breaker/workflows/calls";
import type { Tier } from "./tier-apps";
import type { Topic } from "./topic";

// The most that one peek returns.
const MOST_PROMOTED = 250;

/** What the watcher needs in order to promote old messages and to make up a pool's tickets; undefined if it does neither. */
export function queueDuties(
  tiers: readonly (Tier & { guarded: GuardedApp })[],
  pooled: boolean,
  topic: Topic,
): WatcherArgs["queue"] {
  const aging = tiers.filter(({ config }, index) => config.promoteAfter ?? tiers[index + 1]?.config.promoteAfter);
  if (aging.length === 0 && !pooled) return undefined;
  return {
    settings: {
      topic: TOPIC,
      pooled,
      tiers: tiers.map(({ config, subscription, guarded: { settings } }) => ({
        tier: config.name,
        subscription,
        app: settings.app,
        paused: config.paused || settings.paused,
        window: config.window,
        promoteAfterMs: config.promoteAfter,
        // What one instance runs at once, so that the tier's own messages wait for one round of handlers at most.
        promotedAtOnce: Math.min(settings.concurrency, MOST_PROMOTED),
      })),
    },
    connections: {
      [CONNECTIONS.serviceBus]: topic.connection(topic.sending(), ...aging.map(({ receiving }) => receiving)),
      ...(pooled && {
        [CONNECTIONS.subscriptions]: {
          address: { endpoint: pulumi.interpolate`${ARM}${topic.resource.id}/subscriptions` },
          access: [topic.counting()],
        },
      }),
    },
  };
}
