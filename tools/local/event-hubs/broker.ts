import rhea, { type Message, type Sender } from "rhea";
import type { Access } from "../access";
import { annotation } from "../amqp/messages";
import { authorise, notFound, notImplemented, Refusal } from "../amqp/refusals";
import type { Broker, Source } from "../amqp/server";
import type { Hub, Partition, StoredEvent } from "./hub";

const STARTED = new Date();

// learn.microsoft.com/azure/event-hubs/event-hubs-quotas
const MAX_READERS_WITHOUT_EPOCH = 5;
// Azure allows this for each consumer group, but a request names none, so here they all share it.
const MAX_RUNTIME_CALLS_PER_SECOND = 50;

/** A hub as the Event Hubs SDKs see it. */
export class EventHubsBroker implements Broker {
  /** The Standard tier's limit. */
  readonly maxBytes = 1024 * 1024;
  /** By group and partition, what ends each reader that has no epoch. */
  readonly #readers = new Map<string, AbortSignal[]>();
  #runtimeCallTimes: number[] = [];

  constructor(
    private readonly hub: Hub,
    private readonly access: Access,
  ) {}

  openTarget(address: string, principal: string | undefined): (messages: Message[], envelope: Message) => void {
    const [, hub, partitionId] = /^([^/]+)(?:\/partitions\/(\d+))?$/.exec(address) ?? [];
    this.#check(hub, address);
    const partition = partitionId === undefined ? undefined : this.#partition(partitionId);
    authorise(this.access, principal, "hub/send", this.hub.id);
    return (messages, envelope) =>
      this.hub.publish(
        messages,
        (annotation(envelope, "x-opt-partition-key") ?? undefined) as string | undefined,
        partition,
      );
  }

  openSource(address: string, principal: string | undefined, link: Sender, ended: AbortSignal): Source {
    const [, hub, group = "", partitionId = ""] =
      /^([^/]+)\/consumergroups\/([^/]+)\/partitions\/(\d+)$/.exec(address) ?? [];
    this.#check(hub, address);
    if (!this.hub.groups.includes(group)) throw notFound(address);
    const partition = this.#partition(partitionId);
    authorise(this.access, principal, "hub/receive", this.hub.id);
    if (!("com.microsoft:epoch" in ((link.properties as object | undefined) ?? {}))) this.#admitReader(address, ended);

    const selector = (link.source.filter as Record<string, { value?: string }> | undefined)?.[
      "apache.org:selector-filter:string"
    ];
    let from = startOf(partition, selector?.value ?? "");
    return {
      entity: partition,
      next() {
        const [event] = partition.read(from, 1);
        if (!event) return undefined;
        from = event.sequenceNumber + 1;
        return { message: stamped(event) };
      },
    };
  }

  manage(_entity: string, principal: string | undefined, request: Message): unknown {
    const {
      operation,
      type,
      name,
      partition: partitionId,
    } = request.application_properties as Record<string, string | undefined>;
    if (operation !== "READ") throw notImplemented(String(operation));
    this.#check(name?.toLowerCase(), String(name));
    if (!this.access.allows(principal, "hub/send", this.hub.id))
      authorise(this.access, principal, "hub/receive", this.hub.id);
    this.#admitRuntimeCall();
    const { partitions } = this.hub;
    if (type === "com.microsoft:eventhub")
      return {
        name,
        created_at: STARTED,
        georeplication_factor: 1,
        partition_count: partitions.length,
        partition_ids: partitions.map(({ id }) => id),
      };
    const partition = this.#partition(String(partitionId));
    const [last] = partition.read(partition.next - 1, 1);
    return {
      name,
      partition: partition.id,
      begin_sequence_number: partition.first,
      last_enqueued_sequence_number: partition.next - 1,
      last_enqueued_offset: last?.offset ?? "-1",
      last_enqueued_time_utc: last?.enqueuedAt ?? new Date(0),
      is_partition_empty: !last,
    };
  }

  #admitReader(address: string, ended: AbortSignal): void {
    const readers = (this.#readers.get(address) ?? []).filter(({ aborted }) => !aborted);
    if (readers.length >= MAX_READERS_WITHOUT_EPOCH)
      throw new Refusal(
        "amqp:resource-limit-exceeded",
        `A consumer group allows ${MAX_READERS_WITHOUT_EPOCH} receivers on a partition, and ${address} has them.`,
      );
    this.#readers.set(address, [...readers, ended]);
  }

  #admitRuntimeCall(): void {
    const now = Date.now();
    this.#runtimeCallTimes = this.#runtimeCallTimes.filter((time) => now - time < 1000);
    if (this.#runtimeCallTimes.length >= MAX_RUNTIME_CALLS_PER_SECOND)
      throw new Refusal("com.microsoft:server-busy", "There are too many calls for runtime information.");
    this.#runtimeCallTimes.push(now);
  }

  #check(hub: string | undefined, address: string): void {
    if (hub !== this.hub.name.toLowerCase()) throw notFound(address);
  }

  #partition(id: string): Partition {
    const partition = this.hub.partitions.find((each) => each.id === id);
    if (!partition) throw notFound(`${this.hub.name}/Partitions/${id}`);
    return partition;
  }
}

/** A selector such as `amqp.annotation.x-opt-sequence-number > '2'`. */
function startOf(partition: Partition, selector: string): number {
  const [, field, inclusive, bound] = /x-opt-([\w-]+) >(=?) '(.*)'/.exec(selector) ?? [];
  if (!field) return partition.first;
  if (bound === "@latest") return partition.next;
  const valueOf = (event: StoredEvent): number =>
    Number(field === "offset" ? event.offset : field === "enqueued-time" ? event.enqueuedAt : event.sequenceNumber);
  return partition.find((event) => valueOf(event) >= Number(bound) + (inclusive ? 0 : 1));
}

function stamped({ message, partitionKey, sequenceNumber, offset, enqueuedAt }: StoredEvent): Message {
  const message_annotations = {
    ...message.message_annotations,
    ...(partitionKey !== undefined && { "x-opt-partition-key": partitionKey }),
    "x-opt-sequence-number": rhea.types.wrap_long(sequenceNumber),
    "x-opt-offset": offset,
    "x-opt-enqueued-time": enqueuedAt,
  };
  return { ...message, message_annotations };
}
