import { CheckpointStore } from "../../azure/checkpoints";
import { Hub } from "../../azure/hub";
import { CONNECTIONS, type WatchedStream } from "../../contract/settings";
import { lagOf } from "../../runtime/stream/lag";
import { ageOf, waitingForConsumer } from "../../runtime/watcher/backlog";
import { consumerHoldings } from "../../runtime/watcher/draining";
import { clock, connections, emitter } from "../environment";
import { type Chore, everyMinute, mark, reportBacklog, tableOf } from "./chore";

/** Measures each consumer's lag, and says when a draining one has finished. */
export function streamChores(stream: WatchedStream): Chore[] {
  const hub = new Hub(connections.namespace(CONNECTIONS.eventHubs), stream.hub);
  const checkpoints = new CheckpointStore(connections.container(CONNECTIONS.checkpoints), stream);
  return stream.consumers.flatMap((each): Chore[] => {
    const { app, consumer, drainsAt } = each;
    const ports = { hub, checkpoints, table: tableOf(app) };
    const measure = everyMinute(async () => {
      const [lags, now] = [await lagOf(each, ports), clock.now()];
      for (const { partitionId, behind, oldestAt } of lags)
        emitter(app)({ signal: "lag", name: consumer, partitionId, behind, oldestMs: ageOf(oldestAt, now) });
      await reportBacklog(app, waitingForConsumer(each, lags, stream.retentionMs, now));
    });
    if (!drainsAt) return [measure];
    return [
      measure,
      async () => {
        const now = clock.now();
        await mark(consumer, consumerHoldings(await lagOf(each, ports), drainsAt, now));
      },
    ];
  });
}
