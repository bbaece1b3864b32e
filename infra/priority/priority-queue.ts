import * as pulumi from "@pulumi/pulumi";
import { type Route, routesOf } from "../../functions/contract/routes";
import { TOPIC } from "../../functions/contract/routing";
import { CONNECTIONS, type SenderSettings, type TierSettings } from "../../functions/contract/settings";
import { type AppOutputs, declareGuardedApp, type GuardedApp, outputsOf, workerSettings } from "../breaker/guarded-app";
import { declareWatcher } from "../breaker/watcher";
import type { QueueOptions } from "../config/options";
import { conditionOf, type TierConfig } from "../config/queue";
import { accept, readQueue } from "../config/schema";
import { Foundation } from "../foundation/foundation";
import { bundleApp } from "../hosting/bundle";
import { compileApp } from "../hosting/compile";
import { FunctionApp, SMALLEST } from "../hosting/function-app";
import { compileHandler, handlerMistakes } from "../hosting/handlers";
import { BASE_HOST, tierHost } from "../hosting/host-json";
import { projectRoot } from "../hosting/project";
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
 * A Service Bus topic with a subscription and a scale-limited app for each tier.
 *
 * @example new PriorityQueue("jobs", { tiers: [{ name: "high", maxInstances: 100 }, "low"] });
 */
export class PriorityQueue extends pulumi.ComponentResource {
  readonly outputs: QueueOutputs;
  readonly #foundation: Foundation;
  readonly #topic: Topic;

  constructor(
    private readonly key: string,
    { foundation, ...options }: PriorityQueueArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    const reading = readQueue(options);
    reading.mistakes.push(...handlerMistakes("tier", reading.config.tiers, "tiers"));
    const { tiers, sender } = accept(`PriorityQueue "${key}"`, reading);
    super("switchyard:index:PriorityQueue", key, {}, opts);
    this.#foundation = foundation ?? new Foundation(key, {}, { parent: this });
    this.#topic = new Topic(key, this.#foundation, this);

    const declared = routesOf(tiers.map(conditionOf)).flatMap((route, index) => {
      const tier = tiers[index];
      if (tier) return [{ tier, route, guarded: this.#declareTier(tier, route) }];
      this.#topic.subscribe(route);
      return [];
    });
    declareWatcher(
      `${key}-queue-watcher`,
      this.#foundation,
      declared.map(({ guarded }) => guarded),
      this,
    );
    if (sender) this.#declareSender();

    this.outputs = {
      fullyQualifiedNamespace: this.#topic.host,
      topic: this.#topic.resource.name,
      topicId: this.#topic.resource.id,
      order: tiers.map(({ name }) => name),
      tiers: Object.fromEntries(
        declared.map(({ tier, route, guarded }) => [
          tier.name,
          { subscription: route.subscription, ...outputsOf(guarded) },
        ]),
      ),
    };
    this.registerOutputs(this.outputs);
  }

  #declareTier(tier: TierConfig, route: Route): GuardedApp {
    const key = `${this.key}-tier-${tier.name}`;
    const settings: TierSettings = {
      ...workerSettings(key, tier),
      tier: tier.name,
      topic: TOPIC,
      subscription: route.subscription,
    };
    const bundle = bundleApp(projectRoot(), compileHandler("tier", tier.handler), tierHost(settings));
    const connections = {
      [CONNECTIONS.serviceBus]: this.#topic.connection(...this.#topic.subscribe(route, tier.lockDuration)),
    };
    return declareGuardedApp(key, { foundation: this.#foundation, hosting: tier, bundle, settings, connections }, this);
  }

  #declareSender(): void {
    const settings: SenderSettings = { topic: TOPIC };
    const bundle = bundleApp(projectRoot(), compileApp(projectRoot(), "sender"), BASE_HOST);
    const connections = { [CONNECTIONS.serviceBus]: this.#topic.connection(this.#topic.sending()) };
    new FunctionApp(
      `${this.key}-sender`,
      { foundation: this.#foundation, hosting: SMALLEST, bundle, settings, connections },
      { parent: this },
    );
  }
}
