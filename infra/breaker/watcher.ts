import * as pulumi from "@pulumi/pulumi";
import { connectionFor, CONNECTIONS, type WatcherSettings } from "../../functions/contract/settings";
import type { Foundation } from "../foundation/foundation";
import type { Connection } from "../hosting/function-app";
import { declareTimerApp } from "../hosting/timer-app";
import { breakerEventsConnection, type GuardedApp } from "./guarded-app";
import { ARM } from "./workflows/calls";

export interface WatcherArgs {
  readonly foundation: Foundation;
  readonly apps: readonly GuardedApp[];
  /** Aging, and a pool's missing tickets. */
  readonly queue?: {
    readonly settings: NonNullable<WatcherSettings["queue"]>;
    readonly connections: Readonly<Record<string, Connection>>;
  };
}

const SLOWEST_MS = 60_000;
// Messages wait on its rounds then, not only repairs.
const SLOWEST_FOR_QUEUE_MS = 15_000;

/** A timer app that starts the workflow of any app that disagrees with its breaker or its window. */
export function declareWatcher(key: string, { foundation, apps, queue }: WatcherArgs, parent: pulumi.Resource): void {
  const { mailFrom, webhook } = foundation.config;
  const aging = queue?.settings.tiers.filter(({ promoteAfterMs }) => promoteAfterMs !== undefined) ?? [];
  const paces = [
    ...apps.map(({ settings }) => settings.breaker.stalledForMs / 2),
    ...aging.map(({ promoteAfterMs = 0 }) => promoteAfterMs / 2),
  ];
  const settings: WatcherSettings = {
    everySeconds: Math.ceil(Math.min(queue ? SLOWEST_FOR_QUEUE_MS : SLOWEST_MS, ...paces) / 1000),
    apps: apps.map(({ settings: { app, window } }) => ({ app, window })),
    channels: [...(mailFrom ? (["mail"] as const) : []), ...(webhook ? (["webhook"] as const) : [])],
    queue: queue?.settings,
  };

  const connections: Record<string, Connection> = {
    [CONNECTIONS.eventGrid]: breakerEventsConnection(foundation),
    ...queue?.connections,
  };
  for (const { app, table, settings } of apps) {
    const writes = settings.window !== undefined || aging.some((tier) => tier.app === app.key);
    connections[connectionFor("State", app.key)] = {
      address: { endpoint: table.url },
      access: [{ role: writes ? "Storage Table Data Contributor" : "Storage Table Data Reader", target: table }],
    };
    connections[connectionFor("Site", app.key)] = {
      address: { endpoint: pulumi.interpolate`${ARM}${app.id}` },
      access: [{ role: "Reader", target: app }],
    };
  }
  declareTimerApp(key, "watcher", { foundation, settings, connections }, parent);
}
