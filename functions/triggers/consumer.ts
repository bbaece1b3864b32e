import { app } from "@azure/functions";
import { readCheckpoint } from "../azure/checkpoints";
import { PoisonStore } from "../azure/poison-store";
import { CONNECTIONS, type ConsumerSettings, MAIN_FUNCTION, REDRIVE_FUNCTION } from "../contract/settings";
import { deliveryOf } from "../runtime/item";
import { MessageConsumer } from "../runtime/message-consumer";
import type { UserCode } from "../runtime/processor";
import { StreamConsumer } from "../runtime/stream/stream-consumer";
import { batchOf } from "./deliveries";
import { connections, readSettings } from "./environment";
import { keepWireMetadata, wireMetadata } from "./wire";
import { BINARY, startWorker } from "./worker";

/** A stream consumer's app: the hub, and the queue that brings back its own poison records. */
export function register(code: UserCode): void {
  const settings = readSettings() as ConsumerSettings;
  const { fullyQualifiedNamespace, hub, group } = settings;
  const poison = new PoisonStore(connections.container(CONNECTIONS.poison));
  const checkpoints = connections.container(CONNECTIONS.checkpoints);
  const processor = startWorker(settings)(code, poison);
  const stream = new StreamConsumer(processor, group, (partitionId) =>
    readCheckpoint(checkpoints, { fullyQualifiedNamespace, hub, group, partitionId }),
  );
  const redriven = new MessageConsumer(processor);

  app.eventHub(MAIN_FUNCTION, {
    connection: CONNECTIONS.eventHubs,
    eventHubName: hub,
    consumerGroup: group,
    cardinality: "many",
    ...BINARY,
    // The host checkpoints a batch that failed, too, once its retries run out. So they never do.
    retry: { strategy: "fixedDelay", maxRetryCount: -1, delayInterval: { seconds: 1 } },
    async handler(bodies, context) {
      const batch = { ...batchOf(bodies, wireMetadata(context)), retryCount: context.retryContext?.retryCount ?? 0 };
      await stream.consume(batch, context.log.bind(context));
    },
  });

  app.storageQueue(REDRIVE_FUNCTION, {
    connection: CONNECTIONS.redrive,
    queueName: settings.redriveQueue,
    async handler(name, context) {
      const stored = await poison.get(String(name));
      // Asked for twice, and handled already.
      if (!stored) return;
      const deliveryCount = Number(wireMetadata(context)("DequeueCount"));
      const outcome = await redriven.consume(deliveryOf(stored.record), deliveryCount, context.log.bind(context));
      if (outcome === "done") await poison.remove(stored);
    },
  });

  app.hook.appTerminate(async () => {
    await Promise.all([stream.interrupt(), redriven.interrupt()]);
  });
  keepWireMetadata();
}
