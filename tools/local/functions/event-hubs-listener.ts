import type { CheckpointStore, HubAddress } from "../../../functions/azure/event-hubs/checkpoints";
import { dotNetId } from "../amqp/dotnet";
import type { Hub, Partition, StoredEvent } from "../event-hubs/hub";
import { available, bindAndInvoke, type Listener, pause } from "./listener";
import type { TypedData } from "./protocol";
import { eventBodies, json, properties, zoneless } from "./wire";

// Stands for the network's delay, which is what lets events gather into batches.
const GATHER_MS = 25;

/**
 * Shares a hub's partitions among an app's instances, as azure-sdk-for-net's EventProcessor and
 * EventHubListener.PartitionProcessor do, with their unkind parts:
 * - a batch is checkpointed when its retries end, whether or not it succeeded;
 * - an instance that loses a partition learns of it only after its batch, so it goes on retrying, and then checkpoints.
 */
export class ConsumerGroupListener {
  readonly #members: Listener[] = [];
  readonly #owners = new Map<Partition, { listener: Listener; lost: AbortController }>();

  constructor(
    private readonly hub: Hub,
    private readonly address: HubAddress & { readonly group: string },
    private readonly checkpoints: CheckpointStore,
  ) {}

  join(listener: Listener): void {
    this.#members.push(listener);
    listener.stopping.addEventListener("abort", () => {
      this.#members.splice(this.#members.indexOf(listener), 1);
      for (const owner of this.#owners.values()) if (owner.listener === listener) owner.lost.abort();
      // Balanced a tick later, so that when the whole app stops, no partition goes to an instance that is about to stop.
      setImmediate(() => this.#balance());
    });
    this.#balance();
  }

  #balance(): void {
    this.hub.partitions.forEach((partition, index) => {
      const listener = this.#members[index % this.#members.length];
      const owner = this.#owners.get(partition);
      if (!listener || listener === owner?.listener) return;
      owner?.lost.abort();
      const lost = new AbortController();
      this.#owners.set(partition, { listener, lost });
      this.#pump(listener, partition, lost.signal).catch(listener.crash);
    });
  }

  async #pump(listener: Listener, partition: Partition, ended: AbortSignal): Promise<void> {
    const { group } = this.address;
    const { maxEventBatchSize: batchSize = 100, initialOffsetOptions } = listener.host.extensions?.eventHubs ?? {};
    const checkpoint = await this.checkpoints.read(group, partition.id);
    const since =
      initialOffsetOptions?.type === "fromEnqueuedTime" ? Date.parse(initialOffsetOptions.enqueuedTimeUtc) : 0;
    let from = checkpoint === undefined ? undefined : checkpoint + 1;
    while (!ended.aborted) {
      const events = partition.read(
        from ?? partition.find(({ enqueuedAt }) => enqueuedAt.getTime() >= since),
        batchSize,
      );
      const last = events.at(-1);
      if (!last) {
        await available(partition, ended);
        await pause(GATHER_MS, ended);
        continue;
      }
      await this.#execute(listener, partition, events);
      if (listener.stopping.aborted) return;
      await this.checkpoints.write(group, { ...last, partitionId: partition.id });
      partition.reached.set(group, Math.max(last.sequenceNumber, partition.reached.get(group) ?? -1));
      from = last.sequenceNumber + 1;
    }
  }

  async #execute(listener: Listener, partition: Partition, events: StoredEvent[]): Promise<void> {
    const { retryOptions } = listener.metadata;
    if (retryOptions && retryOptions.retryStrategy !== "fixedDelay")
      throw new Error(`The local host does not implement ${retryOptions.retryStrategy}.`);
    const messages = events.map(({ message }) => message);
    const bind = (): TypedData => eventBodies(listener.binding, messages);
    const { fullyQualifiedNamespace, hub, group } = this.address;
    const metadata = {
      PartitionContext: json({
        FullyQualifiedNamespace: fullyQualifiedNamespace,
        EventHubName: hub,
        ConsumerGroup: group,
        PartitionId: partition.id,
      }),
      PropertiesArray: json(events.map(({ message }) => properties(message.application_properties))),
      SystemPropertiesArray: json(events.map(systemProperties)),
    };
    for (let retryCount = 0; !listener.stopping.aborted; retryCount++) {
      if (await bindAndInvoke(listener, bind, metadata, retryCount)) return;
      if (!retryOptions || retryCount === retryOptions.maxRetryCount) return;
      await pause((retryOptions.delayInterval?.seconds ?? 0) * 1000, listener.stopping);
    }
  }
}

// EventHubTriggerBindingStrategy.GetSystemPropertiesForBinding, over the SDK's AmqpSystemProperties.
function systemProperties({ message, sequenceNumber, offset, partitionKey, enqueuedAt }: StoredEvent): object {
  return {
    "message-id": dotNetId(message.message_id),
    "correlation-id": dotNetId(message.correlation_id),
    "content-type": message.content_type,
    subject: message.subject,
    ...properties(message.message_annotations),
    SequenceNumber: sequenceNumber,
    Offset: Number(offset),
    PartitionKey: partitionKey ?? null,
    EnqueuedTimeUtc: zoneless(enqueuedAt),
  };
}
