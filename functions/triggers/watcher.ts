import { app } from "@azure/functions";
import { SCOPES } from "../azure/connections";
import { publisher } from "../azure/event-grid";
import { AzureTable } from "../azure/table";
import { SITES_API_VERSION } from "../contract/breaker";
import { MAIN_FUNCTION, watchedConnection, type WatcherSettings } from "../contract/settings";
import { watch, type Watched } from "../runtime/watcher";
import { clock, connections, emitter, readSettings } from "./environment";

/** The timer app that no breaker stops. */
export function register(): void {
  const settings = readSettings() as WatcherSettings;
  const publish = publisher(connections);
  const apps = settings.apps.map((name): Watched => {
    const site = connections.endpoint(watchedConnection("Site", name), SCOPES.management, SITES_API_VERSION);
    return {
      app: name,
      table: new AzureTable(connections.table(watchedConnection("State", name))),
      isRunning: async () =>
        ((await (await site()).json()) as { properties: { state: string } }).properties.state === "Running",
      emit: emitter(name),
    };
  });

  app.timer(MAIN_FUNCTION, {
    schedule: settings.everySeconds < 60 ? `*/${settings.everySeconds} * * * * *` : "0 * * * * *",
    useMonitor: false,
    async handler() {
      // One app's trouble must not leave the others unwatched.
      const results = await Promise.allSettled(apps.map((watched) => watch(watched, settings, { clock, publish })));
      const failure = results.find((result) => result.status === "rejected");
      if (failure) throw failure.reason;
    },
  });
}
