/** Looks for an item among the records of a tier or a consumer. */
import { listedId, summaryOf } from "../../../functions/azure/storage/poison-store";
import type { Cancelled } from "../../../functions/contract/outcome";
import { attemptsOf, deliveryOf, isParked, type ItemRecord } from "../../../functions/runtime/item/records";
import { awaitedIn } from "../../../functions/runtime/shapes/after";
import { originalName } from "../../../functions/runtime/shapes/poison";
import { NO_KEY, type Stage } from "../../../functions/runtime/store/parking-rows";
import { originalRef } from "../poison/reading";
import { blobEntry, blobName, retryingEntry } from "../poison/stored";
import type { Target } from "../target";
import { counted, describeUnmoved, due, keyNamed, WHY_POISONED } from "../words";
import type { Workload } from "../workloads";
import type { Sighting } from "./finding";
import type { Search } from "./search";

/** A record that a listing has shown. */
interface Candidate {
  readonly id: string | undefined;
  /** Absent if it is parked. */
  readonly ref: string | undefined;
  readonly stage: Stage;
  readonly open: () => Promise<{ readonly record: ItemRecord } | undefined>;
}

// Opening a record uses up as much of a search's limit as listing this many.
const COST_OF_OPENING = 10;
const MAX_SIGHTINGS = 20;
const MAX_IDS_NAMED = 10;

/**
 * `keys` say how the names of its records begin, if that is known: an event's own id, or see `recordKeyOf`. They are
 * then found however many others there are.
 */
export async function inStores(
  target: Target,
  workload: Workload,
  search: Search,
  keys?: readonly string[],
): Promise<{ sightings: Sighting[]; complete: boolean }> {
  const poison = target.poison(workload);
  const parking = target.parking(workload);
  const app = workload.label;
  const wanted = listedId(search.scope.id);
  const sightings: Sighting[] = [];
  const named = keys?.map((key) => key.split("/"));
  // An event's key is its position, so a record under that key is the event, whatever id was asked for.
  const isKnown = keys !== undefined && workload.kind === "consumer";

  async function* waiting(): AsyncGenerator<Candidate> {
    const prefixes = named?.map(([name, tag = NO_KEY]) => `${tag}-${name}-`);
    const isAllMoved = await parking.old.isEmpty();
    for (const prefix of prefixes ?? [""])
      for await (const item of parking.list(prefix))
        yield { ...item, ref: retryingEntry(app, item)?.ref, open: () => parking.get(item.name) };
    if (!isAllMoved) throw new Error(describeUnmoved(app));
  }

  async function* poisoned(): AsyncGenerator<Candidate> {
    // A message's name may go on with the number of its copy.
    const prefixes = named?.map(([name = ""]) => (isKnown ? blobName("poison", name) : name));
    const seen = new Set<string>();
    for (const prefix of prefixes ?? [""])
      for await (const item of poison.list(prefix)) {
        if (prefix && seen.size === seen.add(item.name).size) continue;
        yield { ...item, ref: blobEntry(app, "poison", item).ref, open: () => poison.get(item.name) };
      }
  }

  const scan = (store: string, candidates: AsyncIterable<Candidate>): Promise<boolean | undefined> =>
    search.look(`${app}: ${store}`, async (looked) => {
      let left = search.scope.maxRecords;
      for await (const candidate of candidates) {
        search.signal?.throwIfAborted();
        if (left <= 0 || sightings.length >= MAX_SIGHTINGS) return (looked.complete = false);
        looked.read++;
        const worthOpening = isKnown || (candidate.id ?? wanted) === wanted;
        left -= worthOpening ? COST_OF_OPENING : 1;
        const record = worthOpening ? (await candidate.open())?.record : undefined;
        if (!record || !(isKnown || [record.id, record.headers.messageId].includes(search.scope.id))) continue;
        const { edit } = deliveryOf(record);
        const original = edit && (await poison.get(originalName(edit)));
        if (original)
          search.note(
            original.record.setAsideAt,
            `It had failed in ${original.record.app} before an operator edited its body.`,
          );
        await search.noteSent(deliveryOf(record));
        const sighting = { ...sightingOf(record, app, candidate, search), key: record.key };
        const stop = workload.kind === "tier" ? await target.marks?.stopOf(deliveryOf(record)) : undefined;
        sightings.push(unlessStopped(sighting, stop));
      }
      return true;
    });

  // In the order in which an item moves, so that one which moves meanwhile is still seen.
  const complete = [await scan("parking store", waiting()), await scan("poison store", poisoned())].every(Boolean);
  return { sightings, complete };
}

/** A cancelled message stays where it is until its turn comes, and one that is poisoned until it is dropped. */
export function unlessStopped(sighting: Sighting, stop: Cancelled | undefined): Sighting {
  if (!stop) return sighting;
  const { app, ref } = sighting;
  const why = stop.by === "cancel" ? "It is cancelled" : "A later message has replaced it";
  if (sighting.state === "poisoned")
    return { ...sighting, text: `${sighting.text} ${why}, so no redrive will run it.` };
  return {
    state: "cancelled",
    app,
    ref,
    text: `${why}, and it will not run. It is removed from ${app} when its turn comes.`,
  };
}

function sightingOf(record: ItemRecord, app: string, { ref, stage }: Candidate, search: Search): Sighting {
  const { setAsideAt } = record;
  const { retry, edit } = deliveryOf(record);
  const error = summaryOf(record);
  const tries = counted(attemptsOf(record), "attempt");
  const more = onItsWay(stage) + (edit ? ` Its body was edited, and its original is ${originalRef(app, edit)}.` : "");
  if (!isParked(record)) {
    const reason = WHY_POISONED[record.reason];
    search.note(setAsideAt, `${app} poisoned it after ${tries}: ${reason}.`);
    if (stage.kind === "queued")
      return { state: "waiting", app, ref, text: `It was poisoned in ${app}, and has been redriven.${more}` };
    const text = `It is poisoned in ${app}: ${reason}.${more}`;
    return { state: "poisoned", app, ref, error, text, poisonedAt: Date.parse(setAsideAt) };
  }
  const { wait } = record;
  const found = retry ? ({ state: "retrying", app, ref, error } as const) : ({ state: "parked", app } as const);
  if (wait.kind === "awaiting") {
    const waitsFor = awaitedIn(record.after);
    const named = waitsFor.slice(0, MAX_IDS_NAMED).join(", ") + (waitsFor.length > MAX_IDS_NAMED ? ", and others" : "");
    return {
      ...found,
      waitsFor,
      text: `It is parked in ${app}, and waits for ${counted(waitsFor.length, "message")} to end: ${named}.`,
    };
  }
  if (retry) search.note(new Date(retry.failingSince).toISOString(), `It began to fail in ${app}.`);
  search.note(setAsideAt, retry ? `It went to the parking store of ${app}, after ${tries}.` : `${app} parked it.`);
  if (wait.kind === "ready") {
    const line = `with the other messages of ${keyNamed(record.key ?? "")}`;
    return { ...found, text: `It is ${found.state} in ${app} ${line}, and waits for its turn.${more}` };
  }
  const when = due(new Date(wait.at));
  if (!retry) return { ...found, text: `It is parked in ${app} without having failed, and ${when}.${more}` };
  return {
    ...found,
    text: `It is retrying in ${app}${stage.kind === "waiting" ? `, and its next try ${when}` : ""}.${more}`,
  };
}

function onItsWay(stage: Stage): string {
  switch (stage.kind) {
    case "waiting":
      return "";
    case "queued":
      return " It is queued to run again.";
    case "unsent":
      return ` The watcher cannot send it back (${stage.error}).`;
  }
}
