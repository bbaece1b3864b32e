import { setTimeout } from "node:timers/promises";
import { EventHubProducerClient } from "@azure/event-hubs";
import { ServiceBusClient, type ServiceBusSender } from "@azure/service-bus";
import { type OutgoingMessage, QueueProducer } from "../../../functions/azure/producer";
import type { PropertyValue } from "../../../functions/runtime/shapes/poison";
import { PRIORITY, priorityOf } from "../../../functions/contract/routing";
import type { Hub } from "../../local/event-hubs/hub";
import type { LocalStack } from "../../local/stack";
import { outputsOf } from "../../plan/graph";
import type { Sent } from "./ledger";
import type { Fault, Payload } from "./payload";

/** An item's fault, or its whole body, by its number. */
export type Script = (index: number) => Fault | Buffer | undefined;

export type Properties = Record<string, PropertyValue>;

/** What a shared pool goes by. */
export const POOL = "pool";

const EVENTS_PER_SECOND = 100;
const KEYS = Array.from({ length: 64 }, (_, index) => `key-${index}`);
const KEYS_PER_PARTITION = 5;
const MESSAGES_PER_SEND = 250;

/** Sends with the real SDKs, and remembers what the broker accepted. */
export class Traffic {
  readonly sent: Sent[] = [];
  /** Events have partition keys, and are in order only within each. */
  keyed = false;
  readonly #bus: ServiceBusClient | undefined;
  readonly #topic: ServiceBusSender | undefined;
  readonly #hub: EventHubProducerClient | undefined;
  #producer: QueueProducer<string> | undefined;
  #events = 0;
  #refs = 0;

  constructor(
    private readonly stack: LocalStack,
    /** The consumer whose arrivals count. */
    private readonly consumer: string,
  ) {
    const { serviceBus, eventHubs, topic, hub } = stack.addresses;
    this.#bus = serviceBus ? new ServiceBusClient(serviceBus) : undefined;
    this.#topic = topic ? this.#bus?.createSender(topic) : undefined;
    this.#hub = eventHubs && hub ? new EventHubProducerClient(eventHubs, hub) : undefined;
  }

  get topic(): ServiceBusSender {
    if (!this.#topic) throw new Error("This stack has no tiers.");
    return this.#topic;
  }

  get producer(): QueueProducer<string> {
    const { serviceBus, storage } = this.stack.addresses;
    const { order = [], outcomes } = outputsOf(this.stack.plan).messages ?? {};
    const address = { connectionString: serviceBus ?? "", storage: outcomes ? storage : undefined };
    return (this.#producer ??= new QueueProducer(address, order));
  }

  async messages(
    tier: string,
    count: number,
    script?: Script,
    properties: Properties = { [PRIORITY]: priorityOf(tier) },
  ): Promise<Sent[]> {
    const items = Array.from({ length: count }, (_, index) => this.#item(this.#appOf(tier), script?.(index)));
    for (let start = 0; start < count; start += MESSAGES_PER_SEND) {
      const some = items.slice(start, start + MESSAGES_PER_SEND);
      await this.topic.sendMessages(
        some.map(({ ref, bytes }) => ({ messageId: ref, body: bytes, applicationProperties: properties })),
      );
      this.sent.push(...some);
    }
    return items;
  }

  /** Sends a list through Switchyard's own producer. Each message's id is its ref. */
  async produce(
    tier: string,
    payloads: readonly (Payload & Record<string, unknown>)[],
    options: Pick<OutgoingMessage<Buffer>, "key" | "delay"> = {},
  ): Promise<Sent[]> {
    const app = this.#appOf(tier);
    const items = payloads.map((payload) => ({ ref: payload.ref, app, bytes: Buffer.from(JSON.stringify(payload)) }));
    const messages = items.map(({ ref, bytes }) => ({ ...options, id: ref, body: bytes }));
    await this.producer.send(tier, messages);
    this.sent.push(...items);
    return items;
  }

  /** A steady stream, dealt round the partitions, until `count` are sent or `until` resolves. */
  async events(count: number, script?: Script, until?: Promise<unknown>): Promise<Sent[]> {
    const partitions = this.#stream.hub.partitions.length;
    const end = (): number => (count = 0);
    until?.then(end, end);
    const items: Sent[] = [];
    for (const start = Date.now(); items.length < count;) {
      const index = this.#events % partitions;
      const round = Math.floor(this.#events++ / partitions);
      const item = await this.#event(index, round, script?.(items.length));
      items.push(item);
      const early = start + (items.length * 1000) / EVENTS_PER_SECOND - Date.now();
      if (early > 0) await setTimeout(early);
    }
    return items;
  }

  /** Events that wait for each other in every mode: they have one partition and one key. */
  async inLine(partition: number, faults: readonly (Fault | undefined)[]): Promise<Sent[]> {
    const items: Sent[] = [];
    for (const fault of faults) items.push(await this.#event(partition, 0, fault));
    return items;
  }

  /** Keeps the stream flowing while `story` runs. */
  async during(story: () => Promise<unknown>, script?: Script): Promise<void> {
    const told = story();
    await Promise.all([this.events(Infinity, script, told), told]);
  }

  async close(): Promise<void> {
    await Promise.all([this.#bus?.close(), this.#hub?.close(), this.#producer?.close()]);
  }

  get #stream(): { producer: EventHubProducerClient; hub: Hub } {
    const hub = this.stack.services.eventHubs?.entity;
    if (!this.#hub || !hub) throw new Error("This stack has no stream.");
    return { producer: this.#hub, hub };
  }

  async #event(index: number, round: number, content: Fault | Buffer | undefined): Promise<Sent> {
    const { producer, hub } = this.#stream;
    const partitionKey = this.keyed
      ? KEYS.filter((key) => hub.indexOf(key) === index)[round % KEYS_PER_PARTITION]
      : undefined;
    const partition = String(index);
    const item = { ...this.#item(this.consumer, content), partition, orderKey: partitionKey ?? partition };
    await producer.sendBatch([{ body: item.bytes }], partitionKey ? { partitionKey } : { partitionId: partition });
    this.sent.push(item);
    return item;
  }

  #appOf(tier: string): string {
    return this.stack.apps.has(`messages-${POOL}`) ? POOL : tier;
  }

  #item(app: string, content: Fault | Buffer | undefined): Sent {
    const ref = `item-${++this.#refs}`;
    return {
      ref,
      app,
      bytes: Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify({ ref, fault: content })),
    };
  }
}
