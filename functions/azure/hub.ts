import { EventHubConsumerClient, type Subscription } from "@azure/event-hubs";
import type { HubEvent, HubReader, PartitionBounds } from "../runtime/ports";
import type { Resolved } from "./connections";
import { bounded } from "./requests";

const DEFAULT_GROUP = EventHubConsumerClient.defaultConsumerGroupName;
const WAIT_SECONDS = 10;

/** Looks at a hub without taking a partition from anyone. Nothing connects until the first call. */
export class Hub implements HubReader {
  readonly #clients = new Map<string, EventHubConsumerClient>();

  constructor(
    private readonly namespace: Resolved,
    private readonly name: string,
  ) {}

  async partitions(): Promise<PartitionBounds[]> {
    const client = this.#client(DEFAULT_GROUP);
    return Promise.all(
      (await client.getPartitionIds(bounded())).map(async (partitionId) => {
        const found = await client.getPartitionProperties(partitionId, bounded());
        const last = found.lastEnqueuedSequenceNumber;
        const first = found.isEmpty ? last + 1 : found.beginningSequenceNumber;
        return { partitionId, first, last, lastAt: found.lastEnqueuedOnUtc };
      }),
    );
  }

  // A group refuses us while an app reads through it. $Default is free, unless the hub's owner uses it.
  async firstFrom(partitionId: string, from: number | Date, group: string): Promise<HubEvent | undefined> {
    return (await this.#readOne(DEFAULT_GROUP, partitionId, from)) ?? this.#readOne(group, partitionId, from);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#clients.values()].map((client) => client.close()));
  }

  async #readOne(group: string, partitionId: string, from: number | Date): Promise<HubEvent | undefined> {
    const startPosition = {
      ...(from instanceof Date ? { enqueuedOn: from } : { sequenceNumber: from }),
      isInclusive: true,
    };
    let reading: Subscription | undefined;
    const event = await new Promise<HubEvent | undefined>((resolve) => {
      reading = this.#client(group).subscribe(
        partitionId,
        {
          processEvents: ([first]) =>
            Promise.resolve(
              resolve(
                first && {
                  sequenceNumber: first.sequenceNumber,
                  offset: first.offset,
                  enqueuedAt: first.enqueuedTimeUtc,
                },
              ),
            ),
          processError: () => Promise.resolve(resolve(undefined)),
        },
        { startPosition, prefetchCount: 1, maxWaitTimeInSeconds: WAIT_SECONDS, skipParsingBodyAsJson: true },
      );
    });
    await reading?.close();
    return event;
  }

  #client(group: string): EventHubConsumerClient {
    const { address, credential } = this.namespace;
    const client =
      this.#clients.get(group) ??
      (credential
        ? new EventHubConsumerClient(group, address, this.name, credential)
        : new EventHubConsumerClient(group, address, this.name));
    this.#clients.set(group, client);
    return client;
  }
}
