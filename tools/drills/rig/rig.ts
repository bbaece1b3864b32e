import { setTimeout } from "node:timers/promises";
import type { ContainerClient } from "@azure/storage-blob";
import { redriveConsumer, redriveTier } from "../../../functions/azure/redrive";
import { parkingStore } from "../../../functions/azure/storage/parking";
import { PoisonStore } from "../../../functions/azure/storage/poison-store";
import { AzureTable } from "../../../functions/azure/storage/table";
import { BREAKER_PARTITION, BREAKER_ROW, type BreakerRow } from "../../../functions/contract/breaker";
import { asPoisoned, type ItemRecord } from "../../../functions/runtime/item/records";
import type { PoisonRecord } from "../../../functions/runtime/shapes/poison";
import { subscriptionOf, UNROUTED } from "../../../functions/contract/routing";
import type { ParkingStore } from "../../../functions/runtime/store/parking";
import type { Mail } from "../../local/cloud";
import type { Partition } from "../../local/event-hubs/hub";
import type { App } from "../../local/functions/app";
import type { Subscription } from "../../local/service-bus/subscription";
import type { LocalStack } from "../../local/stack";
import type { Store } from "../../local/storage/storage";
import { outputsOf, type StackOutputs } from "../../plan/graph";
import type { Downstream, DownstreamMode } from "./downstream";
import { type Ledger, ledgerOf, type Sent } from "./ledger";
import type { Arrival } from "./payload";
import { POOL, Traffic } from "./traffic";

/** What was waited for did not happen. */
export class NeverHappened extends Error {}

const PATIENCE_MS = 75_000;
const LOOK_MS = 100;

/** A running stack, its traffic and its downstream, seen from outside. Tiers and consumers go by their names in the stack file. */
export class Rig {
  readonly traffic: Traffic;
  /** Most urgent first. */
  readonly tiers: readonly string[];
  readonly consumers: readonly string[];
  readonly #outputs: StackOutputs;

  constructor(
    readonly stack: LocalStack,
    readonly downstream: Downstream,
  ) {
    this.#outputs = outputsOf(stack.plan);
    this.tiers = this.#outputs.messages?.order ?? [];
    this.consumers = Object.keys(this.#outputs.events?.consumers ?? {});
    this.traffic = new Traffic(stack, this.consumers[0] ?? "");
  }

  /** The app of a tier or a consumer, which for a tier may be the pool, or any app by its own name. */
  app(name: string): App {
    const pool = this.tiers.includes(name) ? [`messages-${POOL}`] : [];
    const app = [`events-consumer-${name}`, `messages-tier-${name}`, `messages-${name}`, name, ...pool]
      .map((key) => this.stack.apps.get(key))
      .find(Boolean);
    if (!app) throw new Error(`There is no app ${name}.`);
    return app;
  }

  store(name: string, kind: "poison" | "parking" | "state" | "redrive"): Store {
    const { messages, events } = this.#outputs;
    const urls: Partial<Record<typeof kind, string>> | undefined = events?.consumers[name] ?? messages?.tiers[name];
    return this.stack.services.storage.find(urls?.[kind] ?? `${name}'s ${kind}`);
  }

  table(name: string): AzureTable {
    return new AzureTable(this.stack.services.storage.table(this.store(name, "state")));
  }

  poisonContainer(name: string): ContainerClient {
    return this.stack.services.storage.container(this.store(name, "poison"));
  }

  parking(name: string): ParkingStore {
    return parkingStore(this.stack.services.storage.table(this.store(name, "parking")), this.poisonContainer(name));
  }

  /** What the watcher says that a draining tier or consumer holds. */
  async holds(name: string): Promise<string | undefined> {
    return (await this.poisonContainer(name).getProperties()).metadata?.holds;
  }

  /** Undefined if it has never opened. */
  async breaker(name: string): Promise<BreakerRow | undefined> {
    return (await this.table(name).get(BREAKER_PARTITION, BREAKER_ROW))?.columns as BreakerRow | undefined;
  }

  poison(): Promise<PoisonRecord[]> {
    return recordsIn(this.#workloads.map((name) => new PoisonStore(this.poisonContainer(name))));
  }

  /** What the parking stores hold, parked items too. A message that is on its way back to its tier is not among them. */
  retrying(): Promise<PoisonRecord[]> {
    return recordsIn(this.#workloads.map((name) => this.parking(name)));
  }

  /** Sends the poisoned items of these tiers and consumers back, and waits until none is left anywhere. */
  async redrive(...names: string[]): Promise<void> {
    for (const name of names) {
      const poison = this.poisonContainer(name);
      if (this.tiers.includes(name)) await redriveTier(poison, this.traffic.topic);
      else await redriveConsumer(poison, this.stack.services.storage.queue(this.store(name, "redrive")));
    }
    await this.until("the poison store is empty", async () => (await this.poison()).length === 0);
  }

  subscription(name: string): Subscription {
    const topic = this.stack.services.serviceBus?.entity;
    const subscription = topic?.subscription(subscriptionOf(name)) ?? topic?.subscription(name);
    if (!subscription) throw new Error(`There is no subscription for ${name}.`);
    return subscription;
  }

  /** Those of `items` that have reached the downstream. */
  arrivalsOf(items: readonly Sent[]): Arrival[] {
    const wanted = new Set(items.map(({ app, ref }) => `${app} ${ref}`));
    return this.downstream.arrivals.filter(({ app, ref }) => wanted.delete(`${app} ${ref}`));
  }

  mails(subject: "Circuit breaker open" | "Stalled" | "Recovered" | "Warning"): Mail[] {
    return this.stack.cloud.mailbox.filter((mail) => mail.subject.startsWith(subject));
  }

  get deadLettered(): number {
    return (this.stack.services.serviceBus?.entity.subscriptions ?? []).reduce(
      (sum, { deadLetters }) => sum + (deadLetters?.size ?? 0),
      0,
    );
  }

  /** Its patience begins anew whenever `progress` grows, so that a slow machine is not taken for a stall. */
  async until<Value>(
    what: string,
    look: () => Value | Promise<Value>,
    progress = (): number => 0,
  ): Promise<NonNullable<Value>> {
    let reached = progress();
    for (let since = Date.now(); Date.now() - since < PATIENCE_MS; await setTimeout(LOOK_MS)) {
      if (progress() > reached) {
        reached = progress();
        since = Date.now();
      }
      const value = await look();
      if (value) return value;
    }
    throw new NeverHappened(what);
  }

  async untilHandled(items: readonly Sent[], what = "the items are handled"): Promise<void> {
    await this.until(what, () => this.arrivalsOf(items).length === items.length, this.#progress);
  }

  async untilStopped(name: string): Promise<void> {
    const app = this.app(name);
    await this.until("the breaker opens and the app stops", () => app.instances.length === 0 && !app.running);
    await app.settled;
  }

  async untilClosed(name: string): Promise<void> {
    await this.until("the breaker closes", async () => (await this.breaker(name))?.state === "closed");
  }

  /** The mail for the breaker's first opening, or for a later one. */
  untilOpenMail(index = 0): Promise<Mail> {
    return this.until("the mail arrives", () => this.mails("Circuit breaker open")[index]);
  }

  /** Waits until work is flowing, and then breaks the downstream. */
  async breakDownstream(mode: DownstreamMode): Promise<void> {
    const before = this.downstream.arrivals.length;
    await this.until("events flow", () => this.downstream.arrivals.length > before + 40);
    await this.downstream.become(mode);
  }

  /** Waits until neither the brokers nor the parking stores hold anything more for any app, whatever became of it. */
  async drained(consumers = this.consumers): Promise<void> {
    const nothingRetrying = async (): Promise<boolean> =>
      (await Promise.all(this.#workloads.map((name) => this.parking(name).isEmpty()))).every(Boolean);
    // Items go round between the two, so the brokers are looked at before and after.
    await this.until(
      "the backlog is drained",
      async () => this.#brokersAreEmpty(consumers) && (await nothingRetrying()) && this.#brokersAreEmpty(consumers),
      this.#progress,
    );
  }

  #brokersAreEmpty(consumers: readonly string[]): boolean {
    const { serviceBus, eventHubs } = this.stack.services;
    const subscriptions = serviceBus?.entity.subscriptions.filter(({ id }) => !id.endsWith(`/${UNROUTED}`)) ?? [];
    const groups = consumers.map((name) => this.#outputs.events?.consumers[name]?.group ?? name);
    const caughtUp = ({ reached, next }: Partition): boolean =>
      groups.every((group) => (reached.get(group) ?? -1) === next - 1);
    return subscriptions.every(({ size }) => size === 0) && (eventHubs?.entity.partitions ?? []).every(caughtUp);
  }

  async ledger(): Promise<Ledger> {
    const poison = await this.poison();
    const retrying = await this.retrying();
    return ledgerOf(this.traffic.sent, this.downstream.arrivals, bodiesOf(poison), bodiesOf(retrying));
  }

  // How many items the downstream has seen. Repeats do not count, so an item that is retried for ever is no progress.
  readonly #progress = (): number =>
    [this.downstream.arrivals, this.downstream.refusals].reduce(
      (sum, all) => sum + new Set(all.map(({ ref }) => ref)).size,
      0,
    );

  get #workloads(): string[] {
    return [...this.tiers, ...this.consumers];
  }
}

async function recordsIn(stores: readonly (PoisonStore | ParkingStore)[]): Promise<PoisonRecord[]> {
  const records: (ItemRecord | undefined)[] = [];
  for (const store of stores) for await (const { name } of store.list()) records.push((await store.get(name))?.record);
  return records.filter((record) => record !== undefined).map(asPoisoned);
}

export function bodiesOf(records: readonly PoisonRecord[]): string[] {
  return records.map(({ body }) => body);
}

/** Opens the link in a mail, as a person or a mail scanner would. Returns what pressing the page's button does. */
export async function openRestartLink({ html }: Mail): Promise<() => Promise<number>> {
  const page = await fetch(attribute(html, "href"));
  const form = attribute(await page.text(), "action");
  return async () => {
    const response = await fetch(form, { method: "POST" });
    await response.text();
    return response.status;
  };
}

function attribute(html: string, name: string): string {
  const value = new RegExp(` ${name}="([^"]*)"`).exec(html)?.[1];
  if (!value) throw new Error(`There is no ${name} in: ${html}`);
  return value.replaceAll("&amp;", "&");
}
