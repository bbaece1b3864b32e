import { subscribe } from "node:diagnostics_channel";
import type { Socket } from "node:net";
import { app } from "@azure/functions";
import { PoisonStore } from "../azure/poison-store";
import { serviceBusClient, Subscription } from "../azure/topic";
import { EXTRA_TICKET, RESERVED, TICKETS } from "../contract/routing";
import { connectionFor, CONNECTIONS, MAIN_FUNCTION, type PoolSettings } from "../contract/settings";
import { poolTimingOf } from "../contract/timing";
import { MessageConsumer } from "../runtime/message-consumer";
import { Pool } from "../runtime/pool/pool";
import type { UserCode } from "../runtime/processor";
import { clock, connections, emitter, readSettings, withBirth } from "./environment";
import { utc } from "./metadata";
import { keepWireMetadata, wireMetadata } from "./wire";
import { BINARY, startWorker } from "./worker";

/**
 * The app that all tiers share. Flex would scale a trigger for each tier on instances of its own, so there is one,
 * on the tickets.
 */
export function register(handlers: Readonly<Record<string, UserCode>>): void {
  const settings = readSettings() as PoolSettings;
  const createProcessor = startWorker(settings, Math.max(...settings.tiers.map(({ timeoutMs }) => timeoutMs)));
  // Nagle's algorithm would hold each small request back for up to 40 ms. The SDK has no option for it.
  subscribe("net.client.socket", (message) => (message as { socket: Socket }).socket.setNoDelay());
  const bus = serviceBusClient(connections.namespace(CONNECTIONS.serviceBus));
  // A tier's settings can reach the app before its code does, or after. Until both have, its messages wait.
  const known = settings.tiers.flatMap((tier) => {
    const code = handlers[tier.tier];
    return code ? [{ tier, code }] : [];
  });
  const { functionTimeout } = poolTimingOf(settings);
  const tiers = known.map(({ tier, code }) => ({
    source: new Subscription(bus, settings.topic, withBirth(tier), functionTimeout),
    consumer: new MessageConsumer(
      createProcessor(code, new PoisonStore(connections.container(connectionFor("Poison", tier.tier))), tier),
    ),
  }));
  const pool = new Pool({ ...settings, tiers: known.map(({ tier }) => tier) }, tiers, {
    clock,
    emit: emitter(settings.app),
  });

  app.serviceBusTopic(MAIN_FUNCTION, {
    connection: CONNECTIONS.serviceBus,
    topicName: settings.topic,
    subscriptionName: TICKETS,
    ...BINARY,
    async handler(_body, context) {
      const metadata = wireMetadata(context);
      const properties = (metadata("ApplicationProperties") ?? {}) as Record<string, unknown>;
      const pulls = properties[RESERVED.tier] === EXTRA_TICKET ? Number(properties[RESERVED.pulls]) : 1;
      const ticket = {
        pulls,
        enqueuedAt: utc(metadata("EnqueuedTimeUtc")),
        deliveryCount: Number(metadata("DeliveryCount")),
      };
      await pool.redeem(ticket, context.log.bind(context));
    },
  });
  app.hook.appTerminate(() => pool.interrupt());
  keepWireMetadata();
}
