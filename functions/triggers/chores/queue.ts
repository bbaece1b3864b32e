import type { ServiceBusSender } from "@azure/service-bus";
import { SCOPES } from "../../azure/connections";
import { resend, Subscription } from "../../azure/topic";
import { EXTRA_TICKET, RESERVED, tierAbove } from "../../contract/routing";
import { CONNECTIONS, type WatchedQueue, type WatchedTier } from "../../contract/settings";
import { type AgingPorts, promote } from "../../runtime/watcher/aging";
import { tierHoldings } from "../../runtime/watcher/draining";
import { missingTickets } from "../../runtime/watcher/tickets";
import { clock, connections, emitter, withBirth } from "../environment";
import { type Chore, mark, tableOf } from "./chore";

const SERVICE_BUS_API_VERSION = "2024-01-01";
const PROMOTION_LOCK_MS = 60_000;

/** Promotes old messages, makes up a pool's tickets, and says when a draining tier is empty. */
export function queueChores({ topic: topicName, pooled, tiers: watched }: WatchedQueue): Chore[] {
  const bus = connections.serviceBus(CONNECTIONS.serviceBus);
  const topic = bus.createSender(topicName);
  const tiers = watched.map((tier) => ({
    ...tier,
    table: tableOf(tier.app),
    // Only aging takes messages, and so has to know a stray.
    source: new Subscription(bus, topicName, tier.promoteAfterMs ? withBirth(tier) : tier, PROMOTION_LOCK_MS),
  }));

  const promotions = tiers.flatMap((lower, index): Chore[] => {
    const upper = tiers[tierAbove(tiers, index)];
    const ports: AgingPorts = {
      clock,
      emit: emitter(lower.app),
      resend: (delivery, tier) => resend(topic, delivery, tier),
    };
    return upper && lower.promoteAfterMs !== undefined ? [() => promote(lower, upper, ports)] : [];
  });
  const marks = tiers
    .filter(({ draining }) => draining)
    .map(({ tier, subscription, source }): Chore => {
      const deadLetters = new Subscription(bus, topicName, { tier, subscription, deadLetters: true }, 0);
      return () => mark(tier, tierHoldings(source, deadLetters));
    });
  return [...promotions, ...marks, ...(pooled ? [ticketChore(tiers, topic)] : [])];
}

function ticketChore(tiers: readonly WatchedTier[], topic: ServiceBusSender): Chore {
  const subscriptions = connections.endpoint(CONNECTIONS.subscriptions, SCOPES.management, SERVICE_BUS_API_VERSION);
  return async () => {
    const { value } = (await subscriptions()) as {
      value: { name: string; properties: { countDetails: { activeMessageCount: number } } }[];
    };
    const counts = new Map(
      value.map(({ name, properties }) => [name.toLowerCase(), properties.countDetails.activeMessageCount]),
    );
    const { missing, tickets, pulls } = missingTickets(tiers, counts, clock.now());
    if (missing === 0) return;
    const ticket = {
      body: Buffer.from("ticket"),
      applicationProperties: { [RESERVED.tier]: EXTRA_TICKET, [RESERVED.pulls]: pulls },
    };
    await topic.sendMessages(Array.from({ length: tickets }, () => ticket));
    emitter(tiers[0]?.app ?? "")({ signal: "tickets", missing });
  };
}
