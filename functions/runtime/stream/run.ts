import type { EventPosition } from "../../contract/poison";
import type { Delivery } from "../item";
import type { Log, Processor } from "../processor";
import type { Progress } from "./progress";

export type StreamDelivery = Delivery<EventPosition>;

/** A way through a partition's unfinished events. It returns only once each is settled. */
export type Run = (events: readonly StreamDelivery[], progress: Progress, log: Log) => Promise<void>;

export function oneByOne(processor: Processor): Run {
  return async (events, progress, log) => {
    for (const event of events) {
      await processor.settle(event, progress, log);
      progress.settled(event.position.sequenceNumber);
    }
  };
}
