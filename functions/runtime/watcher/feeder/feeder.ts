import { FEED_STEP_MS, KEYED_STAY_MS } from "../../../contract/timing";
import { averaged } from "../../admission/pace";
import { type BreakerState, closedAtOf, statusOf } from "../../breaker/state";
import { sleep } from "../../ports";
import type { ParkingLimitRow } from "../../store/key-rows";
import type { ParkingPorts } from "../../store/parking-ports";
import { dueAtOf, hasExpired, type Listed } from "../../store/parking-rows";
import { AGAIN, PartsFailed } from "../runner";
import { breakerIfRunning, claimAndSend, claimMsOf, type Destination } from "../send-back";
import type { Budget } from "./budget";
import { SHARE_OF_TIER, WORK_AHEAD_MS } from "./choice";
import { FallingDue } from "./falling-due";
import { type HeldTier, Holds } from "./holds";
import { type Ended, type Fed, InFlight, REPORT_LASTS_MS } from "./in-flight";
import { type Line, Lines } from "./lines";
import { Turns, type TurnsTier } from "./turns";

export type FedTier = Destination & HeldTier & TurnsTier;

export interface FeederSettings {
  /** The watcher's interval, and that of its timer, which is the longest that a feeder sleeps. */
  readonly everyMs: number;
  readonly tickMs: number;
}

// Of the stops, the breaker, the indexes and the lines.
const LOOK_EVERY_MS = 1_000;

// So that many instances' reports take a fifth of what their partition serves.
const MS_FOR_EACH_REPORT = 2.5;

/**
 * The one way back into a tier. Whatever may run waits in its key's line, and this sends from the lines in turn.
 *
 * It works in steps of a quarter of a second, for as long as there is something to do. In each it hears from the instances
 * what has become of its messages (`InFlight`), and sends the trials of held keys (`Holds`) and the next of the lines
 * (`Turns`). Beside the steps, it has what falls due join its line (`FallingDue`), and looks for lines (`Lines`).
 *
 * All that it remembers is a guess that makes it quicker or fairer. The instances enforce the limits and the stops, and
 * each message is claimed before it is sent, so a feeder may die at any moment, or run beside another.
 */
export class Feeder {
  readonly #inFlight: InFlight;
  readonly #lines: Lines;
  readonly #holds: Holds;
  readonly #turns: Turns;
  readonly #fallingDue: FallingDue;
  /** What runs beside the steps. A step throws its errors. */
  readonly #background = new Set<Promise<unknown>>();
  #failure: { readonly error: unknown } | undefined;
  /** When each kind of work is next due. */
  readonly #next = { hear: 0, look: 0, move: 0, search: 0, parking: 0 };
  /** Undefined while the tier does not run. It is read only when there is something to send. */
  #breaker: Promise<BreakerState | undefined> | undefined;
  #parking: Pick<ParkingLimitRow, "parksPerSecond"> | undefined;
  /** What is left of the last step's budget, and the mean that the last steps have sent. */
  #unspent = 0;
  #sentPerStep = 0;
  #awakeUntil = 0;

  constructor(
    private readonly tier: FedTier,
    private readonly budget: Budget,
    private readonly settings: FeederSettings,
    private readonly ports: Pick<ParkingPorts, "clock" | "random">,
  ) {
    const { clock } = ports;
    this.#inFlight = new InFlight(clock.now());
    this.#lines = new Lines(tier.store, clock);
    this.#turns = new Turns(tier, this.#lines, this.#inFlight, clock);
    this.#holds = new Holds(tier, (line) => this.#fallingDue.holdEnded(line), this.#lines.isFree, ports);
    const lines = {
      grown: (line: string) => this.#lines.grown(line),
      isStopped: (line: string) => this.#holds.stopOf(line) !== undefined,
    };
    this.#fallingDue = new FallingDue(tier.store, lines, settings.everyMs, clock);
  }

  async step(): Promise<typeof AGAIN | undefined> {
    const { clock } = this.ports;
    const beganAt = clock.now();
    const wasAsleep = beganAt >= this.#awakeUntil;
    await Promise.all([this.#hear(), this.#look()]);
    this.#repeat("move", () => this.#fallingDue.round(async () => (await this.#breakerIfRunning()) !== undefined));
    this.#repeat("search", () => this.#lines.search());
    this.#repeat("parking", () => this.#allowParking());
    // An idle tier gets only this one step, so it waits to hear whether the background work has found anything.
    if (wasAsleep) await Promise.all(this.#background);
    const sent = await this.#feed();
    this.#sentPerStep = averaged(this.#sentPerStep, sent);
    this.budget.noteStep(this.tier.name, sent > 0 ? Math.max(sent, this.#sentPerStep) : 0, this.#isCrowded);
    const isDone = this.#background.size === 0 && clock.now() >= this.#awakeUntil;
    if (!isDone) await sleep(clock, beganAt + FEED_STEP_MS - clock.now());
    const result = isDone ? undefined : AGAIN;
    const failure = this.#failure;
    this.#failure = undefined;
    // One message that cannot be sent must not cost the others the rest of the tick.
    if (failure) throw new PartsFailed([{ part: "what is parked", error: failure.error }], result);
    return result;
  }

  /** Some instance has lately found a message in the way. */
  get #isCrowded(): boolean {
    const now = this.ports.clock.now();
    return this.#inFlight.reports(now).some(({ crowdedAt }) => now - crowdedAt <= KEYED_STAY_MS + LOOK_EVERY_MS);
  }

  async #hear(): Promise<void> {
    const { clock } = this.ports;
    const { keys } = this.tier.store;
    if (clock.now() < this.#next.hear) return;
    const rows = await keys.reports.list();
    const now = clock.now();
    this.#next.hear = now + MS_FOR_EACH_REPORT * rows.length;
    const { ended, lines } = this.#inFlight.hear(rows, now);
    for (const news of lines) this.#lines.hear(news);
    for (const each of ended) this.#ended(each);
    if (ended.length > 0 || this.#isCrowded) this.#stayAwake();
    const old = rows.filter(({ content }) => now - content.at >= 4 * REPORT_LASTS_MS);
    await Promise.all(old.map(({ key, etag }) => keys.deleteIf(keys.reports.row(key), etag)));
  }

  #ended(ended: Ended): void {
    this.#turns.ended(ended);
    this.#fallingDue.ended(ended);
    if (ended.fed.purpose === "trial") this.#inBackground(this.#holds.ended(ended));
  }

  async #look(): Promise<void> {
    const now = this.ports.clock.now();
    if (now < this.#next.look) return;
    this.#breaker = undefined;
    await this.#holds.read();
    const breaker = this.#holds.isEmpty ? undefined : await this.#breakerIfRunning();
    if (breaker || this.#holds.isEmpty) await this.#holds.update(closedAtOf(breaker));
    this.#next.look = now + LOOK_EVERY_MS;
  }

  #breakerIfRunning(): Promise<BreakerState | undefined> {
    return (this.#breaker ??= breakerIfRunning(this.tier, this.ports.clock.now()));
  }

  /** Resolves to how many it has chosen. */
  async #feed(): Promise<number> {
    const { tier, budget } = this;
    const { open } = this.#lines;
    const breaker = open.length > 0 || !this.#holds.isEmpty ? await this.#breakerIfRunning() : undefined;
    if (!breaker) return 0;
    const isOnTrial = statusOf(breaker) === "half-open";
    const free = open.filter((line) => !this.#isStopped(line, isOnTrial));
    const sending = this.#inFlight.all.filter(({ state }) => state.kind === "sending").length;
    const allowance = Math.min(this.#unspent + budget.sendsFor(tier.name), 2 * budget.feedsPerSecond - sending);
    const allowed = Math.max(0, Math.floor(allowance));
    this.#unspent = Math.max(0, allowance - allowed);
    const trials = isOnTrial ? 0 : await this.#sendTrials(allowed);
    const maySleep = this.ports.clock.now() + FEED_STEP_MS >= this.#awakeUntil;
    const { turns, nextAt } = await this.#turns.take(free, allowed - trials, maySleep);
    for (const { line, entry, lengthMs, at } of turns) this.#send(entry, { line, purpose: "turn", lengthMs }, at);
    if (nextAt < this.ports.clock.now() + this.settings.tickMs) this.#stayAwake();
    return trials + turns.length;
  }

  /** A breaker's trial ignores holds. A line that is stopped forgets its head, which is listed anew when it may go on. */
  #isStopped(line: Line, isOnTrial: boolean): boolean {
    const stop = this.#holds.stopOf(line.tag);
    if (!stop || (isOnTrial && (stop.pausedAt ?? stop.retryAfter) === undefined)) return false;
    if (line.head.length > 0) this.#lines.grown(line.tag);
    line.head = [];
    // A feeder that slept until its next tick would add that to every Retry-After.
    if (stop.retryAfter && stop.retryAfter.until < this.ports.clock.now() + this.settings.tickMs) this.#stayAwake();
    return true;
  }

  /** Held keys together get a quarter of the slots, and at least one. */
  async #sendTrials(allowed: number): Promise<number> {
    const now = this.ports.clock.now();
    const instances = Math.max(1, this.#inFlight.reports(now).length);
    // One that is never taken must not stop its key's trials for good.
    const isOut = ({ purpose, state }: Fed): boolean =>
      purpose !== "turn" && (state.kind !== "queued" || now - state.since < this.#trialLostAfterMs);
    const out = this.#inFlight.all.filter(isOut);
    const room = Math.max(1, Math.floor(SHARE_OF_TIER * instances * this.tier.runsIn.concurrency)) - out.length;
    const trials = await this.#holds.trials(Math.min(room, allowed), out);
    for (const { line, entry, purpose } of trials) this.#send(entry, { line, purpose, lengthMs: WORK_AHEAD_MS }, now);
    if (room > 0 && out.length === 0 && this.#holds.nextTrialAt() < now + LOOK_EVERY_MS) this.#stayAwake();
    return trials.length;
  }

  get #trialLostAfterMs(): number {
    return claimMsOf(this.settings.everyMs) + this.#inFlight.queuedForMs;
  }

  #send(entry: Listed, chosen: Pick<Fed, "line" | "purpose" | "lengthMs">, at: number): void {
    const { clock } = this.ports;
    const { everyMs, tickMs } = this.settings;
    const { item } = entry;
    if (!this.#lines.isFree(entry)) return;
    this.#lines.passOver(entry, Infinity);
    const fed = this.#inFlight.add({ ...chosen, item });
    const kind = chosen.purpose === "turn" ? "turn" : "trial";
    const parkedAt = Math.max(item.setAsideAt, Math.min(dueAtOf(item), clock.now()));
    const turn = { kind, parkedAt, receipt: fed.serial, expectedMs: Math.round(chosen.lengthMs) } as const;
    const send = async (): Promise<void> => {
      if (at > clock.now()) await sleep(clock, at - clock.now());
      const beganAt = clock.now();
      let found;
      try {
        found = await claimAndSend(this.tier, entry, { everyMs, clock }, turn);
      } finally {
        this.budget.noteSend(clock.now() - beganAt);
        // A pointer may be seen a moment before its item. One that is parked again may come back to the same row.
        this.#lines.passOver(
          entry,
          found === "claimed" ? 0 : clock.now() - entry.writtenAt < tickMs ? FEED_STEP_MS : tickMs,
        );
        if (found === "claimed" && !hasExpired(item, beganAt)) this.#inFlight.sent(fed, clock.now());
        else this.#ended(this.#inFlight.forget(fed));
      }
      if (found === "claimed") this.#stayAwake();
    };
    this.#inBackground(send());
  }

  /** Tells the instances how fast they may park. A tier that runs more than could be sent back parks nothing. */
  async #allowParking(): Promise<boolean> {
    const { tier, budget, ports } = this;
    const { feedsPerSecond } = budget;
    const isFast = this.#isCrowded && this.#turns.load.speed >= feedsPerSecond;
    const parksPerSecond = isFast ? 0 : budget.parksFor(tier.name, this.#isCrowded);
    const before = this.#parking?.parksPerSecond;
    if (before !== undefined && Math.abs(parksPerSecond - before) <= before / 10) return false;
    await tier.store.keys.parkingLimit.update((row) => ({ ...row, parksPerSecond, feedsPerSecond }), ports);
    this.#parking = { parksPerSecond };
    return false;
  }

  /** Starts `work` if it is due. It resolves to whether it should go again at once. */
  #repeat(name: "move" | "search" | "parking", work: () => Promise<boolean>): void {
    const { clock } = this.ports;
    if (clock.now() < this.#next[name]) return;
    const dueAt = clock.now() + LOOK_EVERY_MS;
    this.#next[name] = Infinity;
    const run = async (): Promise<void> => {
      let hasMore = false;
      try {
        hasMore = await work();
      } finally {
        this.#next[name] = hasMore ? 0 : dueAt;
      }
      if (hasMore) this.#stayAwake();
    };
    this.#inBackground(run());
  }

  #inBackground(work: Promise<unknown>): void {
    const ended = work
      .catch((error: unknown) => (this.#failure = { error }))
      .finally(() => this.#background.delete(ended));
    this.#background.add(ended);
  }

  /**
   * Keeps stepping for a while: to hear what becomes of the messages just sent, and because a line may be about to fill
   * again.
   */
  #stayAwake(): void {
    this.#awakeUntil = this.ports.clock.now() + KEYED_STAY_MS;
  }
}
