import * as pulumi from "@pulumi/pulumi";
import { routesOf } from "../../functions/contract/routes";
import { TOPIC } from "../../functions/contract/routing";
import { CONNECTIONS, type SenderSettings } from "../../functions/contract/settings";
import { type AppOutputs, declarePoisonStore, outputsOf } from "../breaker/guarded-app";
import { declareWatcher } from "../breaker/watcher";
import type { QueueOptions } from "../config/options";
import { conditionOf } from "../config/routing";
import { accept, readQueue } from "../config/schema";
import { Foundation } from "../foundation/foundation";
import { queueHandlerMistakes } from "../hosting/handlers";
import { declareTimerApp } from "../hosting/timer-app";
import { queueDuties } from "./queue-duties";
import { declareDedicatedApp, declarePool, type Surroundings, type Tier } from "./tier-apps";
import { Topic } from "./topic";

export interface PriorityQueueArgs extends QueueOptions {
  /** @default one of its own */
  readonly foundation?: Foundation;
}

export interface QueueOutputs {
  readonly fullyQualifiedNamespace: pulumi.Output<string>;
  readonly topic: pulumi.Output<string>;
  /** The scope for a producer's role. */
  readonly topicId: pulumi.Output<string>;
  /** The tiers' names, most urgent first. */
  readonly order: readonly string[];
  readonly tiers: Readonly<Record<string, AppOutputs & { readonly subscription: string }>>;
}

/**
 * A Service Bus topic with a subscription for each tier, run by a scale-limited app each or by one shared pool.
 *
 * @example new PriorityQueue("jobs", { tiers: [{ name: "high", maxInstances: 100 }, "low"] });
 */
export class PriorityQueue extends pulumi.ComponentResource {
  readonly outputs: QueueOutputs;

  constructor(
    key: string,
    { foundation: shared, ...options }: PriorityQueueArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    const reading = readQueue(options);
    reading.mistakes.push(...queueHandlerMistakes(reading.config));
    const { tiers: configs, scheduling, pool, sender } = accept(`PriorityQueue "${key}"`, reading);
    super("switchyard:index:PriorityQueue", key, {}, opts);
    const foundation = shared ?? new Foundation(key, {}, { parent: this });
    const topic = new Topic(key, foundation, this);
    const surroundings = { foundation, topic, parent: this };
    const pooled = scheduling !== "dedicated";

    const tiers = routesOf(configs.map(conditionOf), pooled).flatMap((route, index): Tier[] => {
      const config = configs[index];
      const receiving = topic.subscribe(route, config?.lockDuration);
      // The last route is `unrouted`, which only keeps its messages.
      if (!config) return [];
      const tierKey = `${key}-tier-${config.name}`;
      return [
        {
          key: tierKey,
          config,
          subscription: route.subscription,
          receiving,
          poison: declarePoisonStore(tierKey, foundation, this),
        },
      ];
    });
    const poolApp = pooled ? declarePool(`${key}-pool`, { scheduling, pool, tiers }, surroundings) : undefined;
    const running = tiers.map((tier) => ({ ...tier, guarded: poolApp ?? declareDedicatedApp(tier, surroundings) }));

    const apps = [...new Set(running.map(({ guarded }) => guarded))];
    declareWatcher(`${key}-queue-watcher`, { foundation, apps, queue: queueDuties(running, pooled, topic) }, this);
    if (sender) declareSender(`${key}-sender`, surroundings);

    this.outputs = {
      fullyQualifiedNamespace: topic.host,
      topic: topic.resource.name,
      topicId: topic.resource.id,
      order: configs.map(({ name }) => name),
      tiers: Object.fromEntries(
        running.map(({ config, subscription, guarded, poison }) => [
          config.name,
          { subscription, ...outputsOf(guarded, poison) },
        ]),
      ),
    };
    this.registerOutputs(this.outputs);
  }
}

function declareSender(key: string, { foundation, topic, parent }: Surroundings): void {
  const settings: SenderSettings = { topic: TOPIC };
  const connections = { [CONNECTIONS.serviceBus]: topic.connection(topic.sending()) };
  declareTimerApp(key, "sender", { foundation, settings, connections }, parent);
}
