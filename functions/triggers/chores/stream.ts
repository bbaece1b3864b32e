import { CheckpointStore } from "../../azure/checkpoints";
import { Hub } from "../../azure/hub";
import { CONNECTIONS, type WatchedStream } from "../../contract/settings";
import { lagOf } from "../../runtime/stream/lag";
import { consumerHoldings } from "../../runtime/watcher/draining";
import { clock, connections } from "../environment";
import { type Chore, mark, tableOf } from "./chore";

/** Says when a draining consumer has finished. */
export function streamChores(stream: WatchedStream): Chore[] {
  const hub = new Hub(connections.namespace(CONNECTIONS.eventHubs), stream.hub);
  const checkpoints = new CheckpointStore(connections.container(CONNECTIONS.checkpoints), stream);
  return stream.consumers.map((each) => {
    const ports = { hub, checkpoints, table: tableOf(each.app) };
    return async () => {
      if (!each.drainsAt) return;
      const now = clock.now();
      await mark(each.consumer, consumerHoldings(await lagOf(each, ports), each.drainsAt, now));
    };
  });
}
