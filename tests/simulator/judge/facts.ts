/** Questions about a run that several promises ask. */
import { BREAKER_MS, DEFAULTS, millisecondsOf, RECOVERY_MS, SECOND } from "./manual";

export const succeeded = ({ result }) => result === "ok";
export const UNSERVED = ["outage", "timeout", "throttled"];
export const FAILED = ["failed", ...UNSERVED];
export const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
export const most = (numbers) => numbers.reduce((largest, each) => Math.max(largest, each), 0);
export const seconds = (ms) => `${(ms / SECOND).toFixed(1)} s`;

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return groups;
}

/** The first of the calls, in the order of their starts, that makes more than `allowed(ms)` starts within `ms`. */
export function overRate(calls, allowed) {
  return calls.find((call, index) =>
    [1, 2, 5, 12, 25, 60, 250].some(
      (back) => index >= back && back + 1 > allowed(call.start - calls[index - back].start),
    ),
  );
}

export class Facts {
  constructor(run) {
    this.run = run;
    Object.assign(this, { scenario: run.scenario, items: run.items, calls: run.calls, notices: run.notices });
    const deaths = run.calls
      .filter(({ result }) => result === "killed")
      .map(({ end }) => ({ kind: "death", from: end, to: end }));
    const deaf = run.calls.filter(
      ({ item }) => item.nature?.kind === "deaf" && item.calls[0].end > item.calls[0].start,
    );
    const stuck = deaf.map(({ item: { calls } }) => ({ kind: "death", from: calls[0].start, to: calls[0].end }));
    this.faults = [...run.faults, ...deaths, ...stuck];
  }

  /** Whether a fault of these kinds, or of any, was in force then or had just been. */
  hadFault(from, to, kinds = undefined, recoveryMs = RECOVERY_MS) {
    return this.faults.some(
      (fault) => (kinds?.includes(fault.kind) ?? true) && fault.from <= to && fault.to + recoveryMs >= from,
    );
  }

  /** Whether the instances could have been kept from hearing each other. */
  wasCutOff(from, to) {
    return this.hadFault(from, to, ["storeAbsent", "storeSlow", "answersLost", "freeze"], 15 * SECOND);
  }

  /** The samples of the seconds that touch this time. */
  samplesOf(app, from, to) {
    return this.run.samples.get(app).slice(Math.max(0, Math.floor(from / SECOND) - 1), Math.ceil(to / SECOND));
  }

  /** Whether the app's breaker was not closed then, or slow start may have followed. */
  hadBreaker(app, from, to) {
    return this.samplesOf(app, from - BREAKER_MS.slowStart, to).some(({ state }) => state !== "closed");
  }

  isCalm(app, from, to) {
    return !this.hadFault(from, to) && !this.hadBreaker(app, from, to);
  }

  /** Whether a person has been told of trouble in the app by then, and not that it is over. */
  isTold(app, time) {
    const told = this.notices.filter((notice) => notice.app === app && notice.at <= time && notice.kind !== "warned");
    const stands = (begins, ends) => told.findLast(({ kind }) => kind === begins || kind === ends)?.kind === begins;
    return stands("opened", "recovered") || stands("stalled", "moving");
  }
}

export class QueueFacts extends Facts {
  constructor(run) {
    super(run);
    this.queue = run.scenario.queue;
    this.byKey = groupBy(this.items, ({ tier, key }) => `${tier} ${key}`);
    this.byName = groupBy(
      this.items.filter(({ replace }) => replace),
      ({ replace }) => replace,
    );
  }

  /** A tier's settings, with those of its app. */
  tierOf(name) {
    const { tiers, pool } = this.queue;
    const tier = { ...DEFAULTS, ...pool, ...tiers.find((each) => each.name === name) };
    const app = pool ? "messages-pool" : `messages-tier-${name}`;
    return { ...tier, app, timeoutMs: millisecondsOf(tier.timeout), retryForMs: millisecondsOf(tier.retryFor) };
  }

  placesOf(item, place) {
    return (this.run.places.get(item.id) ?? []).filter((each) => each.place === place);
  }

  /** The messages of its key in its tier, itself among them. */
  peersOf(item) {
    return this.byKey.get(`${item.tier} ${item.key}`);
  }

  /** Whether a later message was sent under its name by then. */
  isReplaced(item, by = Infinity) {
    return (
      item.replace !== undefined &&
      this.byName.get(item.replace).some(({ order, sentAt }) => order > item.order && sentAt <= by)
    );
  }

  /** Nothing but its tier and its key decide when it starts. */
  isPlain(item) {
    const { isAccepted, replace, after, ttlMs, cancelAskedAt, droppedAt, isLarge } = item;
    return isAccepted && [replace, after, ttlMs, cancelAskedAt, droppedAt, isLarge].every((each) => each === undefined);
  }

  /** Whether anything of its key had been refused, had hung or had been paused by then. */
  wasKeyTroubled(item, by) {
    const peers = this.peersOf(item);
    peers.troubledAt ??= Math.min(
      ...peers.flatMap(
        ({ calls }) => calls.find(({ result }) => UNSERVED.includes(result) || result === "deaf")?.start ?? [],
      ),
      ...this.unservedAfterPromotion(item).map(({ start }) => start),
      ...this.run.pauses.filter(({ tier, key }) => tier === item.tier && key === item.key).map(({ from }) => from),
    );
    return item.key !== undefined && peers.troubledAt <= by;
  }

  /** Calls in this item's tier for messages of its key that came from a lower one. They count against the key here. */
  unservedAfterPromotion({ tier, key }) {
    this.promoted ??= this.calls.filter((call) => call.tier !== call.item.tier && UNSERVED.includes(call.result));
    return this.promoted.filter((call) => call.tier === tier && call.item.key === key);
  }

  /** The window that scenarios give a tier is shut from 2 to 4 minutes into the run. Its app takes a while to start. */
  wasShut(tier, from, to) {
    return this.tierOf(tier).window !== undefined && from <= 280 * SECOND && to >= 120 * SECOND;
  }

  /** When it was first called, or the end of the run. */
  startOf(item) {
    return item.calls[0]?.start ?? this.run.endedAt;
  }

  /** How many calls began in this time, in any tier or in one. */
  startsIn(from, to, tier = undefined) {
    return this.calls.filter((call) => call.start >= from && call.start < to && (tier ?? call.tier) === call.tier)
      .length;
  }
}
