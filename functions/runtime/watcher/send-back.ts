/** How an item leaves the parking store. It is claimed first and removed last, so a crash can only repeat it. */
import { isRunnable, type RunTimes } from "../../contract/run-window";
import { type BreakerNoteStore, isPending } from "../breaker/notes";
import { type BreakerState, readBreaker, statusOf } from "../breaker/state";
import { isTooLarge, summarise } from "../errors/describe";
import type { Delivery, Turn } from "../item/delivery";
import { asExpired, deliveryOf } from "../item/records";
import type { Clock, PoisonSink, Table } from "../ports";
import { referenceTo } from "../queue/message";
import { type MessagePosition, PARKED } from "../shapes/poison";
import type { Claim, Claimed } from "../store/claims";
import type { ParkingStore } from "../store/parking";
import { dueAtOf, type Listed, type ParkedItem } from "../store/parking-rows";

/** A tier or a consumer, as far as its parked items go. */
export interface Destination extends RunTimes {
  readonly name: string;
  /** Its app's. */
  readonly table: Table;
  /** A tier's. */
  readonly breakerNote?: BreakerNoteStore;
  readonly store: ParkingStore;
  /** Takes it out of the store, once it is on its way. */
  readonly sendBack: (claim: Claim, turn?: Turn) => Promise<unknown>;
}

interface ReturnPorts {
  readonly clock: Pick<Clock, "now">;
  readonly resend: (delivery: Delivery<MessagePosition>, tier: string) => Promise<void>;
  readonly poison: Pick<PoisonSink, "put">;
}

/** With nothing due for an hour, nothing would show that an outage is over. So nothing waits longer than this untried. */
export const LONGEST_UNTRIED_MS = 4 * 60_000;

// An app of an earlier release takes a name and does nothing. So an item that is still there when it has waited as long
// again is queued anew, which its claim makes harmless.
const QUEUED_FOR_MS = { min: 10_000, max: 3_600_000 };

/** A claim outlasts any send, and a watcher that dies delays an item by no more than four of its runs. */
export function claimMsOf(everyMs: number): number {
  return Math.max(QUEUED_FOR_MS.min, 4 * everyMs);
}

/** Undefined if it is paused, outside its window or stopped by its breaker. */
export async function breakerIfRunning(to: Destination, now: number): Promise<BreakerState | undefined> {
  if (!isRunnable(to, now)) return undefined;
  const note = await to.breakerNote?.read();
  const state = await readBreaker(to.table);
  return statusOf(state) === "open" || isPending(note, state) ? undefined : state;
}

/** Whether it is worth sending early, to find out if its outage is over. */
export function isWorthATrial(item: ParkedItem, now: number): boolean {
  return mayGoEarly(item, now) && item.isOutage && now - item.setAsideAt >= LONGEST_UNTRIED_MS;
}

export function mayGoEarly(item: ParkedItem, now: number): item is ParkedItem & { state: "retrying" } {
  return item.state === "retrying" && item.wait.kind === "due" && item.wait.notBefore <= now;
}

/** An item that cannot be sent steps back, so that those behind it get their turn, and remembers since when. */
export async function claimAndSend(
  to: Destination,
  entry: Listed,
  { everyMs, clock }: { readonly everyMs: number; readonly clock: Clock },
  turn?: Turn,
): Promise<Claimed["kind"]> {
  const claimed = await to.store.claimListed(entry, { forMs: claimMsOf(everyMs) });
  if (claimed.kind !== "claimed") return claimed.kind;
  try {
    await to.sendBack(claimed.claim, turn);
    return claimed.kind;
  } catch (error) {
    const { stage } = entry.item;
    const now = clock.now();
    const since = stage.kind === "unsent" ? stage.since : now;
    const waitMs = Math.min(LONGEST_UNTRIED_MS, Math.max(everyMs, (now - since) / 2));
    await claimed.claim.postpone(now + Math.ceil(waitMs), { kind: "unsent", since, error: summarise(error) });
    throw error;
  }
}

export async function returnMessage(claim: Claim, { clock, resend, poison }: ReturnPorts, turn?: Turn): Promise<void> {
  const record = await claim.read();
  const { position } = record;
  if (position.kind !== "message") throw new Error(`${claim.item.name} is an event, and has no way into a tier.`);
  const delivery = { ...deliveryOf(record), position, turn };
  try {
    await resend(delivery, position.tier);
  } catch (error) {
    // It has no room for the properties that address it, so it goes by name.
    if (!isTooLarge(error)) throw error;
    if ((claim.item.expiresAt ?? Infinity) > clock.now()) {
      await queueName(claim, (name) => resend(referenceTo(name, delivery), position.tier), clock);
      return;
    }
    // The broker cannot make a dead letter of it.
    await poison.put(asExpired(record));
  }
  await claim.remove();
}

/** False if the claim was lost. */
export function returnEvent(
  claim: Claim,
  enqueue: (name: string) => Promise<void>,
  clock: ReturnPorts["clock"],
): Promise<boolean> {
  return queueName(claim, (name) => enqueue(`${PARKED}${name}`), clock);
}

/** Its app claims it by name when it comes to it, so it stays in the store. */
async function queueName(
  claim: Claim,
  send: (name: string) => Promise<void>,
  clock: ReturnPorts["clock"],
): Promise<boolean> {
  const { item } = claim;
  const now = clock.now();
  const waitMs = Math.min(QUEUED_FOR_MS.max, Math.max(QUEUED_FOR_MS.min, now - item.setAsideAt));
  if (!(await claim.postpone(now + waitMs, { kind: "queued" }))) return false;
  try {
    await send(item.name);
    return true;
  } catch (error) {
    await claim.postpone(dueAtOf(item), item.stage);
    throw error;
  }
}
