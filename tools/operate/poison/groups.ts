/**
 * Sorts failures into groups, in one pass.
 *
 * By error, an entry's path is its fingerprint: its type and place, how its text begins, and its whole text. The paths
 * form a tree, and each leaf is a group. One `throw` with a few different texts has as many causes, so these stay apart.
 * One with many different texts has data in them, so its branches are cut off and it becomes one group.
 */
import { createHash } from "node:crypto";
import { fingerprintOf, shortHash, withoutData } from "../../../functions/runtime/errors/fingerprint";
import { type FailedItem, type Group, type GroupBy, isDated } from "./source";

export interface Counted extends Group {
  /** Identifies each entry that was counted. A cut-off time could not, since many entries share a second. */
  readonly members: Member[];
}

export type Member = string | number;

/** A group, or the groups below it by their ids. */
type Node = Counted | Map<string, Node>;

/** The id of the group of those that are too small to be listed. */
export const OTHERS = "other";

const MAX_GROUPS = 200;
const MAX_WORDINGS = 20;
// How many branches a node may have, by depth. An error with no place gets more, as it has only its text to go by.
const MAX_BRANCHES = { placed: [12, 5], unplaced: [Infinity, 20] };

/** The ids of the groups that it may belong to, the widest first. */
export function pathOf(entry: FailedItem, by: GroupBy = "error"): string[] {
  if (by !== "error") return [shortHash([by, entry[by]])];
  const [name, message] = partsOf(entry.error);
  const parts = (entry.fingerprint ?? fingerprintOf({ name, message })).split(".");
  return parts.map((_, depth) => parts.slice(0, depth + 1).join("."));
}

/** Its `ref`. Blobs can be very many and are found by listing, so for one of them a hash of that is enough. */
export function memberOf(entry: FailedItem): Member {
  return isDated(entry) ? createHash("sha256").update(entry.ref).digest().readUIntBE(0, 6) : entry.ref;
}

/** An error's line without the data in it. */
export function generalised(error: string): string {
  const [name, message] = partsOf(error);
  return name + withoutData(message);
}

function partsOf(error: string): [name: string, message: string] {
  const name = /^[\w$]+: /.exec(error)?.[0] ?? "";
  return [name, error.slice(name.length)];
}

export class Grouping {
  /** By app and kind. */
  readonly #roots = new Map<string, Map<string, Node>>();

  constructor(private readonly by: GroupBy = "error") {}

  /** The largest groups so far, and one for the rest of each app and kind. Later entries can still merge some of them. */
  get groups(): Counted[] {
    const all = leavesOf(this.#roots).sort((a, b) => b.count - a.count);
    const others = new Map<string, Counted>();
    for (const group of all.splice(MAX_GROUPS)) {
      const error = `(other ${this.by}s)`;
      const rest = others.get(rootOf(group)) ?? { ...emptyLike(group, OTHERS), error, varied: true, cursor: undefined };
      others.set(rootOf(group), absorb(rest, group));
    }
    return [...all.map((group) => ({ ...group })), ...others.values()];
  }

  /** `cursor` is where the entry is. */
  add(entry: FailedItem, cursor: string): void {
    const one = groupOfOne(entry, cursor);
    const path = pathOf(entry, this.by);
    const maxBranches = MAX_BRANCHES[entry.place ? "placed" : "unplaced"];
    let siblings = this.#roots.get(rootOf(entry)) ?? new Map<string, Node>();
    this.#roots.set(rootOf(entry), siblings);
    for (const [depth, id] of path.entries()) {
      const next = path[depth + 1];
      let node: Node = siblings.get(id) ?? (next ? new Map<string, Node>() : emptyLike(one, id));
      if (node instanceof Map && !node.has(next ?? "") && node.size >= (maxBranches[depth] ?? Infinity)) {
        const leaves = leavesOf(node);
        node = leaves.reduce(absorb, emptyLike(leaves[0] ?? one, id));
      }
      siblings.set(id, node);
      if (!(node instanceof Map)) return void absorb(node, one);
      siblings = node;
    }
  }
}

function rootOf({ app, kind }: Pick<FailedItem, "app" | "kind">): string {
  return `${app} ${kind}`;
}

function leavesOf(node: Node): Counted[] {
  return node instanceof Map ? [...node.values()].flatMap(leavesOf) : [node];
}

function groupOfOne(entry: FailedItem, cursor: string): Counted {
  const { app, kind, error, place, subject, key, ref, at, nextTryAt } = entry;
  return {
    ...{ app, kind, id: "", place, subject, key, cursor, example: ref, oldest: at, newest: at, nextTryAt },
    ...{ error, varied: false, wordings: [{ text: generalised(error), count: 1 }] },
    ...{ count: 1, queued: entry.queued ? 1 : 0, cancelled: entry.cancelled ? 1 : 0, members: [memberOf(entry)] },
  };
}

function emptyLike(group: Counted, id: string): Counted {
  return { ...group, id, count: 0, queued: 0, cancelled: 0, wordings: [], members: [] };
}

/** Adds `other` to `group`, and returns that. */
function absorb(group: Counted, other: Counted): Counted {
  const { oldest, newest, nextTryAt } = other;
  for (const field of ["count", "queued", "cancelled"] as const) group[field] += other[field];
  for (const member of other.members) group.members.push(member);
  for (const { text, count } of other.wordings) {
    const known = group.wordings.find((each) => each.text === text);
    if (known) known.count += count;
    else if (group.wordings.length < MAX_WORDINGS) group.wordings.push({ text, count });
  }
  if (oldest < group.oldest) group.oldest = oldest;
  if (newest > group.newest) group.newest = newest;
  if (nextTryAt && !(group.nextTryAt && group.nextTryAt < nextTryAt)) group.nextTryAt = nextTryAt;
  for (const label of ["place", "subject", "key"] as const) if (group[label] !== other[label]) group[label] = undefined;
  if (group.id === OTHERS || group.error === other.error) return group;
  const wordingOf = ({ varied, error, wordings }: Counted): string => (varied ? error : (wordings[0]?.text ?? error));
  group.error = commonStart(wordingOf(group), wordingOf(other));
  group.varied = true;
  return group;
}

function commonStart(a: string, b: string): string {
  if (a === b) return a;
  const words = a.split(" ");
  const others = b.split(" ");
  const end = words.findIndex((word, index) => word !== others[index]);
  return [...(end < 0 ? words : words.slice(0, end)), "..."].join(" ");
}
