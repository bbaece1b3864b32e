import { app } from "@azure/functions";
import { SCOPES } from "../azure/connections";
import { publisher } from "../azure/event-grid";
import { AzureTable } from "../azure/table";
import { resend, Subscription } from "../azure/topic";
import { SITES_API_VERSION } from "../contract/breaker";
import { EXTRA_TICKET, RESERVED } from "../contract/routing";
import { connectionFor, CONNECTIONS, MAIN_FUNCTION, type WatcherSettings } from "../contract/settings";
import { type AgingPorts, promote } from "../runtime/watcher/aging";
import { missingTickets } from "../runtime/watcher/tickets";
import { watch } from "../runtime/watcher/watch";
import { clock, connections, emitter, readSettings } from "./environment";

type Chore = () => Promise<void>;

const SERVICE_BUS_API_VERSION = "2024-01-01";
const PROMOTION_LOCK_MS = 60_000;

/** The timer app that no breaker stops. */
export function register(): void {
  const settings = readSettings() as WatcherSettings;
  const chores = [...appChores(settings), ...(settings.queue ? queueChores(settings.queue) : [])];

  app.timer(MAIN_FUNCTION, {
    schedule: settings.everySeconds < 60 ? `*/${settings.everySeconds} * * * * *` : "0 * * * * *",
    useMonitor: false,
    async handler() {
      // One chore's trouble must not leave the others undone.
      const failure = (await Promise.allSettled(chores.map((chore) => chore()))).find(
        (result) => result.status === "rejected",
      );
      if (failure) throw failure.reason;
    },
  });
}

function tableOf(name: string): AzureTable {
  return new AzureTable(connections.table(connectionFor("State", name)));
}

function appChores(settings: WatcherSettings): Chore[] {
  const publish = publisher(connections);
  return settings.apps.map((each) => {
    const site = connections.endpoint(connectionFor("Site", each.app), SCOPES.management, SITES_API_VERSION);
    const isRunning = async (): Promise<boolean> =>
      ((await (await site()).json()) as { properties: { state: string } }).properties.state === "Running";
    const watched = { ...each, isRunning, table: tableOf(each.app), emit: emitter(each.app) };
    return () => watch(watched, settings, { clock, publish });
  });
}

function queueChores({ topic: topicName, pooled, tiers }: NonNullable<WatcherSettings["queue"]>): Chore[] {
  const bus = connections.serviceBus(CONNECTIONS.serviceBus);
  const topic = bus.createSender(topicName);
  const aging = tiers.map((tier) => ({
    ...tier,
    table: tableOf(tier.app),
    source: new Subscription(bus, topicName, tier, PROMOTION_LOCK_MS),
  }));
  const promotions = aging.flatMap((lower, index): Chore[] => {
    const upper = aging[index - 1];
    const ports: AgingPorts = {
      clock,
      emit: emitter(lower.app),
      resend: (delivery, tier) => resend(topic, delivery, tier),
    };
    return upper && lower.promoteAfterMs !== undefined ? [() => promote(lower, upper, ports)] : [];
  });
  if (!pooled) return promotions;

  const subscriptions = connections.endpoint(CONNECTIONS.subscriptions, SCOPES.management, SERVICE_BUS_API_VERSION);
  const topUp: Chore = async () => {
    const { value } = (await (await subscriptions()).json()) as {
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
  return [...promotions, topUp];
}
