import { app } from "@azure/functions";
import { MAIN_FUNCTION, type WatcherSettings } from "../contract/settings";
import { appChores } from "./chores/apps";
import { everyMinute } from "./chores/chore";
import { queueChores } from "./chores/queue";
import { streamChores } from "./chores/stream";
import { emitter, readSettings } from "./environment";

/** The timer app that no breaker stops. */
export function register(): void {
  const settings = readSettings() as WatcherSettings;
  const { queue, stream, everySeconds } = settings;
  const chores = [
    ...appChores(settings),
    ...(queue ? queueChores(queue, settings.app) : []),
    ...(stream ? streamChores(stream) : []),
  ];

  const heartbeat = everyMinute(() => Promise.resolve(emitter(settings.app)({ signal: "round" })));

  app.timer(MAIN_FUNCTION, {
    schedule: everySeconds < 60 ? `*/${everySeconds} * * * * *` : "0 * * * * *",
    useMonitor: false,
    async handler() {
      // One chore's trouble must not leave the others undone.
      const failure = (await Promise.allSettled(chores.map((chore) => chore()))).find(
        (result) => result.status === "rejected",
      );
      if (failure) throw failure.reason;
      await heartbeat();
    },
  });
}
