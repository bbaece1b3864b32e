import type { ServiceBusSender } from "@azure/service-bus";
import type { ContainerClient } from "@azure/storage-blob";
import type { QueueClient } from "@azure/storage-queue";
import { fieldsOf } from "../runtime/describe";
import { deliveryOf } from "../runtime/item";
import { PoisonStore } from "./poison-store";
import { resend } from "./topic";

/**
 * Sends a tier's poison records back to that tier alone, and returns how many. A record is removed only after its
 * message is accepted, so an interruption can repeat one but not lose it.
 */
export async function redriveTier(poison: ContainerClient, topic: ServiceBusSender): Promise<number> {
  const store = new PoisonStore(poison);
  const tooLarge: string[] = [];
  let count = 0;
  for await (const name of store.names()) {
    const stored = await store.get(name);
    if (!stored) continue;
    const { position, app } = stored.record;
    if (position.kind !== "message") throw new Error(`${app} is a stream consumer: use redriveConsumer.`);
    try {
      await resend(topic, { ...deliveryOf(stored.record), position }, position.tier);
    } catch (error) {
      if (fieldsOf(error).code !== "MessageSizeExceeded") throw error;
      tooLarge.push(name);
      continue;
    }
    await store.remove(stored);
    count++;
  }
  if (tooLarge.length > 0)
    throw new Error(
      `${count} were redriven. These are kept, as they have no room for the properties that address them: ${tooLarge.join(", ")}`,
    );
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
