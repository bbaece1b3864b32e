import type { ServiceBusSender } from "@azure/service-bus";
import { readCounts } from "../../azure/counts";
import { resend, serviceBusClient, Subscription } from "../../azure/topic";
import { EXTRA_TICKET, RESERVED, tierAbove, UNROUTED } from "../../contract/routing";
import { CONNECTIONS, type WatchedQueue, type WatchedTier } from "../../contract/settings";
import { type AgingPorts, promote } from "../../runtime/watcher/aging";
import { waitingInTier } from "../../runtime/watcher/backlog";
import { tierHoldings } from "../../runtime/watcher/draining";
import { missingTickets } from "../../runtime/watcher/tickets";
import { clock, connections, emitter, withBirth } from "../environment";
import { type Chore, everyMinute, mark, reportBacklog, tableOf } from "./chore";

const PROMOTION_LOCK_MS = 60_000;

/** Measures backlogs, promotes old messages, makes up a pool's tickets, and says when a draining tier is empty. */
export function queueChores({ topic: topicName, pooled, tiers: watched }: WatchedQueue, watcher: string): Chore[] {
  const bus = serviceBusClient(connections.namespace(CONNECTIONS.serviceBus));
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
  const unrouted = new Subscription(bus, topicName, { tier: UNROUTED, subscription: UNROUTED }, 0);
  const measure = everyMinute(async () => {
    const [counts, now] = [await readCounts(connections, CONNECTIONS.subscriptions), clock.now()];
    for (const tier of tiers)
      await reportBacklog(
        tier.app,
        await waitingInTier(tier, counts.get(tier.subscription.toLowerCase()), tier.source, now),
      );
    // Nothing is meant to work it off.
    const kept = await waitingInTier({ tier: UNROUTED, paused: true }, counts.get(UNROUTED), unrouted, now);
    emitter(watcher)({ signal: "backlog", ...kept, poisoned: 0 });
  });
  return [measure, ...promotions, ...marks, ...(pooled ? [ticketChore(tiers, topic)] : [])];
}

function ticketChore(tiers: readonly WatchedTier[], topic: ServiceBusSender): Chore {
  return async () => {
    const counts = await readCounts(connections, CONNECTIONS.subscriptions);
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
