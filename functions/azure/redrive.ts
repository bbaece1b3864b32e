import type { ServiceBusSender } from "@azure/service-bus";
import type { ContainerClient } from "@azure/storage-blob";
import type { QueueClient } from "@azure/storage-queue";
import { RESERVED } from "../contract/routing";
import { PoisonStore } from "./poison-store";

/**
 * Sends a tier's poison records back to that tier alone, and returns how many. A record is removed only after its
 * message is accepted, so an interruption can repeat one but not lose it.
 */
export async function redriveTier(poison: ContainerClient, topic: ServiceBusSender): Promise<number> {
  const store = new PoisonStore(poison);
  let count = 0;
  for await (const name of store.names()) {
    const stored = await store.get(name);
    if (!stored) continue;
    const { id, position, enqueuedAt, body, properties, headers, app } = stored.record;
    if (position.kind !== "message") throw new Error(`${app} is a stream consumer: use redriveConsumer.`);
    await topic.sendMessages({
      ...headers,
      messageId: id,
      body: Buffer.from(body, "base64"),
      applicationProperties: {
        ...properties,
        [RESERVED.tier]: position.tier,
        [RESERVED.enqueuedAt]: enqueuedAt,
        [RESERVED.sequenceNumber]: position.sequenceNumber,
        [RESERVED.redriven]: true,
      },
    });
    await store.remove(stored);
    count++;
  }
  return count;
}

/**
 * Asks a consumer to run its poison records again, and returns how many. They go by name through its own queue,
 * because every consumer would see them on the hub. The consumer removes each record that it handles.
 */
export async function redriveConsumer(poison: ContainerClient, queue: QueueClient): Promise<number> {
  let count = 0;
  for await (const name of new PoisonStore(poison).names()) {
    await queue.sendMessage(name, { messageTimeToLive: -1 });
    count++;
  }
  return count;
}
