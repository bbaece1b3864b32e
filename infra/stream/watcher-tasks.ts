import { connectionFor, CONNECTIONS } from "../../functions/contract/settings";
import { watchedStoreConnections, type WatcherTasks } from "../breaker/watcher";
import { connectionTo } from "../foundation/storage";
import { RETRY_INTERVAL_MS } from "../plan/watcher";
import type { Consumer, Stream } from "./consumer";

/** What the watcher needs in order to see how far each consumer has got, and to send back its events that are due. */
export function streamTasks(consumers: readonly Consumer[], { hub, retentionMs, checkpoints }: Stream): WatcherTasks {
  return {
    intervals: consumers.some(({ guarded }) => guarded.settings.retryForMs > 0) ? [RETRY_INTERVAL_MS] : [],
    settings: {
      stream: {
        fullyQualifiedNamespace: hub.host,
        hub: hub.name,
        retentionMs,
        consumers: consumers.map(({ name, group, app, guarded, startsAt, drainsAt }) => ({
          consumer: name,
          app: guarded.app.key,
          group,
          paused: app.hosting.paused,
          timeoutMs: guarded.settings.timeoutMs,
          stalledForMs: guarded.settings.breaker.stalledForMs,
          startsAt,
          drainsAt,
        })),
      },
    },
    connections: {
      [CONNECTIONS.eventHubs]: { address: { fullyQualifiedNamespace: hub.host }, access: hub.reading },
      [CONNECTIONS.checkpoints]: connectionTo(checkpoints, "Storage Blob Data Reader"),
      ...watchedStoreConnections(consumers),
      ...Object.fromEntries(
        consumers.map(({ name, redrive }) => [
          connectionFor("Redrive", name),
          connectionTo(redrive, "Storage Queue Data Message Sender"),
        ]),
      ),
    },
  };
}
