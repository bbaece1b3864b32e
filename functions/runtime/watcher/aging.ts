import type { MessagePosition } from "../shapes/poison";
import { isRunnable } from "../../contract/run-window";
import type { WatchedTier } from "../../contract/settings";
import { type BreakerState, closedAtOf, readBreaker, statusOf } from "../breaker/state";
import { isTooLarge } from "../errors/describe";
import { arrayOf } from "../concurrently";
import type { Delivery } from "../item/delivery";
import { deliveryOf, dueAt, type ParkedRecord, parkedRecordOf } from "../item/records";
import { inForce } from "../store/key-rows";
import { KeyStops } from "../store/key-stops";
import { dueAtOf, EXPIRED, lineIn, lineOf, type Listed } from "../store/parking-rows";
import { AlreadyClaimed, takeQueued } from "../store/claims";
import type { ParkingStore } from "../store/parking";
import type { Clock, Emit, Locked, Table, TierSource } from "../ports";
import { withKey } from "../queue/message";
import { peekAll, peekFirst } from "../queue/peek-all";
import { rows } from "../store/rows";

export interface AgingTier extends WatchedTier {
  readonly source: TierSource;
  readonly parking: ParkingStore;
  /** Its app's. */
  readonly table: Table;
}

export interface AgingPorts {
  readonly clock: Clock;
  readonly random: () => number;
  readonly emit: Emit;
  readonly resend: (delivery: Delivery<MessagePosition>, tier: string) => Promise<void>;
  /** In a pool, where a message's ticket may have been spent for nothing while the watcher had it locked. */
  readonly sendTicket?: (() => Promise<void>) | undefined;
}

const RECEIVE_WAIT_MS = 1_000;
const CLAIM_MS = 60_000;
const MAX_LINES_EXAMINED = 32;
const OVERDUE = { name: "Overdue", message: "it has waited for its tier's promoteAfter" };

/** Moves a few of `lower`'s overdue messages to the back of `upper`, once the last few have been taken from it. */
export async function promote(
  lower: AgingTier,
  upper: AgingTier,
  { clock, random, emit, resend, sendTicket }: AgingPorts,
): Promise<void> {
  const overdue = (arrivedAt: Date): boolean => clock.now() - arrivedAt.getTime() >= (lower.promoteAfterMs ?? Infinity);
  if (!isRunnable(lower, clock.now()) || !isRunnable(upper, clock.now())) return;
  let due = 0;
  for await (const { arrivedAt } of peekAll(lower.source.peek.bind(lower.source), 0n, upper.promotedAtOnce)) {
    if (!overdue(arrivedAt)) break;
    due++;
  }
  const late = await overdueInLines(lower.parking, upper.promotedAtOnce - due, overdue, random);
  if (due + late.length === 0) return;
  // Messages that wait for a breaker are not starving, and would only take their outage with them.
  const breakers = await Promise.all([readBreaker(lower.table), readBreaker(upper.table)]);
  if (breakers.some((breaker) => statusOf(breaker) !== "closed")) return;
  const head = await peekFirst(upper.source.peek.bind(upper.source));
  const last = await rows.aging(lower.table, lower.tier).read();
  if (head && last && head.arrivedAt.getTime() <= Date.parse(last.promotedAt)) return;

  const stoppedHere = await stopsOf(lower, breakers[0], clock);
  const stoppedAbove = await stopsOf(upper, breakers[1], clock);
  // A key that is stopped here is not starving, and must not get round that. One that is stopped above would only wait there.
  const isStopped = async (line: string): Promise<boolean> => (await stoppedHere(line)) || stoppedAbove(line);
  const parked = [];
  for (const entry of late)
    if (parked.length < upper.promotedAtOnce - due && !(await isStopped(lineIn(entry.item.name)))) parked.push(entry);
  /**
   * Sends the message to `upper`, or parks it in `lower` if its key is stopped and resolves to false. Either way the
   * caller removes the original.
   */
  const passOn = async (delivery: Delivery<MessagePosition>, stored?: ParkedRecord): Promise<boolean> => {
    const details = {
      app: lower.app,
      error: OVERDUE,
      summary: `${OVERDUE.name}: ${OVERDUE.message}`,
      wait: dueAt(clock.now()),
    };
    const record = async (): Promise<ParkedRecord> =>
      stored ? { ...stored, wait: details.wait } : parkedRecordOf(delivery, details, clock.now());
    const { key } = withKey(delivery, lower.perKey);
    const isWork = delivery.kind === "work";
    if (isWork && key !== undefined && (await isStopped(lineOf(key)))) {
      await lower.parking.put({ ...(await record()), key });
      return false;
    }
    try {
      await resend(delivery, upper.tier);
    } catch (error) {
      if (!isWork || !isTooLarge(error)) throw error;
      // It has no room for the properties that address it. From that tier's store it goes by name.
      await upper.parking.put({ ...(await record()), position: { ...delivery.position, tier: upper.tier } });
    }
    return true;
  };
  const passOnStored = (record: ParkedRecord): Promise<boolean> =>
    passOn({ ...deliveryOf(record), position: record.position as MessagePosition }, record);
  /**
   * Only its own tier can follow a reference, so its message goes. If that is gone or claimed, the reference is simply
   * completed.
   */
  const follow = async (name: string): Promise<boolean> => {
    let isMoved = false;
    try {
      await takeQueued(lower.parking, name, { forMs: CLAIM_MS }, async (each) => (isMoved = await passOnStored(each)));
    } catch (error) {
      if (!(error instanceof AlreadyClaimed)) throw error;
    }
    return isMoved;
  };
  const move = async (locked: Locked): Promise<boolean> => {
    const { delivery } = locked;
    // The peek also saw messages that a handler has, so this one may be younger.
    if (!overdue(delivery.arrivedAt ?? delivery.enqueuedAt)) {
      await locked.abandon();
      await sendTicket?.();
      return false;
    }
    try {
      // In this order, a crash between the two repeats the message and cannot drop it.
      const isMoved =
        delivery.kind === "ticket" ||
        (await (delivery.kind === "reference" ? follow(delivery.name) : passOn(delivery)));
      await locked.complete();
      return isMoved;
    } catch (error) {
      await locked.abandon();
      throw error;
    }
  };
  const moveParked = async (entry: Listed): Promise<boolean> => {
    const claimed = await lower.parking.claimListed(entry, { forMs: CLAIM_MS });
    if (claimed.kind !== "claimed") return false;
    const { claim } = claimed;
    let isMoved;
    try {
      isMoved = await passOnStored(await claim.read());
    } catch (error) {
      await claim.release();
      throw error;
    }
    await claim.remove();
    return isMoved;
  };
  const received = due > 0 ? await lower.source.receive(due, RECEIVE_WAIT_MS) : [];
  const moves = await Promise.allSettled([...received.map(move), ...parked.map(moveParked)]);
  const count = moves.filter((each) => each.status === "fulfilled" && each.value).length;
  if (count > 0) {
    await rows.aging(lower.table, lower.tier).write({ promotedAt: new Date(clock.now()).toISOString() });
    emit({ signal: "promoted", from: lower.tier, to: upper.tier, count });
  }
  const failure = moves.find((each) => each.status === "rejected");
  if (failure) throw failure.reason;
}

/** Resolves to what tells whether a line's key is paused, is held or has a Retry-After in this tier. */
async function stopsOf(
  { parking }: AgingTier,
  breaker: BreakerState,
  clock: Clock,
): Promise<(line: string) => Promise<boolean>> {
  await parking.old.copyStops();
  const stops = new KeyStops(parking.keys);
  await stops.readDirectory();
  return async (line) => {
    await stops.read(line);
    return inForce(stops.of(line), closedAtOf(breaker), clock.now()) !== undefined;
  };
}

/** From each of some lines in turn. It begins at an arbitrary one, so that those of stopped keys cannot hide the rest. */
async function overdueInLines(
  store: ParkingStore,
  max: number,
  overdue: (since: Date) => boolean,
  random: () => number,
): Promise<Listed[]> {
  const found: { readonly place: number; readonly entry: Listed }[] = [];
  const seen = new Set<string>();
  let after = Math.floor(0x10000 * random())
    .toString(16)
    .padStart(4, "0");
  for (let looks = 0; looks < MAX_LINES_EXAMINED && max > 0; looks++) {
    const page = await arrayOf(store.inLine(undefined, { after, firstPage: max, max }));
    const line = page[0] && lineIn(page[0].address.key);
    if (line === undefined ? after === "" : seen.has(line)) break;
    after = line === undefined ? "" : `${line}.`;
    if (line === undefined || line === EXPIRED) continue;
    seen.add(line);
    const late = page.filter(
      ({ address, item }) =>
        lineIn(address.key) === line && item.stage.kind === "waiting" && overdue(new Date(dueAtOf(item))),
    );
    found.push(...late.map((entry, place) => ({ place, entry })));
  }
  return found.sort((a, b) => a.place - b.place).map(({ entry }) => entry);
}
