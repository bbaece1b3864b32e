import { CONNECTIONS } from "../contract/settings";
import type { Publish } from "../runtime/ports";
import { type Connections, SCOPES } from "./connections";

export function publisher(connections: Connections): Publish {
  const topic = connections.endpoint(CONNECTIONS.eventGrid, SCOPES.eventGrid, "2018-01-01");
  return async (event) => {
    await topic({ method: "POST", json: [event] });
  };
}
