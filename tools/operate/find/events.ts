/** Looks for an event, by the id that its handler sees or by its producer's message id. Each consumer has its own answer. */
import type { PartitionBounds } from "../../../functions/runtime/ports";
import { itemKey } from "../../../functions/runtime/shapes/poison";
import { readProgress } from "../../../functions/runtime/stream/partition";
import { describePlace, NO_BLAME_YET } from "../../../functions/runtime/watcher/stalls";
import type { Target } from "../target";
import { counted, due } from "../words";
import { type Consumer, consumersOf } from "../workloads";
import type { Looked, Sighting } from "./finding";
import type { Search } from "./search";
import { inStores } from "./stores";

interface Located {
  readonly key: string;
  readonly partitionId: string;
  readonly sequenceNumber: number;
  readonly enqueuedAt: Date;
}

const EVENT_ID = /^(\d{13})-(\d{1,4})-(\d{1,15})$/;
const READ_AT_ONCE = 250;
const WORST_FIRST: readonly Sighting["state"][] = ["poisoned", "retrying", "parked", "waiting", "done", "unknown"];

/** The consumer with which it has fared worst comes first. */
export async function findEvent(target: Target, search: Search): Promise<Sighting[]> {
  const consumers = consumersOf(target.outputs);
  const [reader] = consumers;
  if (!reader) return [];
  // A producer's id can look the same, so that is tried too.
  const isPosition = EVENT_ID.test(search.scope.id);
  const event =
    (isPosition &&
      (await search.look("the hub", (looked) => byPosition(target, reader.group, search.scope.id, looked)))) ||
    (await search.look("the hub's latest events", (looked) => byMessageId(target, reader.group, search, looked)));
  if (event) search.note(event.enqueuedAt, "It was sent.");

  const sightings = await Promise.all(
    consumers.map(async (consumer): Promise<Sighting[]> => {
      const app = consumer.label;
      // Progress is read before the stores. A failed event is stored before its consumer goes past it, so none is missed.
      const progress =
        event &&
        (await search.look(`${app}: progress`, (looked) => progressOf(target, consumer, event, search, looked)));
      const key = event?.key ?? (isPosition ? search.scope.id : undefined);
      const named = key === undefined ? undefined : await inStores(target, consumer, search, [key]);
      const stored = named && (event ?? named.sightings.length > 0) ? named : await inStores(target, consumer, search);
      if (stored.sightings.length > 0 || !progress) return stored.sightings;
      if (progress.state !== "done" || stored.complete) return [progress];
      return [{ state: "unknown", app, text: `${app} has gone past it, but not all its records could be read.` }];
    }),
  );
  return sightings.flat().sort((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state));
}

async function byPosition({ hub }: Target, group: string, key: string, looked: Looked): Promise<Located | undefined> {
  const [, time, partitionId = "", number] = EVENT_ID.exec(key) ?? [];
  const sequenceNumber = Number(number);
  const bounds = (await hub.partitions()).find((each) => each.partitionId === partitionId);
  if (!bounds || sequenceNumber < bounds.first || sequenceNumber > bounds.last) return undefined;
  const { enqueuedAt } = await hub.firstFrom(partitionId, sequenceNumber, group);
  looked.read = 1;
  return enqueuedAt.getTime() === Number(time) ? { key, partitionId, sequenceNumber, enqueuedAt } : undefined;
}

/** The newest event with the message id. Each partition gets an equal share of the search's limit. */
async function byMessageId(
  { hub }: Target,
  group: string,
  search: Search,
  looked: Looked,
): Promise<Located | undefined> {
  const partitions = (await hub.partitions()).filter(({ first, last }) => first <= last);
  const share = Math.ceil(search.scope.limit / partitions.length);
  const newestIn = async ({ partitionId, first, last }: PartitionBounds): Promise<Located[]> => {
    const oldest = Math.max(first, last + 1 - share);
    for (let through = last; through >= oldest; through -= READ_AT_ONCE) {
      search.signal?.throwIfAborted();
      const events = await hub.read(partitionId, Math.max(oldest, through + 1 - READ_AT_ONCE), through, group);
      looked.read += events.length;
      const found = events.findLast(({ delivery }) => delivery.headers.messageId === search.scope.id)?.delivery;
      if (found)
        return [{ ...found.position, enqueuedAt: found.enqueuedAt, key: itemKey(found.position, found.enqueuedAt) }];
    }
    return [];
  };
  const [newest] = (await Promise.all(partitions.map(newestIn)))
    .flat()
    .sort((a, b) => b.enqueuedAt.getTime() - a.enqueuedAt.getTime());
  looked.complete = newest !== undefined || partitions.every(({ first, last }) => last - first < share);
  return newest;
}

async function progressOf(
  target: Target,
  consumer: Consumer,
  event: Located,
  search: Search,
  looked: Looked,
): Promise<Sighting> {
  const { partitionId, sequenceNumber, enqueuedAt } = event;
  const app = consumer.label;
  const [lags, progress] = await Promise.all([
    target.lags(consumer),
    readProgress(target.table(consumer), consumer.group, partitionId),
  ]);
  looked.read = 1;
  const next = lags.find((lag) => lag.partitionId === partitionId)?.next ?? Infinity;
  const where = `event ${sequenceNumber} of partition ${partitionId}`;
  const unrun = (why: string): Sighting => ({ state: "unknown", app, text: `It is ${where}, ${why}.` });
  if (sequenceNumber < next || progress?.ahead?.includes(sequenceNumber)) {
    if (consumer.startsAt && enqueuedAt < new Date(consumer.startsAt))
      return unrun(`from before ${app} began. Only a rewind would have run it`);
    const text = `${app} has gone past ${where} and has no record of it: it was handled, unless an operator dropped it.`;
    return { state: "done", app, text };
  }
  if (consumer.drainsAt && enqueuedAt > new Date(consumer.drainsAt))
    return unrun(`and came after ${app} began to drain, which will not take it`);

  const held = progress?.held && progress.held.sequenceNumber >= next ? progress.held : undefined;
  if (held && held.sequenceNumber <= sequenceNumber && sequenceNumber <= (held.batchThrough ?? held.sequenceNumber)) {
    const notBefore = new Map(progress?.notBefore).get(held.sequenceNumber) ?? 0;
    const wait = notBefore > Date.now() ? ` It was told to wait, and ${due(new Date(notBefore))}.` : "";
    if (held.batchThrough !== undefined) {
      const text = `It is ${where}, in ${describePlace(held)}, which fails as a whole in ${app} (${held.error}).${wait} ${NO_BLAME_YET}`;
      return { state: "waiting", app, text };
    }
    search.note(held.since, `It began to fail in ${app}.`);
    return {
      state: "retrying",
      app,
      error: held.error,
      text: `It is ${where}, and keeps failing in ${app}, where it holds its partition.${wait}`,
    };
  }
  const position = sequenceNumber > next ? `behind ${counted(sequenceNumber - next, "event")}` : "first in line";
  const obstacle =
    held && held.sequenceNumber < sequenceNumber ? ` The partition is held by ${describePlace(held)}.` : "";
  return {
    state: "waiting",
    app,
    text: `It is ${where}, and is waiting or running in ${app}, ${position}.${obstacle}`,
  };
}
