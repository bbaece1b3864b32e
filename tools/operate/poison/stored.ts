/** The failures that are kept in storage: poison records, strays, the originals of edited items, and retrying items. */
import type { QueueClient } from "@azure/storage-queue";
import { Readable } from "node:stream";
import { queuePoisoned, redriveEvent, withOriginal } from "../../../functions/azure/redrive";
import { resend } from "../../../functions/azure/service-bus/topic";
import type { Listed, PoisonClaim } from "../../../functions/azure/storage/poison-store";
import type { Taken } from "../../../functions/contract/item-state";
import { concurrently } from "../../../functions/runtime/concurrently";
import { asRedriven } from "../../../functions/runtime/item/delivery";
import { asPoisoned, deliveryOf } from "../../../functions/runtime/item/records";
import {
  type Claiming,
  dropClaimed,
  OPERATOR_CLAIM_MS,
  type RecordClaim,
  redriveRecord,
  withClaim,
} from "../../../functions/runtime/operator/claimed";
import { redrivePortsOf } from "../../../functions/runtime/operator/key-actions";
import { ORIGINALS, STRAYS } from "../../../functions/runtime/shapes/poison";
import type { Claim } from "../../../functions/runtime/store/claims";
import { dueAtOf, type ParkedItem } from "../../../functions/runtime/store/parking-rows";
import { returnEvent } from "../../../functions/runtime/watcher/send-back";
import type { Target } from "../target";
import { tierToSendTo, type Workload } from "../workloads";
import type { Action, DeadLetterSource, FailedItem } from "./source";

/** One kind of one tier's or consumer's failures. */
export interface Place {
  readonly target: Target;
  readonly workload: Workload;
  /** If given, only these are read, each by its name. */
  readonly refs: readonly string[] | undefined;
}

/** A store of failures, whose items are named by the keys that end their `ref`s. */
interface Store<Held extends Claim | PoisonClaim> extends Pick<DeadLetterSource, "kind" | "open" | "checked"> {
  readonly list: DeadLetterSource["entries"];
  lookUp(key: string): Promise<Held["item"] | undefined>;
  claim(key: string): Claiming<Held>;
  /** Undefined for an item that is no failure. */
  entryOf(item: Held["item"]): FailedItem | undefined;
}

const FOLDERS = { poison: "", stray: STRAYS, original: ORIGINALS } as const;
type BlobKind = keyof typeof FOLDERS;

const AT_ONCE = 16;
// A key names no folder, and has no character that a table refuses.
const KEY = /^[^/\\#?\p{Cc}]{1,200}$/u;

export function keyOf(ref: string): string {
  return ref.slice(ref.lastIndexOf(":") + 1);
}

export function blobName(kind: BlobKind, key: string): string {
  return `${FOLDERS[kind]}${key}.json`;
}

export function blobEntry(
  app: string,
  kind: BlobKind,
  { name, id, summary, setAsideAt, labels, stage }: Listed,
): FailedItem {
  const key = name.slice(FOLDERS[kind].length).replace(/\.json$/, "");
  const queued = stage.kind === "queued" || undefined;
  return { ref: `${app}:${kind}:${key}`, id, app, kind, error: summary, at: setAsideAt, queued, ...labels };
}

/** Undefined for a parked item, which is no failure. */
export function retryingEntry(app: string, item: ParkedItem): FailedItem | undefined {
  if (item.state !== "retrying") return undefined;
  const { name, id, summary, setAsideAt, stage } = item;
  // A queued event's due time is only when the watcher would give up on its queue message.
  const nextTryAt = new Date(stage.kind === "queued" ? setAsideAt : dueAtOf(item));
  const ref = `${app}:retrying:${name}`;
  return { ref, id, app, kind: "retrying", error: summary, at: new Date(setAsideAt), nextTryAt, ...item.labels };
}

export function retryingSource(place: Place): DeadLetterSource {
  const { target, workload } = place;
  const app = workload.label;
  const store = target.parking(workload);
  return sourceOf<Claim>(place, {
    kind: "retrying",
    async *list(after = "") {
      for await (const item of store.list("", { after })) {
        const entry = retryingEntry(app, item);
        if (entry) yield { entry, position: after };
        after = item.name;
      }
    },
    lookUp: async (key) => (await store.get(key))?.item,
    claim: (key) => store.claim(key, { forMs: OPERATOR_CLAIM_MS }),
    entryOf: (item) => retryingEntry(app, item),
    async checked(entry) {
      const marks = workload.kind === "tier" ? target.marks : undefined;
      const found = marks && (await store.get(keyOf(entry.ref)));
      const stop = found && (await marks.stopOf(deliveryOf(found.record)));
      return stop ? { ...entry, cancelled: true, nextTryAt: undefined } : entry;
    },
    async open({ ref }) {
      const found = await store.get(keyOf(ref));
      if (!found) return undefined;
      const { record, item } = found;
      const failingSince = new Date(deliveryOf(record).retry?.failingSince ?? item.setAsideAt).toISOString();
      return { ...asPoisoned(record), retry: { failingSince, dueAt: new Date(dueAtOf(item)).toISOString() } };
    },
  });
}

export function blobSource(place: Place, kind: BlobKind): DeadLetterSource {
  const { target, workload } = place;
  const app = workload.label;
  const store = target.poison(workload);
  return sourceOf<PoisonClaim>(place, {
    kind,
    async *list(from = " ") {
      const [first = "", ...page] = from.split(" ");
      for await (const listed of store.list(FOLDERS[kind], page.join(" ") || undefined))
        if (listed.name >= first)
          yield { entry: blobEntry(app, kind, listed), position: `${listed.name} ${listed.page ?? ""}` };
    },
    lookUp: (key) => store.lookUp(blobName(kind, key)),
    claim: (key) => store.claim(blobName(kind, key)),
    entryOf: (listed) => blobEntry(app, kind, listed),
    open: async ({ ref }) => (await store.get(blobName(kind, keyOf(ref))))?.record,
  });
}

/** With `refs`, it never lists the store, so its time grows only with their number. */
function sourceOf<Held extends Claim | PoisonClaim>(place: Place, store: Store<Held>): DeadLetterSource {
  const { refs, workload } = place;
  const { kind, open, checked } = store;
  const prefix = `${workload.label}:${kind}:`;
  const keys =
    refs &&
    [...new Set(refs)]
      .filter((ref) => ref.startsWith(prefix))
      .map((ref) => ref.slice(prefix.length))
      .filter((key) => KEY.test(key))
      .sort();

  async function* named(all: readonly string[]): ReturnType<DeadLetterSource["entries"]> {
    const items = Readable.from(all).map((key: string) => store.lookUp(key), { concurrency: AT_ONCE });
    for await (const item of items as AsyncIterable<Held["item"] | undefined>) {
      const entry = item && store.entryOf(item);
      if (entry) yield { entry, position: keyOf(entry.ref) };
    }
  }

  async function* chosen({ wanted, signal }: Action): AsyncGenerator<string> {
    for await (const each of keys ?? store.list()) {
      if (signal?.aborted) return;
      if (typeof each === "string") yield each;
      else if (wanted(each.entry)) yield keyOf(each.entry.ref);
    }
  }

  async function take(key: string, action: Action): Promise<Taken> {
    // An event that is queued already is not claimed, since its consumer may be about to claim it.
    const mayBeQueued = action.verb === "redrive" && workload.kind === "consumer";
    if (mayBeQueued && (await store.lookUp(key))?.stage.kind === "queued") return "queued";
    return withClaim(store.claim(key), async (claim) => {
      const entry = store.entryOf(claim.item);
      if (!entry || !action.wanted(entry)) return "gone";
      if (action.verb === "drop") return drop(place, kind, claim);
      return kind === "stray" ? redriveStray(place, claim, action) : redrive(place, claim, action);
    });
  }

  return {
    kind,
    prefix,
    entries: (from) => (keys ? named(keys.filter((key) => key >= (from ?? ""))) : store.list(from)),
    open,
    checked,
    act: (action) =>
      concurrently(chosen(action), AT_ONCE, async (key) => {
        await action.pace();
        if (action.signal?.aborted) return;
        await take(key, action).then(
          (taken) => action.taken(prefix + key, taken),
          (error: unknown) => action.kept(error, prefix + key),
        );
      }),
  };
}

async function drop({ target, workload }: Place, kind: FailedItem["kind"], claim: RecordClaim): Promise<Taken> {
  // These are only copies, so dropping one says nothing of what became of its id.
  if (kind === "stray" || kind === "original") return (await claim.remove()) ? "done" : "busy";
  const marks = workload.kind === "tier" ? target.marks : undefined;
  return dropClaimed(claim, { marks, poison: target.poison(workload) });
}

async function redrive({ target, workload }: Place, claim: Claim | PoisonClaim, { to }: Action): Promise<Taken> {
  if (workload.kind === "consumer") return queueEvent(claim, target.redriveQueue(workload));
  // The record's own tier is not the default: an original may have followed its edited message here from another.
  const destination = tierToSendTo(target.outputs, to) ?? workload;
  const record = await claim.read();
  const send = (): Promise<void> =>
    redriveRecord(record, redrivePortsOf(target.operated(destination)), destination.name);
  const edit = destination.name === workload.name ? undefined : deliveryOf(record).edit;
  await withOriginal(edit, target.poison(workload), target.poison(destination), send);
  await claim.remove();
  return "done";
}

/** With no `to`, it goes through the filters, since the tier that holds it is one where it does not belong. */
async function redriveStray({ target }: Place, claim: Claim | PoisonClaim, { to, sendOnce }: Action): Promise<Taken> {
  const record = await claim.read();
  const { position } = record;
  if (position.kind !== "message") throw new Error(`${claim.item.name} is not a message.`);
  // A record is named by its message's place in the topic, which is the same in every tier.
  const identity = `${claim.item.name} ${record.id}`;
  await sendOnce(identity, () => resend(target.topic, asRedriven({ ...deliveryOf(record), position }), to));
  await claim.remove();
  return "done";
}

export async function queueEvent(claim: Claim | PoisonClaim, queue: QueueClient): Promise<Taken> {
  if ("releaseQueued" in claim) return queuePoisoned(claim, queue);
  if (claim.item.stage.kind === "queued") return "queued";
  return (await returnEvent(claim, (name) => redriveEvent(name, queue), Date)) ? "done" : "busy";
}
