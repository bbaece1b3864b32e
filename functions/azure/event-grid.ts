import { CONNECTIONS } from "../contract/settings";
import type { Publish } from "../runtime/ports";
import { type Connections, SCOPES } from "./connections";

export function publisher(connections: Connections, name: string = CONNECTIONS.eventGrid): Publish {
  const topic = connections.endpoint(name, SCOPES.eventGrid, "2018-01-01");
  return async (event) => {
    await topic({ method: "POST", json: [event] });
  };
}
