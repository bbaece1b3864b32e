/** A tier's waiting, delayed and parked messages. A peek takes no lock and counts as no delivery. */
import { isUtf8 } from "node:buffer";
import type { States } from "../../functions/contract/item-state";
import { UNROUTED } from "../../functions/contract/routing";
import type { Delivery } from "../../functions/runtime/item/delivery";
import { deliveryOf } from "../../functions/runtime/item/records";
import { browse, type Found } from "../../functions/runtime/queue/browse";
import { withKey } from "../../functions/runtime/queue/message";
import { lineOf } from "../../functions/runtime/store/parking-rows";
import { InputError } from "../plan/stack-file";
import { outlookOf } from "./outlook";
import { type Report, reportOf } from "./remedy";
import type { Target } from "./target";
import { counted } from "./words";
import { type Subscribed, type Tier, tierNamed, UNROUTED_QUEUE } from "./workloads";

type Where = States<"waiting" | "delayed" | "parked">;

export interface Peeked extends Pick<
  Delivery,
  "id" | "key" | "enqueuedAt" | "expiresAt" | "redriven" | "properties" | "headers"
> {
  /** A message that a handler has now is still `waiting`: a peek cannot tell. A `cancelled` one stays until its turn. */
  readonly state: Where | States<"cancelled">;
  readonly dueAt?: Date | undefined;
  /** The attempts that failed before it came back from the parking store. */
  readonly attempts: number;
  /** In base64. */
  readonly body: string;
  /** The same, if it is UTF-8. */
  readonly text?: string;
}

export interface PeekOptions {
  readonly only?: Where | undefined;
  /** Of each state. */
  readonly limit?: number | undefined;
  readonly cursor?: string | undefined;
  /** Only the messages with these. */
  readonly subject?: string | undefined;
  readonly key?: string | undefined;
}

export interface Peek extends Report {
  readonly tier: string;
  /** The waiting ones, next first, then the delayed ones as they were sent, and then the parked ones. */
  readonly messages: readonly Peeked[];
  /** Absent at the end. */
  readonly cursor?: string;
}

interface Part {
  readonly messages: (Delivery & { readonly dueAt?: Date })[];
  /** Where to go on, if there are more: the first sequence number that is not shown, or the last name that is. */
  readonly next?: bigint | string;
}

/** A message in a subscription, or a delayed one, which has a `dueAt` and may be for any `tier`. */
type Queued = Pick<Found, "delivery" | "sequenceNumber"> & { readonly tier?: string; readonly dueAt?: Date };

interface Page extends Pick<PeekOptions, "key"> {
  readonly limit: number;
  readonly isWanted: (message: Delivery) => boolean;
}

// How many messages a page may read without showing them: other tiers' delayed ones, and those that a filter leaves
// out. Each costs the namespace a credit.
const MAX_PASSED_OVER = 500;
const MAX_UNOPENED = 10_000;

export async function peek(
  target: Target,
  name: string,
  { only, limit = 20, cursor = "w0d0p", subject, key }: PeekOptions = {},
): Promise<Peek> {
  const isUnrouted = target.outputs.messages && name.toLowerCase() === UNROUTED;
  const why = "only a tier can be peeked. Its status has each partition's lag";
  const tier = isUnrouted ? undefined : tierNamed(target.outputs, name, why);
  const queue = tier ?? UNROUTED_QUEUE;
  const [matched, waitingFrom, delayedFrom, parkedAfter] =
    /^(?=.)(?:w(\d{1,19}))?(?:d(\d{1,19}))?(?:p([\w-]*))?$/.exec(cursor) ?? [];
  if (!matched) throw new InputError("That cursor is not one that a peek gave.");
  const nothing: Part = { messages: [] };
  const wants = (state: Where): boolean => (only ?? state) === state;
  const isWanted = (message: Delivery): boolean =>
    (subject === undefined || message.headers.subject === subject) && (key === undefined || message.key === key);
  const page = { limit, key, isWanted };
  // One more than the page can use, which shows whether the list goes on.
  const maxRead = limit + ((subject ?? key) === undefined ? 0 : MAX_PASSED_OVER) + 1;
  const inSubscription = (from: string): AsyncIterable<Queued> =>
    browse(target.subscription(queue), BigInt(from), maxRead);
  const [waiting, delayed, parked, outlook] = await Promise.all([
    waitingFrom && wants("waiting") ? pageOf(inSubscription(waitingFrom), queue, page) : nothing,
    delayedFrom && wants("delayed") ? pageOf(target.delayed.list(BigInt(delayedFrom)), queue, page) : nothing,
    tier && parkedAfter !== undefined && wants("parked") ? parkedIn(target, tier, parkedAfter, page) : nothing,
    tier && outlookOf(target, tier, [key]),
  ]);
  const counts = [
    wants("waiting") && describe(waiting, "waiting"),
    wants("delayed") && describe(delayed, "delayed"),
    (only === "parked" || parked.messages.length > 0 || parked.next !== undefined) && describe(parked, "parked"),
  ];
  const messages = await Promise.all([
    ...waiting.messages.map((message) => peeked(target, message, "waiting")),
    ...delayed.messages.map((message) => peeked(target, message, "delayed")),
    ...parked.messages.map((message) => peeked(target, message, "parked")),
  ]);
  const cancelled = messages.filter(({ state }) => state === "cancelled").length;
  return {
    tier: queue.name,
    messages,
    ...((waiting.next ?? delayed.next ?? parked.next) !== undefined && {
      cursor: mark("w", waiting) + mark("d", delayed) + mark("p", parked),
    }),
    ...reportOf(
      `${queue.name}: ${counts.filter(Boolean).join(", and ")}.`,
      cancelled > 0 && `${cancelled} of them will not run: cancelled or replaced.`,
      outlook,
    ),
  };
}

/** A page of the broker's messages, whether waiting or delayed. */
async function pageOf(queued: AsyncIterable<Queued>, queue: Subscribed, { limit, isWanted }: Page): Promise<Part> {
  const messages: Part["messages"] = [];
  let passedOver = 0;
  for await (const { tier = queue.name, delivery, dueAt, sequenceNumber } of queued) {
    const message = tier === queue.name && withKey(delivery, queue.perKey);
    const isShown = message && isWanted(message);
    if (isShown ? messages.length === limit : ++passedOver > MAX_PASSED_OVER) return { messages, next: sequenceNumber };
    if (isShown) messages.push({ ...message, dueAt });
  }
  return { messages };
}

async function parkedIn(target: Target, tier: Tier, after: string, { limit, isWanted, key }: Page): Promise<Part> {
  const store = target.parking(tier);
  const messages: Part["messages"] = [];
  let unopened = 0;
  let opened = 0;
  for await (const item of store.list(key === undefined ? "" : `${lineOf(key)}-`, { after: after || undefined })) {
    const mayBeShown = item.state === "parked" && (key === undefined || item.key === key);
    const isFull = messages.length === limit || opened >= limit + MAX_PASSED_OVER;
    if (mayBeShown ? isFull : ++unopened > MAX_UNOPENED) return { messages, next: after };
    after = item.name;
    const record = mayBeShown ? (await store.get(item.name))?.record : undefined;
    if (!record) continue;
    opened++;
    messages.push(...[deliveryOf(record)].filter(isWanted));
  }
  return { messages };
}

async function peeked({ marks }: Target, message: Part["messages"][number], where: Where): Promise<Peeked> {
  const { id, key, enqueuedAt, dueAt, expiresAt, redriven, retry, postponed, properties, headers, bytes } = message;
  // The broker gives a delayed message the time that it falls due.
  const stop = await marks?.stopOf({ ...message, enqueuedAt: dueAt ?? enqueuedAt });
  return {
    ...{ id, key, enqueuedAt, expiresAt, redriven, properties, headers },
    ...(stop ? { state: "cancelled" } : { state: where, dueAt }),
    attempts: (retry ?? postponed)?.attempts ?? 0,
    body: bytes.toString("base64"),
    text: isUtf8(bytes) ? bytes.toString() : undefined,
  };
}

function mark(letter: string, { next }: Part): string {
  return next === undefined ? "" : `${letter}${next}`;
}

function describe({ messages, next }: Part, state: Where): string {
  if (messages.length === 0 && next !== undefined)
    return `no ${state} message among those that were read (there are more to read)`;
  return `${counted(messages.length, `${state} message`)}${next === undefined ? "" : " (the list goes on)"}`;
}
