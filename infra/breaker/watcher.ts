import * as pulumi from "@pulumi/pulumi";
import { ARM } from "../../functions/contract/breaker";
import { channelsOf, connectionFor, CONNECTIONS, type WatcherSettings } from "../../functions/contract/settings";
import type { Connection } from "../foundation/grants";
import type { SharedResources } from "../foundation/shared-resources";
import { accessTo, connectionTo } from "../foundation/storage";
import { declareTimerApp, type FunctionApp, type FunctionAppArgs, type WithInputs } from "../hosting/function-app";
import { planWatcher, type WatcherIntervals } from "../plan/watcher";
import { breakerEventsConnection, type GuardedApp } from "./guarded-app";
import { type ItemStores, namedStoreConnections } from "./stores";

/** What a system asks of its watcher, besides keeping its apps in step. */
export interface WatcherTasks extends WatcherIntervals {
  readonly settings: WithInputs<Pick<WatcherSettings, "queue" | "stream">>;
  readonly extraSettings?: FunctionAppArgs["extraSettings"];
  readonly connections: Readonly<Record<string, Connection>>;
}

export interface WatcherArgs {
  readonly shared: SharedResources;
  readonly apps: readonly GuardedApp[];
  readonly tasks: WatcherTasks;
}

/** Lets the watcher count poison records, send back the parked items that are due, and mark what the `marked` workloads still hold. */
export function watchedStoreConnections(
  workloads: readonly (ItemStores & { readonly name: string })[],
  marked = workloads,
): Record<string, Connection> {
  const connections = namedStoreConnections(workloads);
  for (const { name, poison: target } of marked) {
    connections[connectionFor("Mark", name)] = {
      address: { endpoint: pulumi.interpolate`${ARM}${target.id}` },
      access: [accessTo(target)],
    };
  }
  return connections;
}

/** A timer app that measures backlogs, and starts the workflow of any app that disagrees with its breaker or its window. */
export function declareWatcher(
  key: string,
  { shared, apps, tasks }: WatcherArgs,
  parent: pulumi.Resource,
): FunctionApp {
  const watched = apps.map(({ settings }) => settings);
  const settings: WithInputs<WatcherSettings> = {
    ...planWatcher(key, watched, tasks),
    channels: channelsOf(shared.config),
    ...tasks.settings,
  };

  const connections: Record<string, Connection> = {
    [CONNECTIONS.eventGrid]: breakerEventsConnection(shared),
    ...tasks.connections,
  };
  for (const { app, table } of apps) {
    connections[connectionFor("State", app.key)] = connectionTo(table);
    connections[connectionFor("Site", app.key)] = {
      address: { endpoint: pulumi.interpolate`${ARM}${app.id}` },
      access: [{ role: "Reader", target: app }],
    };
  }
  const { extraSettings } = tasks;
  const watcher = declareTimerApp(key, "watcher", { shared, settings, extraSettings, connections }, parent);
  shared.alerts.declareLogRules(key, watcher.deployment, parent);
  return watcher;
}
