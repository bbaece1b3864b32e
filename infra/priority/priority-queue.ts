import * as pulumi from "@pulumi/pulumi";
import { COMPONENTS } from "../facts/types";
import type { CronSchedule } from "../../functions/contract/cron";
import { printFilter } from "../../functions/contract/filter/print";
import { TOPIC } from "../../functions/contract/routing";
import type { RunTimes } from "../../functions/contract/run-window";
import { CONNECTIONS, type PerKey, type SenderSettings } from "../../functions/contract/settings";
import { type AppOutputs, type GuardedApp, outputsOf } from "../breaker/guarded-app";
import { declareWatcher } from "../breaker/watcher";
import { queueHandlerErrors } from "../bundler/handlers";
import type { DiscardOptions, QueueOptions } from "../config/options";
import { accept, readQueue } from "../config/schema";
import { Foundation } from "../foundation/foundation";
import { type Access, type Connection, granteeOf, type Grants, type Principal } from "../foundation/grants";
import { transforming, type TransformOptions } from "../foundation/transform";
import { declareTimerApp } from "../hosting/function-app";
import { agingWarnings, planQueue } from "../plan/queue";
import { declareOutcomes, declareSchedules } from "./tables";
import {
  declareDedicatedApp,
  declarePool,
  declareTickets,
  declareTier,
  type QueueContext,
  type Tier,
} from "./tier-apps";
import { Topic } from "./topic";
import { queueTasks } from "./watcher-tasks";

export interface PriorityQueueArgs extends QueueOptions, DiscardOptions, TransformOptions {
  /** @default one of its own */
  readonly foundation?: Foundation;
}

export interface TierOutputs extends AppOutputs, RunTimes {
  readonly subscription: string;
  /** What a message must match to be its own, in SQL. Those of more urgent tiers come first. */
  readonly condition: string;
  readonly draining: boolean;
  readonly targetMs: number | undefined;
  /** In a pool, its own rate. */
  readonly tierRate?: AppOutputs["rate"];
  readonly perKey?: PerKey;
}

export interface QueueOutputs {
  readonly fullyQualifiedNamespace: pulumi.Output<string>;
  readonly topic: pulumi.Output<string>;
  /** The scope for a producer's role. */
  readonly topicId: pulumi.Output<string>;
  /** With `remember`, the address of the table that `QueueProducer.result` reads. */
  readonly outcomes?: pulumi.Output<string>;
  /** Likewise, that of the table which `cancel` and `replace` write. */
  readonly marks?: pulumi.Output<string>;
  readonly schedules?: readonly CronSchedule[];
  /** Its name in the logs. */
  readonly watcher: string;
  /** The tiers' names, most urgent first. */
  readonly order: readonly string[];
  readonly tiers: Readonly<Record<string, TierOutputs>>;
}

/** What an app outside the queue needs in order to send to its tiers. */
export interface Inlet {
  readonly tiers: readonly { readonly name: string; readonly draining: boolean }[];
  /** To the topic and, with `remember`, to its tables. */
  readonly connections: Readonly<Record<string, Connection>>;
}

/**
 * A Service Bus topic with a subscription for each tier, run by a scale-limited app each or by one shared pool.
 *
 * @example new PriorityQueue("jobs", { handler: "src/job.ts", tiers: [{ name: "high", maxInstances: 100 }, "low"] });
 */
export class PriorityQueue extends pulumi.ComponentResource {
  readonly outputs: QueueOutputs;
  /** @internal For an `EventStream` whose consumers have `sendsTo`. */
  readonly inlet: Inlet;
  readonly #grants: Grants;
  readonly #sending: Access;
  readonly #remembering: readonly Access[];

  constructor(
    private readonly key: string,
    { foundation, transform, ...options }: PriorityQueueArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    const reading = readQueue(options, foundation?.shared.config);
    reading.errors.push(...queueHandlerErrors(reading.config));
    const { discard, ...config } = accept(`PriorityQueue "${key}"`, reading);
    super(COMPONENTS.queue, key, {}, transforming(transform, opts));
    const child = { parent: this };
    const { shared } = foundation ?? new Foundation(key, {}, child);
    const { watched, ...plan } = planQueue(key, config, shared.config.sku);

    for (const warning of agingWarnings(plan.tiers)) void pulumi.log.warn(warning, this);

    const guard = shared.guard(key, "tier", plan.tiers, { discard });
    const topic = new Topic(key, shared, this, guard);
    const outcomes = watched.rememberMs ? declareOutcomes(key, shared, child) : undefined;
    const context = { shared, topic, outcomes, guard, parent: this };
    const tiers = plan.tiers.map((tier) => declareTier(tier, plan.pool !== undefined, context));
    const unrouted = topic.subscribe(plan.unrouted, {}).receiving;
    const tickets = plan.pool && declareTickets(tiers, context);
    const pool = plan.pool && tickets && declarePool(plan.pool, { tiers, tickets }, context);
    const running = tiers.map((tier) => ({ tier, guarded: pool ?? declareDedicatedApp(tier, context) }));

    shared.alerts.onLogs("unrouted", "dead-lettered");
    if (tiers.some(({ settings }) => settings.targetMs)) shared.alerts.onLogs("target-missed");
    const schedules = watched.schedules && declareSchedules(key, watched.schedules, shared, child);
    const apps = [...new Set(running.map(({ guarded }) => guarded))];
    const tasks = queueTasks(watched, { tiers, topic, unrouted, tickets, outcomes, schedules });
    const watcher = declareWatcher(`${key}-queue-watcher`, { shared, apps, tasks }, this);
    if (plan.sender) declareSender(`${key}-sender`, context);

    this.#grants = shared.grants;
    this.#sending = topic.sending();
    this.#remembering = outcomes?.producerAccess ?? [];
    this.inlet = {
      tiers,
      connections: { [CONNECTIONS.serviceBus]: topic.connection(topic.sending()), ...outcomes?.producing },
    };
    shared.allow("producers", topic.sending());
    shared.allow("operators", topic.sending(), topic.receivingAll(), topic.counting());

    this.outputs = {
      fullyQualifiedNamespace: topic.host,
      topic: topic.resource.name,
      topicId: topic.resource.id,
      ...(outcomes && { outcomes: outcomes.table.url, marks: outcomes.marks.url }),
      ...(watched.schedules && { schedules: watched.schedules.map(({ json, ...schedule }) => schedule) }),
      watcher: watcher.key,
      order: tiers.map(({ name }) => name),
      tiers: Object.fromEntries(running.map(({ tier, guarded }) => [tier.name, tierOutputs(tier, guarded)])),
    };
    this.registerOutputs({ ...this.outputs, foundation: shared.outputs() });
  }

  /** Lets a principal send to the topic and, with `remember`, read results and cancel. `name` tells this grant from others, and must not change. */
  allowSend(name: string, principal: Principal): pulumi.Resource {
    const grantee = granteeOf(`${this.key}-producer-${name}`, this, principal);
    for (const access of this.#remembering) this.#grants.grant(grantee, access);
    return this.#grants.grant(grantee, this.#sending);
  }
}

function tierOutputs(tier: Tier, guarded: GuardedApp): TierOutputs {
  const { key, settings, condition, draining } = tier;
  const { subscription, paused, window, targetMs, rate, perKey } = settings;
  const pooled = guarded.app.key !== key;
  return {
    ...outputsOf(guarded, tier),
    subscription,
    paused: paused || guarded.settings.paused,
    condition: printFilter(condition),
    draining,
    window,
    targetMs,
    ...(pooled && rate && { tierRate: rate }),
    ...(perKey && { perKey }),
  };
}

function declareSender(key: string, { shared, topic, parent }: QueueContext): void {
  const settings: SenderSettings = { topic: TOPIC };
  const connections = { [CONNECTIONS.serviceBus]: topic.connection(topic.sending()) };
  declareTimerApp(key, "sender", { shared, settings, connections }, parent);
}
