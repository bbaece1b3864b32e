import * as pulumi from "@pulumi/pulumi";
import { COMPONENTS } from "../facts/types";
import { CHECKPOINT_CONTAINER } from "../../functions/contract/settings";
import { type AppOutputs, outputsOf } from "../breaker/guarded-app";
import { declareWatcher } from "../breaker/watcher";
import { consumerHandlerErrors } from "../bundler/handlers";
import { CreationTime } from "../changes/creation-time";
import type { Fixed } from "../changes/violations";
import type { DiscardOptions, StreamOptions } from "../config/options";
import { accept, readStream } from "../config/schema";
import { Foundation } from "../foundation/foundation";
import { type Access, granteeOf, type Grants, type Principal } from "../foundation/grants";
import { accessTo, Account } from "../foundation/storage";
import { transforming, type TransformOptions } from "../foundation/transform";
import { type ConsumerPlan, planStream, type StreamPlan } from "../plan/stream";
import type { PriorityQueue } from "../priority/priority-queue";
import { type Consumer, declareConsumer, type Stream } from "./consumer";
import { declareHub, existingHub, ownerGrant } from "./hub";
import { streamTasks } from "./watcher-tasks";

export interface EventStreamArgs extends StreamOptions, DiscardOptions, TransformOptions {
  /** @default one of its own */
  readonly foundation?: Foundation;
  /** The queue whose tiers the consumers' `sendsTo` names. */
  readonly queue?: PriorityQueue;
}

export interface ConsumerOutputs extends AppOutputs {
  readonly group: pulumi.Output<string>;
  /** The queue that takes the names of poison records to run again. */
  readonly redrive: pulumi.Output<string>;
  readonly batchSize: number;
  readonly paused: boolean;
  readonly shadow: boolean;
  readonly startsAt: pulumi.Input<string> | undefined;
  readonly drainsAt: pulumi.Input<string> | undefined;
}

export interface StreamOutputs {
  readonly fullyQualifiedNamespace: pulumi.Output<string>;
  readonly hub: pulumi.Output<string>;
  /** The scope for a producer's role. */
  readonly hubId: pulumi.Output<string>;
  /** The hub is another team's, and is never sent to. */
  readonly existing: boolean;
  readonly retentionMs: number;
  /** The container of the consumers' checkpoints. */
  readonly checkpoints: pulumi.Output<string>;
  /** Its name in the logs. */
  readonly watcher: string;
  readonly consumers: Readonly<Record<string, ConsumerOutputs>>;
  /** The commands with which the owner of an existing hub lets this stack read it. */
  readonly ownerGrant?: pulumi.Output<string>;
}

/**
 * An Event Hub whose consumers lose nothing: each has a consumer group, an app, a poison store and a circuit breaker.
 *
 * @example new EventStream("orders", { consumers: [{ name: "billing", handler: "src/bill.ts" }] });
 */
export class EventStream extends pulumi.ComponentResource {
  readonly outputs: StreamOutputs;
  readonly #grants: Grants;
  readonly #sending: Access | undefined;

  constructor(
    private readonly key: string,
    { foundation, queue, transform, ...options }: EventStreamArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    const reading = readStream(options, foundation?.shared.config, queue?.inlet.tiers);
    const { consumers: given, preload } = reading.config;
    reading.errors.push(...consumerHandlerErrors(given, "consumers", { key: "preload", preload }));
    const { discard, ...config } = accept(`EventStream "${key}"`, reading);
    super(COMPONENTS.stream, key, {}, transforming(transform, opts));
    const { shared } = foundation ?? new Foundation(key, {}, { parent: this });
    const plan = planStream(key, config);
    const { retentionMs } = plan;
    const { existing } = plan.hub;

    // A shadow does no real work, so it can go at any time.
    const workloads = plan.consumers.filter(({ shadow }) => !shadow);
    const guard = shared.guard(key, "consumer", workloads, {
      fixed: fixedIn(plan),
      discard,
      ...(existing === undefined && { retentionMs }),
    });
    const context = { key, shared, parent: this, guard };
    const hub =
      plan.hub.existing === undefined
        ? declareHub({ partitions: plan.hub.partitions, retentionMs }, context)
        : existingHub(plan.hub.existing, plan.consumers, context);
    this.#grants = shared.grants;
    this.#sending = hub.sending;

    const account = new Account(`${key}-checkpoints`, `cp${key}`, ["blob"], shared, this);
    const checkpoints = account.container(`${key}-checkpoint-blobs`, CHECKPOINT_CONTAINER, {
      ...shared.protection(),
      parent: this,
    });
    shared.allow("operators", accessTo(checkpoints));

    const stream = { ...context, hub, retentionMs, account, checkpoints, queue: queue?.inlet.connections };
    const consumers = declareConsumers(plan.consumers, stream);
    const apps = consumers.map(({ guarded }) => guarded);
    shared.alerts.onLogs("retention-near");
    const tasks = streamTasks(consumers, stream);
    const watcher = declareWatcher(`${key}-stream-watcher`, { shared, apps, tasks }, this);

    const ungranted = [
      ...consumers.filter(({ groupResource }) => groupResource.access.length === 0).map(({ guarded }) => guarded.app),
      ...(hub.reading.length === 0 ? [watcher] : []),
    ].map(({ identity }) => identity.principalId);
    this.outputs = {
      fullyQualifiedNamespace: pulumi.output(hub.host),
      hub: pulumi.output(hub.name),
      hubId: pulumi.output(hub.id),
      existing: existing !== undefined,
      retentionMs,
      checkpoints: checkpoints.url,
      watcher: watcher.key,
      consumers: Object.fromEntries(consumers.map((consumer) => [consumer.name, consumerOutputs(consumer)])),
      ...(existing && ungranted.length > 0 && { ownerGrant: ownerGrant(existing, ungranted) }),
    };
    this.registerOutputs({ ...this.outputs, foundation: shared.outputs() });
  }

  /** Lets a principal send to the hub, and do nothing else. `name` tells this grant from others, and must not change. */
  allowSend(name: string, principal: Principal): pulumi.Resource {
    if (!this.#sending)
      throw new pulumi.RunError(`The hub of ${this.key} is another team's: only its owner grants sending.`);
    return this.#grants.grant(granteeOf(`${this.key}-producer-${name}`, this, principal), this.#sending);
  }
}

function declareConsumers(plans: readonly ConsumerPlan[], stream: Stream): Consumer[] {
  const { parent } = stream;
  const startOf = ({ key, startFrom }: ConsumerPlan): pulumi.Input<string> | undefined => {
    // A fixed time even for `now`: the host's own `fromEnd` skips events if it restarts before its first checkpoint.
    if (startFrom.kind === "now") return new CreationTime(`${key}-start`, { parent }).time;
    return startFrom.kind === "time" ? startFrom.time : undefined;
  };
  const starts = new Map(plans.map((plan) => [plan.name, startOf(plan)]));
  const declare = (plan: ConsumerPlan, drainsAt?: pulumi.Input<string>): Consumer =>
    declareConsumer(plan, { startsAt: starts.get(plan.origin), drainsAt }, stream);

  const staying = plans.filter(({ draining }) => !draining).map((plan) => declare(plan));
  // A draining consumer's end is set after the others are updated, so that a shadow which replaces it is writing by then.
  const dependsOn = staying.map(({ guarded }) => guarded.app.site);
  const leaving = plans
    .filter(({ draining }) => draining)
    .map((plan) => declare(plan, new CreationTime(`${plan.key}-end`, { parent, dependsOn }).settled));
  return [...staying, ...leaving];
}

function consumerOutputs(consumer: Consumer): ConsumerOutputs {
  const { app, batchSize, shadow, startsAt, drainsAt } = consumer;
  return {
    group: pulumi.output(consumer.groupResource.name),
    redrive: consumer.redrive.url,
    batchSize,
    paused: app.hosting.paused,
    shadow,
    startsAt,
    drainsAt,
    ...outputsOf(consumer.guarded, consumer),
  };
}

function fixedIn({ hub, consumers }: StreamPlan): Fixed[] {
  return [
    { setting: "existing", value: hub.existing?.toLowerCase() ?? "the stack's own hub" },
    ...(hub.existing === undefined ? [{ setting: "partitions", value: String(hub.partitions) } as const] : []),
    ...consumers.map(({ name, group }): Fixed => ({ setting: "group", of: name, value: group })),
  ];
}
