import { intervalOf } from "../../../contract/rate";
import type { WatchedTier } from "../../../contract/settings";
import { FEED_STEP_MS } from "../../../contract/timing";
import { limitsOf } from "../../admission/keys/limit-gates";
import { lengthAfter } from "../../admission/pace";
import type { Clock } from "../../ports";
import type { ParkingStore } from "../../store/parking";
import { EXPIRED, hasExpired, type Listed, NO_KEY } from "../../store/parking-rows";
import { choose, type Contender, type Load, paceOf, SHARE_OF_TIER, WORK_AHEAD_MS } from "./choice";
import type { Ended, InFlight, Out } from "./in-flight";
import type { Line, Lines } from "./lines";

export type TurnsTier = Pick<WatchedTier, "perKey" | "rate" | "runsIn"> & { readonly store: ParkingStore };

/** A message whose turn it is, and when it should be sent. */
export interface ChosenTurn {
  readonly line: string;
  readonly entry: Listed;
  readonly lengthMs: number;
  readonly at: number;
}

interface TierLoad extends Load {
  /** How many messages it can run in a second, or 0 if that is not known. */
  readonly speed: number;
  /** Of all its messages, which stands for a line of which nothing is known. */
  readonly meanMs: number;
}

// So that an operator's change of a key's limits reaches what is parked.
const LIMITS_LAST_MS = 3_000;

const NOTHING_OUT: Out = { count: 0, overrunMs: 0, queuedForMs: 0, runningForMs: 0 };

/** Keeps each line's account of the slots' time, and puts what `choose` and `paceOf` need before them. */
export class Turns {
  /** What a line would have had if it had always been among those that send. One that opens starts from here. */
  #levelMs = 0;

  #share = { at: 0, ms: 0 };
  /** The lines that could send in the last step. */
  #contended = new Set<Line>();

  constructor(
    private readonly tier: TurnsTier,
    private readonly lines: Lines,
    private readonly inFlight: InFlight,
    private readonly clock: Clock,
  ) {}

  /** Until an instance has reported, the tier is taken to have one. */
  get load(): TierLoad {
    const { concurrency, maxInstances } = this.tier.runsIn;
    const now = this.clock.now();
    const reports = this.inFlight.reports(now);
    const slots = reports.reduce((sum, each) => sum + each.slots, reports.length > 0 ? 0 : concurrency);
    const fresh = reports.filter(({ at }) => now - at <= WORK_AHEAD_MS);
    const queued = this.inFlight.all.filter(({ state }) => state.kind !== "running");
    const timed = reports.filter(({ perSecond }) => perSecond !== undefined);
    const speed = timed.reduce((sum, { perSecond = 0 }) => sum + perSecond, 0);
    const meanMs = (1_000 * timed.reduce((sum, each) => sum + each.slots, 0)) / speed;
    return {
      speed: Math.min(speed, this.#rate),
      meanMs: speed > 0 ? meanMs : WORK_AHEAD_MS,
      slots: Math.max(1, slots),
      idle: this.#rate < Infinity ? 0 : fresh.reduce((sum, { idle }) => sum + idle, 0),
      canGrow: Math.max(1, reports.length) < maxInstances,
      queuedMs: queued.map(({ lengthMs }) => lengthMs),
    };
  }

  /** The most that its rates let the tier start. */
  get #rate(): number {
    const { rate, runsIn } = this.tier;
    return 1_000 / Math.max(rate ? intervalOf(rate) : 0, runsIn.rate ? intervalOf(runsIn.rate) : 0);
  }

  /** Its line was charged what it was expected to take, which this puts right. */
  ended({ fed, state, ms }: Ended): void {
    if (fed.purpose !== "turn") return;
    const line = this.lines.of(fed.line);
    this.#charge(line, (ms ?? fed.lengthMs) - fed.lengthMs);
    // Each message that was cancelled or replaced lets the line send two more at once, so that a long run of them is
    // soon through.
    line.spare = state === "passed" && ms !== undefined ? line.spare + 2 : 0;
    if (state === "at-limit")
      line.restsUntil = this.clock.now() + Math.min(LIMITS_LAST_MS, Math.max(FEED_STEP_MS, fed.lengthMs / 4));
    else if (state !== "passed" && ms !== undefined) line.meanMs = lengthAfter(line.meanMs, ms, state === "failed");
  }

  /**
   * Up to `budget` messages, from lines that may send. `nextAt` is when one of those that are left may. Before the feeder
   * sleeps it reads their limits again, or a change could go unseen for as long as they last and then for a tick.
   */
  async take(
    open: readonly Line[],
    budget: number,
    maySleep: boolean,
  ): Promise<{ turns: ChosenTurn[]; nextAt: number }> {
    const { lines, clock } = this;
    // The level never passes the contending lines, or a line that opens would start behind all of them.
    if (this.#contended.size > 0)
      this.#levelMs = Math.min(this.#levelMs, Math.max(...[...this.#contended].map(({ usedMs }) => usedMs)));
    for (const line of open) if (!this.#contended.has(line)) line.usedMs = Math.max(line.usedMs, this.#levelMs);
    const readBefore = clock.now() - (maySleep ? FEED_STEP_MS : LIMITS_LAST_MS);
    const needsLimits = (line: Line): boolean =>
      this.#hasLimits(line) && (line.limits?.readAt ?? -Infinity) <= readBefore;
    const unread = open.filter((line) => lines.isShort(line) || needsLimits(line));
    // Those that cannot send without a reading come first. The rest take turns, or the same few would be read each time.
    const readAtOf = (line: Line): number => (lines.isShort(line) ? 0 : (line.limits?.readAt ?? 0));
    const reading = unread.sort((a, b) => readAtOf(a) - readAtOf(b) || a.usedMs - b.usedMs).slice(0, budget + 1);
    await Promise.all([
      ...reading.filter((line) => lines.isShort(line)).map((line) => lines.refill(line)),
      ...reading.filter(needsLimits).map((line) => this.#readLimits(line)),
    ]);
    const now = clock.now();
    const { load } = this;
    const out = this.inFlight.byLine(now);
    const all = open.map((line) => this.#contenderOf(line, out.get(line.tag) ?? NOTHING_OUT, load, now));
    const contenders = all.filter(({ most }) => most > 0);
    this.#contended = new Set(contenders.map(({ line }) => line));
    const shareMs = this.#share.ms + SHARE_OF_TIER * load.slots * Math.min(now - this.#share.at, WORK_AHEAD_MS);
    const choice = choose(contenders, load, { budget, shareMs });
    this.#share = { at: now, ms: choice.shareMs };
    for (const { line } of choice.picks) line.line.lastSent = 0;
    const turns = choice.picks.map(({ line: { line, gapMs }, lengthMs }): ChosenTurn => {
      const entry = line.head.shift() as Listed;
      this.#charge(line, lengthMs);

      line.lastSent++;
      const isPaced = line.spare === 0 && !hasExpired(entry.item, now);
      line.spare = Math.max(0, line.spare - 1);
      if (isPaced) line.sentAt = Math.max(now, line.sentAt + gapMs);
      return { line: line.tag, entry, lengthMs, at: isPaced ? line.sentAt : now };
    });
    const waiting = all.filter(({ line }) => line.head.length > 0 || lines.isShort(line));
    const nextAt = Math.min(...waiting.map(({ line, gapMs }) => line.sentAt + gapMs));
    return { turns, nextAt: reading.length < unread.length ? now : nextAt };
  }

  #charge(line: Line, ms: number): void {
    line.usedMs += ms;
    this.#levelMs += ms / Math.max(1, this.#contended.size);
  }

  #hasLimits({ tag }: Line): boolean {
    return this.tier.perKey !== undefined && tag !== NO_KEY && tag !== EXPIRED;
  }

  async #readLimits(line: Line): Promise<void> {
    const row = await this.tier.store.keys.limits.row(line.tag).read();
    line.limits = { row, readAt: this.clock.now() };
    // New messages of its key may have started too.
    const startedAt = (row?.bookedUntil ?? 0) - (row?.intervalMs ?? 0);
    line.sentAt = Math.max(line.sentAt, startedAt - WORK_AHEAD_MS / 2);
  }

  #contenderOf(line: Line, out: Out, load: TierLoad, now: number): Contender & { line: Line; gapMs: number } {
    const { head, meanMs, limits } = line;
    const usedMs = line.usedMs + out.overrunMs;
    // The broker makes dead letters of them, so they take no slot.
    if (line.tag === EXPIRED) return { line, usedMs, firstMs: 0, furtherMs: 0, most: head.length, gapMs: 0 };
    // Under a rate, a message takes its part of that however quick it is.
    const leastMs = Math.max(1, out.runningForMs, (1_000 * load.slots) / this.#rate);
    const guessMs = Math.max(leastMs, meanMs ?? load.meanMs);
    // Until one has ended, the rest of a line may be far longer than most.
    const furtherMs = meanMs === undefined ? Math.max(guessMs, WORK_AHEAD_MS) : guessMs;
    const contender = { line, usedMs, firstMs: out.count > 0 ? furtherMs : guessMs, furtherMs };
    if (!this.#hasLimits(line)) return { ...contender, most: head.length, gapMs: 0 };
    const { most, gapMs } = paceOf(limitsOf(this.tier.perKey ?? {}, limits?.row?.own), {
      lengthMs: furtherMs,
      out: out.count,
      queuedForMs: Math.max(out.queuedForMs, this.inFlight.queuedForMs),
      sinceLastMs: now - line.sentAt,
    });
    return {
      ...contender,
      most: limits && now >= line.restsUntil ? Math.min(Math.max(0, most) + line.spare, head.length) : 0,
      gapMs,
    };
  }
}
