/** Answers "what happened to this item?", and says how far it looked. It takes and changes nothing. */
import { IS_PENDING } from "../../../functions/contract/item-state";
import type { MessageOutcome } from "../../../functions/contract/outcome";
import { InputError } from "../../plan/stack-file";
import { outlookOf } from "../outlook";
import { type Report, reportOf } from "../remedy";
import type { Target } from "../target";
import { readingsOf } from "../words";
import { workloadsOf } from "../workloads";
import { findEvent } from "./events";
import type { Finding, Sighting } from "./finding";
import { findMessage } from "./messages";
import { Search } from "./search";

export interface FindOptions {
  /** The most items to read from each queue, and from the hub. Ten times as many records are read from each store. */
  readonly limit?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

const LIMIT = 2_000;
// A search reads further in a store than in a queue: a listing gives thousands at once, and costs the broker nothing.
const RECORDS_FOR_EACH_MESSAGE = 10;
// With `remember`, an id's outcome names its records. A listing then adds only ids that are forgotten or never started,
// so it is kept short.
const FEW_RECORDS = 1_000;
// A search that found nothing is repeated if it read no more items than this.
const FEW = 500;

/** Never rejects for a place that cannot be read. */
export async function find(target: Target, pasted: string, options: FindOptions = {}): Promise<Finding> {
  let exact: Finding | undefined;
  for (const id of readingsOf(pasted)) {
    const finding = await findExactly(target, id, options);
    if (finding.sightings.length > 0) return finding;
    exact ??= finding;
  }
  if (!exact) throw new InputError("Give an id.");
  return exact;
}

async function findExactly(target: Target, id: string, options: FindOptions): Promise<Finding> {
  const { sightings, searches } = await lookEverywhere(target, id, options);
  const looked = searches.flatMap((each) => each.looked);
  const history = searches.flatMap((each) => each.history).sort((a, b) => a.at.getTime() - b.at.getTime());
  const complete = looked.every((place) => place.complete);
  const { text, ...first } = sightings[0] ?? { state: "unknown", text: "" };
  const report = reportOf(
    ...sightings.map((each) => each.text),
    sightings.length === 0 && whyUnknown(target, complete),
    ...(await outlooks(target, sightings)),
  );
  return { id, ...first, ...report, sightings, history, looked, complete, limit: options.limit ?? LIMIT };
}

/** A message and an event may have the same id. `searches` are those that the answer rests on. */
async function lookEverywhere(
  target: Target,
  id: string,
  { limit: asked, signal }: FindOptions,
): Promise<{ sightings: Sighting[]; searches: Search[] }> {
  const limit = asked ?? LIMIT;
  const begin = (outcome: MessageOutcome | undefined, isBrief: boolean): Search => {
    const maxRecords = isBrief && asked === undefined ? FEW_RECORDS : RECORDS_FOR_EACH_MESSAGE * limit;
    return new Search({ id, outcome, limit, maxRecords }, signal);
  };
  const row = begin(undefined, true);
  const outcome = await outcomeOf(target, row);
  // A row that 0.3.0 wrote does not say where its record is, and nor does one that could not be read.
  const isIndexed = row.looked[0]?.complete === true && (!outcome?.tier || outcome.recordKeys !== undefined);
  const amongMessages = async (): Promise<{ found: Sighting[]; search: Search }> => {
    const search = begin(outcome, isIndexed);
    const found = target.outputs.messages ? await findMessage(target, search) : [];
    if (found.length > 0 || !target.outputs.messages || !wasCheap(search)) return { found, search };
    // A message can slip between two readings: on its way back from the parking store, or by being handled.
    const again = begin(await outcomeOf(target, begin(undefined, true)), isIndexed);
    return { found: await findMessage(target, again), search: again };
  };
  const events = begin(undefined, outcome !== undefined);
  const [messages, event] = await Promise.all([amongMessages(), findEvent(target, events)]);
  // The first sighting gives the state, so an unfinished item comes before one with the same id that is done. The
  // exception is a message that was poisoned before its id succeeded: that is history, and comes last.
  const doneAt = outcome?.state === "done" ? outcome.at.getTime() : 0;
  const isPast = ({ poisonedAt = Infinity }: Sighting): boolean => poisonedAt < doneAt;
  const rank = ({ state }: Sighting): number => (state === "unknown" ? 2 : state === "done" ? 1 : 0);
  const sightings = [
    ...[...messages.found.filter((each) => !isPast(each)), ...event].sort((a, b) => rank(a) - rank(b)),
    ...messages.found
      .filter(isPast)
      .map((each) => ({ ...each, text: `An earlier send is still poisoned in ${each.app}, and can be dropped.` })),
  ];
  return { sightings, searches: [row, messages.search, events] };
}

async function outcomeOf({ marks }: Target, search: Search): Promise<MessageOutcome | undefined> {
  return (
    marks &&
    search.look("outcomes", async (looked) => {
      const found = await marks.outcomeOf(search.scope.id);
      looked.read = Number(found !== undefined);
      return found;
    })
  );
}

function wasCheap({ looked }: Search): boolean {
  return looked.every(({ complete }) => complete) && looked.reduce((sum, { read }) => sum + read, 0) <= FEW;
}

function whyUnknown({ outputs: { messages, events } }: Target, complete: boolean): string {
  if (!complete) return "It was not found, but not everything was read.";
  return [
    "It was not found.",
    messages &&
      (messages.outcomes
        ? "No message with this id has run within `remember`."
        : "A message that was handled leaves no trace, unless the stack has `remember`."),
    events && "The hub has no such event now.",
  ]
    .filter(Boolean)
    .join(" ");
}

function outlooks(target: Target, sightings: readonly Sighting[]): Promise<(Report | undefined)[]> {
  const pending = sightings.filter(({ state }) => state !== "unknown" && IS_PENDING[state]);
  const outlooks = workloadsOf(target.outputs).map(async (workload) => {
    const keys = pending.filter(({ app }) => app === workload.label).map(({ key }) => key);
    return keys.length > 0 ? outlookOf(target, workload, keys) : undefined;
  });
  return Promise.all(outlooks);
}
