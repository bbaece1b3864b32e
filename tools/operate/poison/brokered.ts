import { resend } from "../../../functions/azure/service-bus/topic";
import { findProperty } from "../../../functions/contract/filter/evaluate";
import { EXTRA_TICKET, PRIORITY, UNROUTED } from "../../../functions/contract/routing";
import { asRedriven } from "../../../functions/runtime/item/delivery";
import { KeptError, redriving } from "../../../functions/runtime/operator/claimed";
import type { Locked } from "../../../functions/runtime/ports";
import { browse, type Found, takeWanted, UNDELIVERED } from "../../../functions/runtime/queue/browse";
import { withKey } from "../../../functions/runtime/queue/message";
import { peekFirst } from "../../../functions/runtime/queue/peek-all";
import type { Target } from "../target";
import type { Subscribed } from "../workloads";
import type { Action, DeadLetterSource, FailedItem } from "./source";

// A dead letter with one of these reasons had reached its own tier. With any other, such as a filter's failure, each
// subscription that failed has a copy of it.
const ROUTED = ["TTLExpiredException", UNDELIVERED];

export function errorOf({ deadLetterReason, addressedTo, delivery: { properties } }: Found): string {
  if (deadLetterReason) return deadLetterReason;
  if (addressedTo) return addressedTo === EXTRA_TICKET ? "a pool's spare ticket" : `it names the tier ${addressedTo}`;
  const priority = findProperty(properties, PRIORITY);
  if (priority !== undefined) return `no tier matches ${PRIORITY} ${JSON.stringify(priority)}`;
  return `no tier matches ${Object.keys(properties).sort().join(", ") || "a message with no properties"}`;
}

/** A dead-letter queue, or `unrouted` itself. */
export function brokeredSource(target: Target, queue: Subscribed, kind: "dead-letter" | "unrouted"): DeadLetterSource {
  const source = target.subscription(queue, kind === "dead-letter");
  const prefix = `${queue.label}:${kind}:`;
  const entryOf = (found: Found): FailedItem => ({
    ref: prefix + String(found.sequenceNumber),
    id: found.delivery.id,
    app: queue.label,
    kind,
    error: errorOf(found),
    subject: found.delivery.headers.subject,
    key: withKey(found.delivery, queue.perKey).key,
    at: found.delivery.arrivedAt ?? found.delivery.enqueuedAt,
  });

  const redrive = async (found: Found, { to, sendOnce }: Action): Promise<void> => {
    const { delivery, sequenceNumber, addressedTo, deadLetterReason } = found;
    if (addressedTo === EXTRA_TICKET) return;
    const copied = deadLetterReason !== undefined && !ROUTED.includes(deadLetterReason);
    if (copied && !to)
      throw new KeptError("it would fail the same filter again, so name a tier for it, in the console or with --to");
    const tier = to ?? (queue.name === UNROUTED ? undefined : queue.name);
    // No handler has given up on it, so it goes to the parking store if it fails, like any other message.
    const now = Date.now();
    const retry = { failingSince: now, failedAt: now, attempts: 0 };
    const send = (): Promise<void> =>
      redriving(target.marks, delivery, () => resend(target.topic, asRedriven({ ...delivery, retry }), tier));
    await (copied ? sendOnce(String(sequenceNumber), send) : send());
  };

  return {
    kind,
    prefix,
    async *entries(from = "0") {
      for await (const found of browse(source, BigInt(from)))
        yield { entry: entryOf(found), position: String(found.sequenceNumber) };
    },
    async open({ ref }) {
      const found = await peekFirst(source.browse.bind(source), BigInt(ref.slice(prefix.length)));
      if (!found || entryOf(found).ref !== ref) return undefined;
      const { id, enqueuedAt, bytes, properties, headers } = found.delivery;
      return { id, enqueuedAt: enqueuedAt.toISOString(), body: bytes.toString("base64"), properties, headers };
    },
    async act(action) {
      const { verb, wanted, pace, taken, kept, signal } = action;
      const settle = async (locked: Locked & Found): Promise<boolean> => {
        await pace();
        if (signal?.aborted) return false;
        try {
          if (verb === "redrive") await redrive(locked, action);
        } catch (error) {
          kept(error);
          return false;
        }
        await locked.complete();
        taken(entryOf(locked).ref, "done");
        if (verb === "drop" && kind === "dead-letter") await target.marks?.noteDropped(locked.delivery);
        return true;
      };
      const beyond = await takeWanted(source, (found) => wanted(entryOf(found)), settle, { signal });
      for (let count = 0; count < beyond; count++)
        kept(new KeptError("it is locked, or behind too many others: deal with the older ones first"));
    },
  };
}
