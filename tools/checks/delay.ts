import { setTimeout } from "node:timers/promises";
import Long from "long";
import { sendInBatches } from "../../functions/azure/batches";
import { RESERVED } from "../../functions/contract/routing";
import { messageTo, type TopicMessage } from "../../functions/runtime/shapes/outgoing";
import type { Target } from "../operate/target";
import { type Tier, tiersOf } from "../operate/workloads";
import { BODY, collect, newRun, NOT_ARRIVING, whyIdle } from "./canary";
import { type Check, checked, skipped, type Subject } from "./check";

const LISTED = "A delayed message can be seen in the topic, and cancelled";
const ARRIVES = "A delayed message reaches its tier when it is due, and counts as sent then";
// Long enough that the send is over before it, or a message that lost its delay would still seem on time.
const SOON_MS = 5_000;
// The delay of the canary that is cancelled. If the cancel fails, it arrives after this, and no handler sees it.
const LATE_MS = 3_600_000;
const MAX_LOOKED_AT = 5_000;

export async function delayChecks(subject: Subject): Promise<Check[]> {
  const { target } = subject;
  const tiers = tiersOf(target.outputs);
  if (tiers.length === 0) return [];
  const idle = await Promise.all(tiers.map((tier) => whyIdle(target, tier)));
  const tier = tiers[idle.indexOf(undefined)];
  if (!tier) return [LISTED, ARRIVES].map((check) => skipped(check, idle.join(" ")));

  const now = Date.now();
  const [late, soon] = [LATE_MS, SOON_MS].map((delayMs) => {
    const message = messageTo(tier.name, { id: newRun(), body: BODY, at: new Date(now + delayMs) }, now);
    message.applicationProperties[RESERVED.canary] = message.messageId;
    return message;
  }) as [TopicMessage, TopicMessage];
  // They go in one batch, as a producer's would. Its envelope has the first one's time, which must not apply to the second.
  await sendInBatches(target.topic, [late, soon]);
  return Promise.all([listing(target, late), arrival(subject, tier, soon)]);
}

async function listing(target: Target, { messageId }: TopicMessage): Promise<Check> {
  let seen = 0;
  try {
    for await (const { delivery, sequenceNumber } of target.delayed.list()) {
      if (++seen > MAX_LOOKED_AT)
        return skipped(LISTED, `${MAX_LOOKED_AT} others can be seen, and are before the canary.`);
      if (delivery.id !== messageId) continue;
      await target.topic.cancelScheduledMessages(Long.fromString(String(sequenceNumber)));
      return checked(LISTED, undefined, "topicPeek");
    }
  } catch (error) {
    const fault = `${(error as Error).message} It takes the sender and receiver roles on the topic itself.`;
    return checked(LISTED, fault, "topicPeek");
  }
  const harm = "`peek`, `find` and `status` miss delayed messages, and a draining tier can be called empty too soon";
  return checked(LISTED, `A peek did not show it. So ${harm}: theirs then go to unrouted.`, "topicPeek");
}

async function arrival(subject: Subject, tier: Tier, message: TopicMessage): Promise<Check> {
  await setTimeout(SOON_MS);
  const [receipt] = await collect(subject, tier, message.messageId);
  if (!receipt) return checked(ARRIVES, `It did not arrive. ${NOT_ARRIVING}`, "batchDelay");
  // The broker goes by its own clock for both times, so this machine's does not matter.
  const earlyMs = Number(message.scheduledEnqueueTimeUtc) - Date.parse(receipt.enqueuedAt);
  const early = `Its time is ${earlyMs} ms before it was due. Either it came early, or its delay counts toward target and promoteAfter.`;
  return checked(ARRIVES, earlyMs > 0 && early, "batchDelay");
}
