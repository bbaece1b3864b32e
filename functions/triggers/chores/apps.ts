import { SCOPES } from "../../azure/connections";
import { publisher } from "../../azure/event-grid";
import { SITES_API_VERSION } from "../../contract/breaker";
import { connectionFor, type WatcherSettings } from "../../contract/settings";
import { watch } from "../../runtime/watcher/watch";
import { clock, connections, emitter } from "../environment";
import { type Chore, tableOf } from "./chore";

/** Keeps each app in step with its breaker and its window. */
export function appChores(settings: WatcherSettings): Chore[] {
  const publish = publisher(connections);
  return settings.apps.map((each) => {
    const site = connections.endpoint(connectionFor("Site", each.app), SCOPES.management, SITES_API_VERSION);
    const isRunning = async (): Promise<boolean> =>
      ((await site()) as { properties: { state: string } }).properties.state === "Running";
    const watched = { ...each, isRunning, table: tableOf(each.app), emit: emitter(each.app) };
    return () => watch(watched, settings, { clock, publish });
  });
}
