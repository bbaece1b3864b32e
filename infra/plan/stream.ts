/** A stream's config as plain data, with every default settled. The components only declare what is here. */
import type { ConsumerSettings, WorkerSettings } from "../../functions/contract/settings";
import { type AppConfig, type GivenApp, withDefaults } from "../config/app";
import { lineage } from "../config/start-from";
import { type ConsumerConfig, hubDefaults, type StreamConfig } from "../config/stream";
import { type AppPlan, type NoKeysLeft, type Only, planApp } from "./app";

export interface ConsumerPlan extends Pick<ConsumerConfig, "name" | "batchSize" | "startFrom" | "shadow" | "draining"> {
  readonly key: string;
  readonly group: string;
  /** The stack file gave `group`. On another team's hub, that means that the owner has made the group. */
  readonly namesItsGroup: boolean;
  /** The consumer at the end of its chain of `startFrom`, or itself. It starts at that one's time. */
  readonly origin: string;
  readonly app: AppPlan<WorkerSettings & Pick<ConsumerSettings, "order" | "inheritsFrom">>;
}

export interface StreamPlan {
  /** The resource id of another team's hub, whose partitions are unknown. */
  readonly hub: { readonly existing: string } | { readonly existing?: undefined; readonly partitions: number };
  readonly retentionMs: number;
  readonly consumers: readonly ConsumerPlan[];
}

export function planStream(key: string, config: StreamConfig): StreamPlan {
  const { consumers, existing, partitions: given, retention, preload, ...unplanned } = config;
  unplanned satisfies NoKeysLeft;
  const { partitions, retentionMs } = hubDefaults({ consumers, existing, partitions: given, retention });
  const hub = { partitions: existing ? Infinity : partitions, retentionMs };
  return {
    hub: existing ? { existing } : { partitions },
    retentionMs,
    consumers: consumers.map((consumer) => {
      const settled = { ...consumer, preload: consumer.preload ?? preload };
      return planConsumer(`${key}-consumer-${consumer.name}`, settled, lineage(consumer, consumers), hub);
    }),
  };
}

function planConsumer(
  key: string,
  config: ConsumerConfig,
  line: readonly ConsumerConfig[],
  { partitions, retentionMs }: { partitions: number; retentionMs: number },
): ConsumerPlan {
  const { name, group, order, batchSize, startFrom, shadow, draining, ...appKeys } = config;
  // A retried event comes out of order, so a consumer retries only if it is told to.
  const given = withDefaults(appKeys satisfies Only<typeof appKeys, GivenApp>, { retryFor: 0 });
  const app = planApp(key, withinPartitions(given, partitions));
  const settings = {
    ...app.settings,
    retentionMs,
    order,
    inheritsFrom: line[1]?.group ?? line[1]?.name,
    ...(shadow && { shadow }),
    ...(app.settings.sendsTo && { consumer: name }),
  };
  return {
    key,
    name,
    group: group ?? name,
    namesItsGroup: group !== undefined,
    batchSize,
    startFrom,
    origin: line.at(-1)?.name ?? name,
    shadow,
    draining,
    app: { ...app, settings },
  };
}

/**
 * The hub's trigger has no use for more instances than partitions. But Flex gives the redrive trigger instances of its
 * own, one for each waiting event, and only the app's limit holds it back.
 */
function withinPartitions(app: AppConfig, partitions: number): AppConfig {
  return { ...app, maxInstances: Math.min(app.maxInstances, Math.max(partitions, app.alwaysReady)) };
}
