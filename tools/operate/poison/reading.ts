/** Reads failures in steps of bounded size, however many there are. */
import { InputError } from "../../plan/stack-file";
import type { Target } from "../target";
import { type Counted, Grouping } from "./groups";
import { type Criteria, entriesOf, select, type Sourced } from "./selection";
import type { DeadLetterSource, FailedItem, Group, Item } from "./source";

export interface Groups {
  /** The largest first. */
  readonly groups: Counted[];
  readonly total: number;
  /** False while the stores are still being read, so that any count may grow. */
  readonly complete: boolean;
}

export interface Page {
  readonly entries: FailedItem[];
  /** Absent at the end. A page may be short, or empty, and still have one. */
  readonly cursor?: string;
}

export interface PageOptions {
  readonly cursor?: string | undefined;
  readonly limit?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

const STEP = { first: 250, later: 1_000 };
const MAX_READ_FOR_PAGE = 5_000;
// How many entries of one count are checked for a cancel. Each check takes a few reads.
const MAX_CHECKED = 50;

/** A snapshot once every store has shown its first entries, and then as the counts grow. */
export async function* scanGroups(target: Target, criteria: Criteria, signal?: AbortSignal): AsyncGenerator<Groups> {
  const { sources, wanted } = select(target, criteria);
  const grouping = new Grouping(criteria.by);
  let unread = sources.map((source) => ({ source, entries: source.entries()[Symbol.asyncIterator]() }));
  let checks = 0;
  for (let step = STEP.first, complete = false; !complete; step = STEP.later) {
    signal?.throwIfAborted();
    const steps = unread.map(async (reader) => {
      const { source, entries } = reader;
      const read: { entry: FailedItem; position: string }[] = [];
      for (let next; read.length < step && !(next = await entries.next()).done;) read.push(next.value);
      const found = read.filter(({ entry }) => wanted(entry));
      const checked = await Promise.all(
        found.map(async ({ entry }) => (source.checked && ++checks <= MAX_CHECKED ? source.checked(entry) : entry)),
      );
      found.forEach(({ entry, position }, index) => grouping.add(checked[index] ?? entry, cursorOf(source, position)));
      return read.length < step ? [] : [reader];
    });
    unread = (await Promise.all(steps)).flat();
    complete = unread.length === 0;
    const rank = ({ example }: Group): number => sources.findIndex(({ prefix }) => example.startsWith(prefix));
    const snapshot = grouping.groups;
    snapshot.sort((a, b) => b.count - a.count || rank(a) - rank(b));
    yield { groups: snapshot, total: totalOf(snapshot), complete };
  }
}

export async function groupsOf(target: Target, criteria: Criteria): Promise<Counted[]> {
  let groups: Counted[] = [];
  for await ({ groups } of scanGroups(target, criteria));
  return groups;
}

export function totalOf(groups: readonly Group[]): number {
  return groups.reduce((sum, { count }) => sum + count, 0);
}

export async function pageOf(
  target: Target,
  criteria: Criteria,
  { cursor, limit = 50, signal }: PageOptions = {},
): Promise<Page> {
  const { sources, wanted } = select(target, criteria);
  const text = Buffer.from(cursor ?? "", "base64url").toString();
  const start = cursor === undefined ? 0 : sources.findIndex(({ prefix }) => text.startsWith(prefix));
  if (start < 0) throw new InputError("That page belongs to another list. Start again from the first.");
  const entries: Sourced[] = [];
  let read = 0;
  for (const source of sources.slice(start))
    for await (const { entry, position } of source.entries(
      text.startsWith(source.prefix) ? text.slice(source.prefix.length) : undefined,
    )) {
      signal?.throwIfAborted();
      if (entries.length >= limit || ++read > MAX_READ_FOR_PAGE)
        return { entries: await Promise.all(entries.map(checkedEntry)), cursor: cursorOf(source, position) };
      if (wanted(entry)) entries.push({ ...entry, source });
    }
  return { entries: await Promise.all(entries.map(checkedEntry)) };
}

export async function checkedEntry({ source, ...entry }: Sourced): Promise<FailedItem> {
  return source.checked ? source.checked(entry) : entry;
}

function cursorOf({ prefix }: DeadLetterSource, position: string): string {
  return Buffer.from(prefix + position).toString("base64url");
}

/** The first that matches. */
export async function itemOf(target: Target, criteria: Criteria): Promise<Item | undefined> {
  for await (const found of entriesOf(select(target, criteria))) {
    const [entry, detail] = await Promise.all([checkedEntry(found), found.source.open(found)]);
    if (detail)
      return {
        ...entry,
        ...detail,
        app: entry.app,
        error: detail.error ?? entry.error,
        // Only an item that a handler has failed can be edited.
        editable: entry.kind === "poison" || entry.kind === "retrying",
        original: detail.edit && originalRef(entry.app, detail.edit),
      };
  }
  return undefined;
}

export function originalRef(app: string, edit: string): string {
  return `${app}:original:${edit}`;
}
