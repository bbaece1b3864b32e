import { app } from "@azure/functions";
import { CheckpointStore } from "../azure/checkpoints";
import { PoisonStore } from "../azure/poison-store";
import type { ConsumerModule } from "../contract/handler";
import { CONNECTIONS, type ConsumerSettings, MAIN_FUNCTION, REDRIVE_FUNCTION } from "../contract/settings";
import { deliveryOf } from "../runtime/item";
import { MessageConsumer } from "../runtime/message-consumer";
import { inheritCheckpoints } from "../runtime/stream/inherit";
import { StreamConsumer } from "../runtime/stream/stream-consumer";
import { streamHandling } from "../runtime/stream/stream-handling";
import { batchOf } from "./deliveries";
import { connections, readSettings } from "./environment";
import { keepWireMetadata, wireMetadata } from "./wire";
import { BINARY, startWorker } from "./worker";

/** A stream consumer's app: the hub, and the queue that brings back its own poison records. */
export function register(module: ConsumerModule): void {
  const settings = readSettings() as ConsumerSettings;
  const { hub, group, inheritsFrom, drainsAt } = settings;
  const poison = new PoisonStore(connections.container(CONNECTIONS.poison));
  const checkpoints = new CheckpointStore(connections.container(CONNECTIONS.checkpoints), settings);
  const { processor, run } = streamHandling(module, settings, (code) => startWorker(settings)(code, poison));
  const stream = new StreamConsumer(processor, {
    group,
    run,
    readCheckpoint: (partitionId) => checkpoints.read(group, partitionId),
    drainsAt: drainsAt ? Date.parse(drainsAt) : undefined,
  });
  const redriven = new MessageConsumer(processor);

  // The host waits for this before it reads a checkpoint, and does not start if it throws.
  if (inheritsFrom)
    app.hook.appStart(() => inheritCheckpoints({ group, from: inheritsFrom }, processor.ports.table, checkpoints));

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
