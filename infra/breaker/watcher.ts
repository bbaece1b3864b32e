import * as pulumi from "@pulumi/pulumi";
import { CONNECTIONS, watchedConnection, type WatcherSettings } from "../../functions/contract/settings";
import type { Foundation } from "../foundation/foundation";
import { bundleApp } from "../hosting/bundle";
import { compileApp } from "../hosting/compile";
import { type Connection, FunctionApp, SMALLEST } from "../hosting/function-app";
import { BASE_HOST } from "../hosting/host-json";
import { projectRoot } from "../hosting/project";
import { breakerEventsConnection, type GuardedApp } from "./guarded-app";
import { ARM } from "./workflows/calls";

/** A timer app that restarts the workflow of any app that disagrees with its breaker. It can only read, and nudge. */
export function declareWatcher(
  key: string,
  foundation: Foundation,
  watched: readonly GuardedApp[],
  parent: pulumi.Resource,
): FunctionApp {
  const { mailFrom, webhook } = foundation.config;
  const settings: WatcherSettings = {
    everySeconds: Math.ceil(Math.min(60_000, ...watched.map(({ stalledForMs }) => stalledForMs / 2)) / 1000),
    apps: watched.map(({ app }) => app.key),
    channels: [...(mailFrom ? (["mail"] as const) : []), ...(webhook ? (["webhook"] as const) : [])],
  };
  const connections: Record<string, Connection> = { [CONNECTIONS.eventGrid]: breakerEventsConnection(foundation) };
  for (const { app, table } of watched) {
    connections[watchedConnection("State", app.key)] = {
      address: { endpoint: table.url },
      access: [{ role: "Storage Table Data Reader", target: table }],
    };
    connections[watchedConnection("Site", app.key)] = {
      address: { endpoint: pulumi.interpolate`${ARM}${app.id}` },
      access: [{ role: "Reader", target: app }],
    };
  }
  const bundle = bundleApp(projectRoot(), compileApp(projectRoot(), "watcher"), BASE_HOST);
  return new FunctionApp(key, { foundation, hosting: SMALLEST, bundle, settings, connections }, { parent });
}
