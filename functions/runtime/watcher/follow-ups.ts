/**
 * `after`: has a parked message fall due once every id that it waits for has ended.
 *
 * No counter is kept. The message carries the ids, and a look reads the outcomes that it still lacks, so no crash can
 * lose an ending. It gets a look when the id that it watches has ended (see `Waiters`), and otherwise when its record is
 * due, which is often enough to save each ending before `remember` forgets it.
 *
 * An id with no outcome may be waiting anywhere, or may never have been sent. It is missing only after `remember` with
 * no sign of it, when no tier has a backlog from that time and it is neither delayed nor parked.
 */
import { CALLS_AT_ONCE, concurrently } from "../concurrently";
import type { Delivery } from "../item/delivery";
import { deliveryOf, dueAt, type ParkedRecord } from "../item/records";
import type { Claim, Claimed, ClaimOptions } from "../store/claims";
import { dueAtOf, type Listed } from "../store/parking-rows";
import type { Clock, Table, TierSource } from "../ports";
import { peekFirst } from "../queue/peek-all";
import type { Marks } from "../remember/marks";
import { isEnded } from "../remember/outcome";
import { waiterOf } from "../remember/remembering";
import { type After, isAwaiting, lettersOf, membersOf } from "../shapes/after";

import { rows, type Waiter } from "../store/rows";
import { claimMsOf, type Destination } from "./send-back";
import { type FailedPart, PartsFailed } from "./runner";

export interface FollowUpTier extends Pick<Destination, "name" | "store"> {
  readonly source: Pick<TierSource, "peek">;
}

export interface FollowUpPorts {
  readonly clock: Clock;
  readonly random: () => number;
  readonly marks: Marks;
  readonly outcomes: Table;
  readonly delayedMessages: () => AsyncIterable<{ readonly delivery: Pick<Delivery, "id">; readonly dueAt: Date }>;
}

interface Looked {
  readonly kind: Claimed["kind"];
  readonly watched?: string | undefined;
}

// Of the delayed messages, and of each tier's parked ones. Each delayed one costs the broker a credit.
const MAX_SEARCHED = 2_000;

// A quick watcher still has time for one long list.
const MIN_BUSY_MS = 2_000;

/** One run of the task. What it learns of the tiers is shared by all the messages that it looks at. */
export class FollowUps {
  readonly #until: number;
  readonly #claimOptions: ClaimOptions;
  readonly #failures = new Map<string, FailedPart>();
  #oldest: Promise<number> | undefined;
  #elsewhere: Promise<ReadonlyMap<string, number>> | undefined;

  constructor(
    private readonly tiers: readonly FollowUpTier[],
    private readonly settings: { readonly rememberMs: number; readonly everyMs: number },
    private readonly ports: FollowUpPorts,
  ) {
    this.#until = ports.clock.now() + Math.max(MIN_BUSY_MS, (2 * settings.everyMs) / 3);
    this.#claimOptions = { forMs: claimMsOf(settings.everyMs) };
  }

  async run(): Promise<void> {
    const woken = this.#forEach("wake-ups", this.ports.marks.waiters.woken(), async (wakeUp) => {
      if (await this.#wake(wakeUp.content)) await wakeUp.delete();
    });
    const due = this.tiers.map((tier) =>
      this.#forEach(tier.name, this.#dueIn(tier), async (entry) =>
        this.#lookAt(tier, await tier.store.claimListed(entry, this.#claimOptions)),
      ),
    );
    await Promise.all([woken, ...due]);
    if (this.#failures.size > 0) throw new PartsFailed([...this.#failures.values()]);
  }

  /** For as long as this run has time. One that fails holds up no other. */
  async #forEach<Item>(
    part: string,
    items: AsyncIterable<Item>,
    work: (item: Item) => Promise<unknown>,
  ): Promise<void> {
    const fail = (error: unknown): void => void this.#failures.set(part, { part, error });
    await concurrently(this.#inTime(items), CALLS_AT_ONCE, (item) => work(item).catch(fail)).catch(fail);
  }

  async *#inTime<Item>(items: AsyncIterable<Item>): AsyncGenerator<Item> {
    for await (const item of items) {
      if (this.ports.clock.now() >= this.#until) return;
      yield item;
    }
  }

  async *#dueIn({ store }: FollowUpTier): AsyncGenerator<Listed> {
    for await (const entry of store.by("look")) {
      if (dueAtOf(entry.item) > this.ports.clock.now()) return;
      yield entry;
    }
  }

  /** False if some of the id's waiters are left for the next run. */
  async #wake(id: string): Promise<boolean> {
    const { marks, clock } = this.ports;
    const outcome = await marks.outcomeOf(id, 0);
    // One that waits with a time to live may end by itself, and its follow-ups must know when.
    if (!outcome || !(isEnded(outcome) || ("retryUntil" in outcome && outcome.retryUntil))) return true;
    const busy: Waiter[] = [];
    await concurrently(this.#inTime(marks.waiters.of(id)), CALLS_AT_ONCE, async (waiter) => {
      const found = await this.#lookAtWaiter(waiter.content);
      if (found.kind === "busy") busy.push(waiter.content);
      else if (found.watched !== id) await waiter.delete();
    });
    return busy.length === 0 && clock.now() < this.#until;
  }

  async #lookAtWaiter({ tier: name, namePrefix }: Waiter): Promise<Looked> {
    const tier = this.tiers.find((each) => each.name === name);
    const item = await tier?.store.first(namePrefix);
    if (!tier || item?.wait.kind !== "awaiting") return { kind: "gone" };
    return this.#lookAt(tier, await tier.store.claim(item.name, this.#claimOptions));
  }

  async #lookAt(tier: FollowUpTier, claimed: Claimed): Promise<Looked> {
    if (claimed.kind !== "claimed") return claimed;
    try {
      return { kind: "claimed", watched: await this.#look(tier, claimed.claim) };
    } catch (error) {
      await claimed.claim.release();
      throw error;
    }
  }

  /** Resolves to the id that it watches from now on, if any. */
  async #look(tier: FollowUpTier, claim: Claim): Promise<string | undefined> {
    const { clock, marks } = this.ports;
    const record = await claim.read();
    const delivery = deliveryOf(record);
    const ownExpiry = delivery.expiresAt?.getTime() ?? Infinity;
    // Its worker records a cancel, and the broker makes a dead letter of one that has expired.
    if (!record.after || ownExpiry <= clock.now() || (await marks.stopOf(delivery))) {
      await claim.postpone(clock.now(), claim.item.stage);
      return undefined;
    }
    const found = await marks.lookAt(record.after, delivery, this.settings.rememberMs);
    const after = await this.#withMissing(record, found.after);
    const watched = isAwaiting(after) ? after.watched : undefined;
    if (watched !== undefined && watched !== record.after.watched)
      await marks.waiters.add(watched, waiterOf(delivery, clock.now()));
    const wait = watched === undefined ? dueAt(clock.now()) : ({ kind: "awaiting", at: found.nextLookAt } as const);
    await tier.store.put({ ...record, after, wait });
    // The new row has ended the claim, so this removes only the old pointer.
    await claim.remove();
    if (watched !== undefined) await this.#keepParked(record.id, found.nextLookAt);
    return watched;
  }

  /** Gives up the ids that have been absent for too long. */
  async #withMissing(record: ParkedRecord, after: After): Promise<After> {
    const now = this.ports.clock.now();
    const before = (record.after && membersOf(record.after)) ?? [];
    const members = membersOf(after) ?? [];
    const hasVanished = members.some(({ seen }, index) => seen === "absent" && before[index]?.seen === "pending");
    const absentSince = hasVanished ? now : (after.absentSince ?? Date.parse(record.setAsideAt));
    const absent = members.filter(({ seen }) => seen === "absent").map(({ id }) => id);
    if (absent.length === 0 || now - absentSince < this.settings.rememberMs) return { ...after, absentSince };
    const since = await this.#stillExpected(absent, absentSince);
    if (since !== undefined) return { ...after, absentSince: since };
    const missing = members.map(({ id, seen }) => ({ id, seen: seen === "absent" ? ("missing" as const) : seen }));
    return { ...after, seen: lettersOf(missing) };
  }

  /** From when the absent ids count as absent now, or undefined if some are missing. */
  async #stillExpected(absent: readonly string[], since: number): Promise<number | undefined> {
    const oldest = await (this.#oldest ??= oldestArrivalIn(this.tiers));
    if (oldest <= since) return this.ports.clock.now();
    if (oldest <= since + this.settings.rememberMs) return since;
    const elsewhere = await (this.#elsewhere ??= this.#findElsewhere());
    const dueTimes = absent.flatMap((id) => elsewhere.get(id) ?? []);
    return dueTimes.length > 0 ? Math.max(this.ports.clock.now(), ...dueTimes) : undefined;
  }

  /** The ids that wait outside the tiers, and when each is next due. There is no index of them, so this is the last resort. */
  async #findElsewhere(): Promise<ReadonlyMap<string, number>> {
    const found = new Map<string, number>();
    for await (const { delivery, dueAt } of searchable(this.ports.delayedMessages()))
      found.set(delivery.id, dueAt.getTime());
    for (const { store } of this.tiers)
      for await (const { id } of searchable(store.list())) found.set(id, found.get(id) ?? 0);
    return found;
  }

  /** Extends the follow-up's own outcome, which would otherwise be forgotten while it waits. */
  async #keepParked(id: string, until: number): Promise<void> {
    const expiresAt = new Date(until + this.settings.rememberMs);
    await rows
      .outcome(this.ports.outcomes, id)
      .update((outcome) => (outcome?.state === "parked" ? { ...outcome, expiresAt } : undefined), this.ports);
  }
}

/** When the oldest message that is still in one of the tiers arrived, or Infinity. */
export async function oldestArrivalIn(tiers: readonly Pick<FollowUpTier, "source">[]): Promise<number> {
  const heads = await Promise.all(tiers.map(({ source }) => peekFirst(source.peek.bind(source))));
  return Math.min(...heads.map((head) => head?.arrivedAt.getTime() ?? Infinity));
}

/** No more than `MAX_SEARCHED` of them. */
async function* searchable<Item>(items: AsyncIterable<Item>): AsyncGenerator<Item> {
  let left = MAX_SEARCHED;
  for await (const item of items) {
    yield item;
    if (--left === 0) return;
  }
}
