/** Looks for a message. Service Bus has no index of ids, so each queue is read from its head. */
import { type Cancelled, type MessageOutcome, ONLY_PARKED } from "../../../functions/contract/outcome";
import { UNROUTED } from "../../../functions/contract/routing";
import type { Delivery } from "../../../functions/runtime/item/delivery";
import { browse } from "../../../functions/runtime/queue/browse";
import { withKey } from "../../../functions/runtime/queue/message";
import type { Marks } from "../../../functions/runtime/remember/marks";
import { errorOf } from "../poison/brokered";
import { originalRef } from "../poison/reading";
import type { Target } from "../target";
import { counted, due } from "../words";
import { type Subscribed, tiersOf, UNROUTED_QUEUE } from "../workloads";
import type { Sighting } from "./finding";
import type { Search } from "./search";
import { inStores, unlessStopped } from "./stores";

interface Place {
  readonly ahead: number;
  readonly stop: Cancelled | undefined;
}

const PACED_AT_ONCE = 50;

/** The sighting that best describes the id's present state comes first. */
export async function findMessage(target: Target, search: Search): Promise<Sighting[]> {
  const tiers = tiersOf(target.outputs);
  const queues = [...tiers, UNROUTED_QUEUE];
  const appOf = (name: string): string => queues.find((queue) => queue.name === name)?.label ?? name;
  const { outcome } = search.scope;
  // While an id is done or running, no waiting message with it will run, so the subscriptions are not read. A delayed
  // one still may, once the outcome is forgotten.
  const settled = outcome?.state === "done" || outcome?.state === "running";

  // In the order in which a message moves, so that one which moves meanwhile is still seen.
  const delayed = await inTopic(target, appOf, search);
  const waiting = await Promise.all(settled ? [] : queues.map((queue) => inSubscription(target, queue, search)));
  const [stored, dead] = await Promise.all([
    Promise.all(tiers.map(async (tier) => (await inStores(target, tier, search, outcome?.recordKeys)).sightings)),
    Promise.all(settled ? [] : queues.map((queue) => inSubscription(target, queue, search, true))),
  ]);
  const seen = [waiting, delayed, stored, dead]
    .flat(2)
    .sort((a, b) => Number(a.state === "cancelled") - Number(b.state === "cancelled"));
  // The outcome changes only when a handler starts or ends, so a message that is seen is more recent than it.
  const isSeen = !outcome || (!settled && seen.length > 0);
  const all = isSeen ? seen : [remembered(outcome, appOf(outcome.tier), search, delayed.length > 0), ...seen];
  // A sighting in another state is of a later send or a later try than the one that reported the progress.
  const reported = all.find(({ state }) => state === outcome?.state);
  return all.map((each) => (each === reported && outcome?.progress ? { ...each, progress: outcome.progress } : each));
}

function remembered(outcome: MessageOutcome, app: string, search: Search, isSentAgain: boolean): Sighting {
  const it = isSentAgain ? "An earlier send" : "It";
  switch (outcome.state) {
    case "running":
      search.note(outcome.at, `The handler of ${app} took it.`);
      return { state: "running", app, text: `The handler of ${app} is running it now.` };
    case "done":
      search.note(outcome.at, `${app} handled it.`);
      return { state: "done", app, result: outcome.result, text: `${it} is done: ${app} handled it.` };
    case "cancelled": {
      const text = outcome.by === "cancel" ? "Its id was cancelled." : "A later message replaced it.";
      search.note(outcome.at, text);
      return { state: "cancelled", app, text };
    }
    case "parked":
      return { state: "parked", app, text: `It was last parked in ${app}, but its record was not found.` };
    case "dropped":
      search.note(outcome.at, "An operator dropped it.");
      if (outcome.error === ONLY_PARKED)
        return { state: "dropped", app, text: `It was parked in ${app}, and an operator dropped it.` };
      return { state: "dropped", app, error: outcome.error, text: `It failed in ${app}, and an operator dropped it.` };
    case "retrying":
    case "poisoned":
      search.note(outcome.at, `It failed in ${app}.`);
      return {
        state: outcome.state,
        app,
        error: outcome.error,
        text: `It was last ${outcome.state} in ${app}, but its record was not found.`,
      };
  }
}

/**
 * Finds the first message with the id that would run, or else the first that a cancel or a replace stops, and counts
 * those ahead of it.
 */
function scan<Seen extends { readonly delivery: Delivery; readonly dueAt?: Date }>(
  queue: string,
  messages: AsyncIterable<Seen>,
  search: Search,
  marks?: Marks,
): Promise<(Seen & Place) | undefined> {
  return search.look(queue, async (looked) => {
    let stopped: (Seen & Place) | undefined;
    for await (const seen of messages) {
      search.signal?.throwIfAborted();
      looked.complete = looked.read < search.scope.limit;
      if (!looked.complete) break;
      if (++looked.read % PACED_AT_ONCE === 0) await search.pace(PACED_AT_ONCE);
      if (seen.delivery.id !== search.scope.id) continue;
      // The broker gives a delayed message the time that it falls due.
      const stop = await marks?.stopOf({ ...seen.delivery, enqueuedAt: seen.dueAt ?? seen.delivery.enqueuedAt });
      const found = { ...seen, ahead: looked.read - 1, stop };
      if (!stop) return found;
      stopped ??= found;
    }
    return stopped;
  });
}

async function inTopic(target: Target, appOf: (tier: string) => string, search: Search): Promise<Sighting[]> {
  const found = await scan("delayed messages", target.delayed.list(), search, target.marks);
  if (!found) return [];
  search.note(found.delivery.enqueuedAt, "It was sent.");
  const app = appOf(found.tier);
  const text = `It is delayed for ${app}, and ${due(found.dueAt)} (${found.dueAt.toISOString()}).`;
  const { outcome } = search.scope;
  const isRepeat = outcome?.state === "done" && outcome.expiresAt > found.dueAt;
  const caveat = isRepeat ? " Its id will still be remembered as done, so it will not run." : "";
  return [unlessStopped({ state: "delayed", app, text: text + caveat }, found.stop)];
}

/** Looks among a subscription's waiting messages, or with `isDead` among its dead letters. */
async function inSubscription(target: Target, queue: Subscribed, search: Search, isDead = false): Promise<Sighting[]> {
  const app = queue.label;
  const messages = browse(target.subscription(queue, isDead), 0n, search.scope.limit + 1);
  const place = `${app}: ${isDead ? "dead letters" : "waiting messages"}`;
  const found = await scan(place, messages, search, isDead ? undefined : target.marks);
  if (!found) return [];
  await search.noteSent(found.delivery);
  if (isDead || queue.name === UNROUTED) {
    const ref = `${app}:${isDead ? "dead-letter" : "unrouted"}:${found.sequenceNumber}`;
    const text = isDead ? `Service Bus dead-lettered it in ${app}.` : "It matched no tier.";
    return [{ state: "poisoned", app, ref, error: errorOf(found), text }];
  }
  const { copy, arrivedAt, redriven, retry, edit } = found.delivery;
  if (retry?.attempts) {
    search.note(retry.failingSince, "It began to fail.");
    search.note(retry.failedAt, `It had failed ${counted(retry.attempts, "attempt")}.`);
  }
  const how = redriven ? "was redriven" : retry ? "was sent back" : "was promoted";
  if (copy && arrivedAt) search.note(arrivedAt, `It ${how} to ${app}.`);
  const position = found.ahead > 0 ? `behind ${counted(found.ahead, "message")}` : "first in line";
  const edited = edit ? ` Its body was edited, and its original is ${originalRef(app, edit)}.` : "";
  const text = `It is waiting or running in ${app}, ${position}.${edited}`;
  const { key } = withKey(found.delivery, queue.perKey);
  return [unlessStopped({ state: "waiting", app, key, text }, found.stop)];
}
