import * as eventhub from "@pulumi/azure-native/eventhub";
import * as pulumi from "@pulumi/pulumi";
import { HUB } from "../../functions/contract/routing";
import { CHECKPOINT_CONTAINER, CONNECTIONS, type ConsumerSettings } from "../../functions/contract/settings";
import {
  type AppOutputs,
  declareGuardedApp,
  declarePoisonStore,
  type GuardedApp,
  outputsOf,
  poisonConnection,
  workerSettings,
} from "../breaker/guarded-app";
import { declareWatcher } from "../breaker/watcher";
import { type AppConfig, withDefaults } from "../config/app";
import type { StreamOptions } from "../config/options";
import { accept, readStream } from "../config/schema";
import { type ConsumerConfig, HOUR_MS } from "../config/stream";
import { Foundation } from "../foundation/foundation";
import { childName } from "../foundation/names";
import { Account, type Store } from "../foundation/storage";
import { bundleApp } from "../hosting/bundle";
import type { Connection } from "../hosting/function-app";
import { compileHandler, handlerMistakes } from "../hosting/handlers";
import { consumerHost } from "../hosting/host-json";
import { projectRoot } from "../hosting/project";

export interface EventStreamArgs extends StreamOptions {
  /** @default one of its own */
  readonly foundation?: Foundation;
}

export interface ConsumerOutputs extends AppOutputs {
  readonly group: pulumi.Output<string>;
  /** The queue that takes the names of poison records to run again. */
  readonly redrive: pulumi.Output<string>;
}

export interface StreamOutputs {
  readonly fullyQualifiedNamespace: pulumi.Output<string>;
  readonly hub: pulumi.Output<string>;
  /** The scope for a producer's role. */
  readonly hubId: pulumi.Output<string>;
  readonly consumers: Readonly<Record<string, ConsumerOutputs>>;
}

/**
 * An Event Hub whose consumers lose nothing: each has a consumer group, an app, a poison store and a circuit breaker.
 *
 * @example new EventStream("orders", { consumers: [{ name: "billing", handler: "src/bill.ts" }] });
 */
export class EventStream extends pulumi.ComponentResource {
  readonly outputs: StreamOutputs;
  readonly #foundation: Foundation;
  readonly #namespace: eventhub.Namespace;
  readonly #host: pulumi.Output<string>;
  readonly #hub: eventhub.EventHub;
  readonly #account: Account;
  readonly #checkpoints: Store;

  constructor(
    private readonly key: string,
    { foundation, ...options }: EventStreamArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    const reading = readStream(options);
    reading.mistakes.push(...handlerMistakes("consumer", reading.config.consumers, "consumers"));
    const { partitions, retention, consumers } = accept(`EventStream "${key}"`, reading);
    super("switchyard:index:EventStream", key, {}, opts);
    const child = { parent: this };
    this.#foundation = foundation ?? new Foundation(key, {}, child);
    const { placement } = this.#foundation;

    this.#namespace = new eventhub.Namespace(
      key,
      {
        ...placement,
        namespaceName: this.#foundation.nameFor("eventHubs", key),
        sku: { name: "Standard", tier: "Standard", capacity: 1 },
        disableLocalAuth: true,
        minimumTlsVersion: "1.2",
      },
      child,
    );
    this.#host = this.#namespace.serviceBusEndpoint.apply((endpoint) => new URL(endpoint).hostname);
    this.#hub = new eventhub.EventHub(
      key,
      {
        resourceGroupName: placement.resourceGroupName,
        namespaceName: this.#namespace.name,
        eventHubName: HUB,
        partitionCount: partitions,
        retentionDescription: { cleanupPolicy: "Delete", retentionTimeInHours: retention / HOUR_MS },
      },
      child,
    );
    // The host keeps checkpoints in its own account, all of which it must own. So only consumers use this one.
    this.#account = new Account(`${key}-checkpoints`, `cp${key}`, this.#foundation, this);
    this.#checkpoints = this.#account.container(`${key}-checkpoint-blobs`, CHECKPOINT_CONTAINER, this);

    const declared = consumers.map((consumer) => ({
      name: consumer.name,
      ...this.#declareConsumer(withDefaults(consumer), retention),
    }));
    declareWatcher(
      `${key}-stream-watcher`,
      { foundation: this.#foundation, apps: declared.map(({ guarded }) => guarded) },
      this,
    );

    this.outputs = {
      fullyQualifiedNamespace: this.#host,
      hub: this.#hub.name,
      hubId: this.#hub.id,
      consumers: Object.fromEntries(declared.map(({ name, outputs }) => [name, outputs])),
    };
    this.registerOutputs(this.outputs);
  }

  #declareConsumer(
    consumer: ConsumerConfig & AppConfig,
    retentionMs: number,
  ): { guarded: GuardedApp; outputs: ConsumerOutputs } {
    const foundation = this.#foundation;
    const key = `${this.key}-consumer-${consumer.name}`;
    const groupName = consumer.group ?? consumer.name;
    // Named for the group, so that a renamed consumer that keeps its group keeps this resource.
    const group = new eventhub.ConsumerGroup(
      `${this.key}-group-${groupName}`,
      {
        resourceGroupName: foundation.resourceGroup.name,
        namespaceName: this.#namespace.name,
        eventHubName: this.#hub.name,
        consumerGroupName: groupName,
      },
      { parent: this },
    );
    const poison = declarePoisonStore(key, foundation, this);
    const redrive = foundation.dataStorage.queue(`${key}-redrive`, childName("redrive", key), this);

    const worker = { ...workerSettings(key, consumer), retentionMs };
    const addresses: { [Key in Exclude<keyof ConsumerSettings, keyof typeof worker>]: pulumi.Input<string> } = {
      fullyQualifiedNamespace: this.#host,
      hub: HUB,
      group: groupName,
      redriveQueue: redrive.name,
    };
    const connections: Record<string, Connection> = {
      [CONNECTIONS.eventHubs]: {
        address: { fullyQualifiedNamespace: this.#host },
        // On the hub, not the group: the trigger first reads the hub's properties.
        access: [
          {
            role: "Azure Event Hubs Data Receiver",
            target: { key: `${this.key}-hub`, id: this.#hub.id },
            after: [group],
          },
        ],
      },
      [CONNECTIONS.poison]: poisonConnection(poison),
      // Its role on the host's account covers this.
      [CONNECTIONS.checkpoints]: { address: { endpoint: this.#checkpoints.url }, access: [] },
      [CONNECTIONS.redrive]: {
        address: { queueServiceUri: foundation.dataStorage.serviceUrl("queue") },
        // Message Processor cannot keep a message hidden while its handler runs.
        access: [{ role: "Storage Queue Data Contributor", target: redrive }],
      },
    };
    const bundle = bundleApp(
      projectRoot(),
      compileHandler("consumer", consumer.handler),
      consumerHost(worker, consumer.batchSize),
    );
    const settings = { ...worker, ...addresses };
    const guarded = declareGuardedApp(
      key,
      { foundation, hosting: consumer, hostStorage: this.#account, bundle, settings, connections },
      this,
    );
    return { guarded, outputs: { group: group.name, redrive: redrive.url, ...outputsOf(guarded, poison) } };
  }
}
