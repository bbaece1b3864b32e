import { UNROUTED } from "../../../functions/contract/routing";
import type { Target } from "../target";
import { readingsOf } from "../words";
import { UNROUTED_QUEUE, type Workload, workloadsNamed, workloadsOf } from "../workloads";
import { brokeredSource } from "./brokered";
import { type Counted, generalised, memberOf, pathOf } from "./groups";
import { type DeadLetterSource, type FailedItem, type Filter, type Group, isDated } from "./source";
import { blobSource, keyOf, retryingSource } from "./stored";

export interface Criteria extends Filter {
  readonly app?: string;
  /** Part of the error, in any letter case. */
  readonly error?: string;
  /** One group of a list with the same `by`. */
  readonly group?: (Pick<Group, "id"> & Partial<Pick<Group, "kind">>) | undefined;
  /** Exactly what these groups held when they were counted, whatever has failed or been tried since. */
  readonly counted?: readonly Counted[] | undefined;
  /** The time that ages are measured from. */
  readonly now?: number;
  readonly olderThan?: number;
  readonly newerThan?: number;
  /** Strays and nothing else. Without it, a stray is taken only by its `ref`. */
  readonly strays?: boolean;
  /** What edited items were before, and nothing else. Without it, an original is taken only by its `ref`. */
  readonly originals?: boolean;
  readonly refs?: readonly string[];
}

/** An entry with the source that can open it. */
export type Sourced = FailedItem & { readonly source: DeadLetterSource };

export interface Selection {
  readonly sources: readonly DeadLetterSource[];
  readonly wanted: (entry: FailedItem) => boolean;
}

export function newestOf(groups: readonly Group[]): number {
  return Math.max(...groups.map(({ newest }) => newest.getTime()));
}

/** The places that can hold what `criteria` ask for, and the test for each of their entries. */
export function select(target: Target, criteria: Criteria): Selection {
  const { counted } = criteria;
  return { sources: sourcesFor(target, criteria), wanted: counted ? wasCountedIn(counted) : matching(criteria) };
}

function sourcesFor(target: Target, { app, group, counted, strays, originals, refs }: Criteria): DeadLetterSource[] {
  const all = workloadsOf(target.outputs);
  const unrouted = target.outputs.messages && (!app || app.toLowerCase() === UNROUTED);
  const named = app ? (unrouted ? [] : workloadsNamed(all, app)) : all;
  const asked = refs?.length ? refs : undefined;
  const countedRefs = counted?.flatMap(({ members }) => members.filter((each) => typeof each === "string"));
  const sourcesOf = (workload: Workload): DeadLetterSource[] => {
    const place = { target, workload, refs: asked };
    return [
      blobSource(place, "poison"),
      retryingSource({ ...place, refs: countedRefs ?? asked }),
      ...(workload.kind === "tier"
        ? [brokeredSource(target, workload, "dead-letter"), blobSource(place, "stray")]
        : []),
      blobSource(place, "original"),
    ];
  };
  const unroutedKinds = unrouted ? (["unrouted", "dead-letter"] as const) : [];
  const only = strays ? "stray" : originals ? "original" : group?.kind;
  return [...named.flatMap(sourcesOf), ...unroutedKinds.map((kind) => brokeredSource(target, UNROUTED_QUEUE, kind))]
    .filter(({ prefix }) => !asked || asked.some((ref) => ref.startsWith(prefix)))
    .filter(({ prefix }) => !counted || counted.some(({ example }) => example.startsWith(prefix)))
    .filter(({ kind }) => (only ? kind === only : asked || (kind !== "stray" && kind !== "original")));
}

function wasCountedIn(groups: readonly Counted[]): Selection["wanted"] {
  const members = new Set(groups.flatMap((each) => each.members));
  const newest = newestOf(groups);
  // A blob that is newer than all that were counted has been redriven since, and has failed again.
  return (entry) => members.has(memberOf(entry)) && !(isDated(entry) && entry.at.getTime() > newest);
}

function matching(criteria: Criteria): Selection["wanted"] {
  const { error = "", search = "", subject, key, by, group } = criteria;
  const { now = Date.now(), olderThan = -Infinity, newerThan = Infinity } = criteria;
  const refs = new Set(criteria.refs);
  const sought = readingsOf(search.trim().toLowerCase());
  return (entry) =>
    now - entry.at.getTime() >= olderThan &&
    now - entry.at.getTime() <= newerThan &&
    (refs.size === 0 || refs.has(entry.ref)) &&
    (subject === undefined || entry.subject === subject) &&
    (key === undefined || entry.key === key) &&
    (!group || pathOf(entry, by).includes(group.id)) &&
    errorHas(entry, error.toLowerCase()) &&
    (sought.length === 0 || sought.some((text) => mentions(entry, text)));
}

/** `part` is in lower case. An error is taken as it is, or as a group shows it. */
function errorHas({ error }: FailedItem, part: string): boolean {
  return error.toLowerCase().includes(part) || generalised(error).toLowerCase().includes(part);
}

function mentions(entry: FailedItem, part: string): boolean {
  const { id, key, subject, place, ref } = entry;
  // An event's record is named by the id that its handler sees.
  const isNamed = /^\d{13}-/.test(part) && keyOf(ref).startsWith(part);
  return (
    isNamed || [id, key, subject, place].some((text) => text?.toLowerCase().includes(part)) || errorHas(entry, part)
  );
}

/** What selects a group as it was shown, and nothing that has failed since. */
export function criteriaOf(group: Counted): Criteria {
  return { app: group.app, group, counted: [group] };
}

export async function* entriesOf({ sources, wanted }: Selection): AsyncGenerator<Sourced> {
  for (const source of sources)
    for await (const { entry } of source.entries()) if (wanted(entry)) yield { ...entry, source };
}

/** A group as it is printed or sent. */
export function withoutMembers<Whole extends Counted>({ members, ...group }: Whole): Omit<Whole, "members"> {
  return group;
}
