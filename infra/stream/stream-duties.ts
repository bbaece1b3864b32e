import { CONNECTIONS } from "../../functions/contract/settings";
import { poisonConnections, type Duties } from "../breaker/watcher";
import type { Consumer, Stream } from "./consumer";

/** What the watcher needs in order to see how far each consumer has got. */
export function streamDuties(consumers: readonly Consumer[], { hub, retentionMs, checkpoints }: Stream): Duties {
  return {
    settings: {
      stream: {
        fullyQualifiedNamespace: hub.host,
        hub: hub.name,
        retentionMs,
        consumers: consumers.map(({ config: { name, group = name, paused }, guarded, startsAt, drainsAt }) => ({
          consumer: name,
          app: guarded.app.key,
          group,
          paused,
          startsAt,
          drainsAt,
        })),
      },
    },
    connections: {
      [CONNECTIONS.eventHubs]: { address: { fullyQualifiedNamespace: hub.host }, access: hub.reading },
      [CONNECTIONS.checkpoints]: {
        address: { endpoint: checkpoints.url },
        access: [{ role: "Storage Blob Data Reader", target: checkpoints }],
      },
      ...poisonConnections(consumers),
    },
  };
}
