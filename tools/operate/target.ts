import type { ServiceBusClient, ServiceBusSender } from "@azure/service-bus";
import { QueueClient } from "@azure/storage-queue";
import { serviceBusClient } from "../../functions/azure/amqp/clients";
import { Connections, publisher, type Resolve, SCOPES } from "../../functions/azure/connections";
import { CheckpointStore } from "../../functions/azure/event-hubs/checkpoints";
import { Hub } from "../../functions/azure/event-hubs/hub";
import { marksOf, operatedTier } from "../../functions/azure/operated-tier";
import type { Address } from "../../functions/azure/producer";
import { readCounts } from "../../functions/azure/resource-manager";
import { DelayedMessages } from "../../functions/azure/service-bus/delayed";
import { Subscription } from "../../functions/azure/service-bus/topic";
import { BlobBreakerNoteStore } from "../../functions/azure/storage/breaker-notes";
import { Outcomes } from "../../functions/azure/storage/outcomes";
import { parkingStore } from "../../functions/azure/storage/parking";
import { PoisonStore } from "../../functions/azure/storage/poison-store";
import { AzureTable } from "../../functions/azure/storage/table";
import { ARM, type BreakerEvent, SITES_API_VERSION } from "../../functions/contract/breaker";
import { parseFilter } from "../../functions/contract/filter/parse";
import type { OperatedTier } from "../../functions/runtime/operator/key-actions";
import type { Counts } from "../../functions/runtime/ports";
import type { Marks } from "../../functions/runtime/remember/marks";
import type { ParkingStore } from "../../functions/runtime/store/parking";
import { lagOf, type PartitionLag } from "../../functions/runtime/stream/lag";
import { QUERIES } from "../../infra/monitoring/queries";
import { foundationOf, foundationsOf, type StackOutputs } from "../plan/components";
import { InputError } from "../plan/stack-file";
import { type Consumer, type Queue, type Stream, type Tier, tiersOf, type Workload } from "./workloads";

export interface Site {
  readonly state: string;
  readonly functionAppConfig: {
    readonly scaleAndConcurrency: { readonly maximumInstanceCount: number; readonly instanceMemoryMB: number };
  };
}

/** What an action was for has changed since its user saw it, so nothing was done. */
export class ChangedError extends InputError {}

/** What is wrong with the code under `dev`. */
export interface CodeProblem {
  readonly text: string;
  /** The key of the app that does not load because of it. */
  readonly app?: string;
}

const INSIGHTS_API_VERSION = "2018-04-20";
const LOCK_RENEWAL_MS = 3_600_000;

/** A stack to operate, deployed or local. `resolve` is asked for things by their addresses on Azure. */
export class Target {
  readonly #connections: Connections;
  readonly #subscriptions = new Map<string, Subscription>();
  #bus: ServiceBusClient | undefined;
  #topic: ServiceBusSender | undefined;
  #delayed: DelayedMessages | undefined;
  #hub: Hub | undefined;

  constructor(
    readonly outputs: StackOutputs,
    resolve: Resolve,
    readonly codeProblems: () => Promise<CodeProblem[]> = () => Promise.resolve([]),
  ) {
    this.#connections = new Connections(resolve);
  }

  get queue(): Queue {
    if (!this.outputs.messages) throw new InputError("This stack has no tiers.");
    return this.outputs.messages;
  }

  get stream(): Stream {
    if (!this.outputs.events) throw new InputError("This stack has no stream.");
    return this.outputs.events;
  }

  get topic(): ServiceBusSender {
    return (this.#topic ??= this.#client().createSender(this.queue.topic));
  }

  get delayed(): DelayedMessages {
    return (this.#delayed ??= new DelayedMessages(
      this.#client(),
      this.queue.topic,
      tiersOf(this.outputs).map(({ name, condition }) => ({ name, condition: parseFilter(condition) })),
    ));
  }

  /** Undefined without `remember`. */
  get outcomes(): Outcomes | undefined {
    const address = this.outputs.messages?.outcomes;
    return address === undefined ? undefined : new Outcomes(this.#connections.table(address));
  }

  /** Undefined without `remember`. */
  get marks(): Marks | undefined {
    return this.outputs.messages && marksOf(this.outputs.messages, this.#connections);
  }

  operated({ name }: Tier): OperatedTier {
    return operatedTier(this.queue, name, this.#connections, () => this.topic);
  }

  get hub(): Hub {
    return (this.#hub ??= new Hub(this.#connections.namespace(this.stream.fullyQualifiedNamespace), this.stream.hub));
  }

  get checkpoints(): CheckpointStore {
    return new CheckpointStore(this.#connections.container(this.stream.checkpoints), this.stream);
  }

  addressOf({ fullyQualifiedNamespace }: Queue | Stream): Address {
    const { address, credential } = this.#connections.namespace(fullyQualifiedNamespace);
    return credential ? { fullyQualifiedNamespace, credential } : { connectionString: address };
  }

  subscription(
    { name: tier, subscription }: { name: string; subscription: string },
    deadLetters = false,
  ): Subscription {
    const key = `${subscription} ${String(deadLetters)}`;
    const found =
      this.#subscriptions.get(key) ??
      new Subscription(this.#client(), this.queue.topic, { tier, subscription, deadLetters }, LOCK_RENEWAL_MS);
    this.#subscriptions.set(key, found);
    return found;
  }

  counts(): Promise<Map<string, Counts>> {
    return readCounts(this.#connections, `${ARM}${this.queue.topicId}/subscriptions`);
  }

  table({ state }: Workload): AzureTable {
    return new AzureTable(this.#connections.table(state));
  }

  lags(consumer: Consumer): Promise<PartitionLag[]> {
    return lagOf(consumer, { hub: this.hub, checkpoints: this.checkpoints, table: this.table(consumer) });
  }

  poison({ poison }: Workload): PoisonStore {
    return new PoisonStore(this.#connections.container(poison));
  }

  parking({ parking, poison }: Workload): ParkingStore {
    return parkingStore(this.#connections.table(parking), this.#connections.container(poison));
  }

  breakerNote({ poison }: Tier): BlobBreakerNoteStore {
    return new BlobBreakerNoteStore(this.#connections.container(poison));
  }

  redriveQueue({ redrive }: Consumer): QueueClient {
    const { address, credential } = this.#connections.resolve(redrive, "endpoint");
    return new QueueClient(address, credential);
  }

  restartPage({ key }: Workload): string {
    return this.#connections.resolve(foundationOf(this.outputs, key).restartPages[key] ?? "", "endpoint").address;
  }

  publish(event: BreakerEvent): Promise<void> {
    return publisher(this.#connections, foundationOf(this.outputs, event.data.app).breakerEvents)(event);
  }

  async site({ appId }: Workload): Promise<Site> {
    return ((await this.manage(appId, SITES_API_VERSION)) as { properties: Site }).properties;
  }

  /** Counts by name, from Application Insights. */
  async ask(query: keyof typeof QUERIES): Promise<Map<string, number>> {
    const answers = foundationsOf(this.outputs).map(async ({ insightsId }) => {
      const answer = await this.manage(`${insightsId}/query`, INSIGHTS_API_VERSION, { query: QUERIES[query] });
      return (answer as { tables: { rows: [string, number][] }[] }).tables[0]?.rows ?? [];
    });
    return new Map((await Promise.all(answers)).flat());
  }

  /** A GET of Resource Manager, or with `json` a POST. */
  manage(path: string, apiVersion: string, json?: object): Promise<unknown> {
    return this.#connections.endpoint(ARM + path, SCOPES.management, apiVersion)(json && { method: "POST", json });
  }

  async close(): Promise<void> {
    await Promise.all([this.#bus?.close(), this.#hub?.close()]);
  }

  #client(): ServiceBusClient {
    return (this.#bus ??= serviceBusClient(this.#connections.namespace(this.queue.fullyQualifiedNamespace)));
  }
}
