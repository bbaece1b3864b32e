import { readTally } from "../../breaker/tally";
import { arrayOf, CALLS_AT_ONCE, concurrently } from "../../concurrently";
import type { Table } from "../../ports";
import { inForce, type KeyStop } from "../../store/key-rows";
import { KeyStops } from "../../store/key-stops";
import type { ParkingStore } from "../../store/parking";
import type { ParkingPorts } from "../../store/parking-ports";
import { hasExpired, type Listed } from "../../store/parking-rows";
import { LONGEST_UNTRIED_MS, mayGoEarly } from "../send-back";
import { WORK_AHEAD_MS } from "./choice";
import type { Ended, Fed } from "./in-flight";

export interface HeldTier {
  readonly store: ParkingStore;
  /** Its app's. */
  readonly table: Table;
  readonly retryForMs: number;
}

export interface Trial {
  readonly line: string;
  readonly entry: Listed;
  readonly purpose: "trial" | "overdue";
}

/** What the feeder remembers of a hold. */
interface Held {
  readonly line: string;
  readonly key: string;
  readonly since: number;
  nextTrialAt: number;
  nextOverdueAt: number;
  takesNewest: boolean;
  /** The rows that its arbitrary trials have got to. */
  after: { inLine?: string | undefined; timed?: string | undefined };
}

// Of a hold's age: the wait after a trial has failed.
const WAIT_SHARE = 1 / 10;

// In one step, and among how many rows each is chosen. Both bound what a thousand holds cost the lines' partition.
const MAX_TRIALS = 5;
const PAGE = 8;

// How far back the newest message is looked for, in turn.
const LOOK_BACK_MS = [2_000, 30_000, 600_000, Infinity];

// One page in each look, which leaves most of their partition to the instances.
const CHECKED_AT_ONCE = 200;

/**
 * The watcher's part in one tier's key stops. It clears away those that have ended, and chooses the trials of the held keys.
 *
 * A hold is a limit: one message at a time, a tenth of the hold's age after the last failure. Only a failure makes it wait,
 * so a message that is cancelled or replaced costs nothing. The instance on which a trial succeeds ends the hold.
 */
export class Holds {
  readonly #stops: KeyStops;
  /** By line. */
  readonly #held = new Map<string, Held>();
  #breakerClosedAt = 0;
  /** Where the check of the directory goes on, and when. */
  #check = { after: "", dueAt: 0 };

  constructor(
    private readonly tier: HeldTier,
    private readonly onEnd: (line: string) => void,
    private readonly isFree: (entry: Listed) => boolean,
    private readonly ports: Pick<ParkingPorts, "clock" | "random">,
  ) {
    this.#stops = new KeyStops(tier.store.keys);
  }

  get isEmpty(): boolean {
    return this.#stops.isEmpty;
  }

  stopOf(line: string): KeyStop | undefined {
    return inForce(this.#stops.of(line), this.#breakerClosedAt, this.ports.clock.now());
  }

  async read(): Promise<void> {
    if (this.ports.clock.now() >= this.#check.dueAt) await this.#checkDirectory();
    await this.#stops.readAll();
  }

  /** Call it after `read`, while the tier runs. */
  async update(breakerClosedAt: number): Promise<void> {
    this.#breakerClosedAt = breakerClosedAt;
    for (const { line, since } of this.#held.values()) {
      if (this.stopOf(line)?.hold?.since === since) continue;
      this.#held.delete(line);
      if (!this.stopOf(line)?.hold) this.onEnd(line);
    }
    const ended = new Map<string, number>();
    for (const [line, { version = 0 }] of this.#stops.known) {
      const { key, hold } = this.stopOf(line) ?? {};
      if (key === undefined && ended.size < 4 * CALLS_AT_ONCE) ended.set(line, version);
      if (key === undefined || !hold || this.#held.has(line)) continue;
      const { since, nextTrialAt } = hold;
      const nextOverdueAt = since + this.tier.retryForMs;
      this.#held.set(line, { line, key, since, nextTrialAt, nextOverdueAt, takesNewest: false, after: {} });
    }
    if (ended.size > 0) await this.#clearAway(ended);
  }

  /** When the next trial is due, unless one is out. */
  nextTrialAt(): number {
    return Math.min(...this.#triable().map(({ nextTrialAt }) => nextTrialAt));
  }

  /** Up to `room` messages. `out` are those that held keys have in flight. */
  async trials(room: number, out: readonly Fed[]): Promise<Trial[]> {
    const now = this.ports.clock.now();
    const onTrial = new Set(out.filter(({ purpose }) => purpose === "trial").map(({ line }) => line));
    const triable = this.#triable();
    const due = triable.filter(({ line, nextTrialAt }) => nextTrialAt <= now && !onTrial.has(line));
    const overdue = triable.filter(({ nextOverdueAt }) => nextOverdueAt <= now);
    const picks = [
      ...due.sort((a, b) => a.nextTrialAt - b.nextTrialAt).map((held) => () => this.#trialOf(held)),
      ...overdue.sort((a, b) => a.nextOverdueAt - b.nextOverdueAt).map((held) => () => this.#overdueOf(held)),
    ];
    const found = await Promise.all(picks.slice(0, Math.max(0, Math.min(room, MAX_TRIALS))).map((pick) => pick()));
    return found.filter((trial) => trial !== undefined);
  }

  async ended({ fed, state }: Ended): Promise<void> {
    const held = fed.purpose === "trial" ? this.#held.get(fed.line) : undefined;
    if (!held || state === "passed" || state === "at-limit") return;
    const now = this.ports.clock.now();
    // After a success too, in case its instance has not ended the hold.
    const waitMs = state === "failed" ? WAIT_SHARE * (now - held.since) : 0;
    const nextTrialAt = Math.ceil(now + Math.min(LONGEST_UNTRIED_MS, Math.max(WORK_AHEAD_MS, waitMs)));
    held.nextTrialAt = nextTrialAt;
    if (state !== "failed") return;
    // For operators and for the next feeder. No instance needs it, so the directory is not told.
    const noted = (stop: KeyStop | undefined): KeyStop | undefined =>
      stop?.hold?.since === held.since ? { ...stop, hold: { ...stop.hold, nextTrialAt } } : undefined;
    await this.tier.store.keys.stops.row(held.line).update(noted, this.ports);
  }

  #triable(): Held[] {
    return [...this.#held.values()].filter(({ line }) => {
      const stop = this.stopOf(line);
      return stop?.hold !== undefined && stop.pausedAt === undefined && !stop.retryAfter;
    });
  }

  /** The newest and an arbitrary one by turns, so that messages which always fail cannot hide that the key has recovered. */
  async #trialOf(held: Held): Promise<Trial | undefined> {
    const { store } = this.tier;
    held.takesNewest = !held.takesNewest;
    const entry =
      (held.takesNewest ? await this.#newestOf(held) : undefined) ??
      (await this.#anyOf(held, "inLine")) ??
      (await this.#anyOf(held, "timed"));
    if (entry) return { line: held.line, entry, purpose: "trial" };
    const now = this.ports.clock.now();
    held.nextTrialAt = now + WORK_AHEAD_MS;
    const waiting = await arrayOf(store.list(`${held.line}-`, { firstPage: PAGE, max: PAGE }));
    const isWaiting = waiting.some(({ state, wait }) => state === "retrying" || wait.kind === "ready");
    // A message that has only just failed has yet to be stored.
    if (isWaiting || now - held.since < 5 * WORK_AHEAD_MS) return undefined;
    const ended = (stop: KeyStop): KeyStop => (stop.hold?.since === held.since ? { ...stop, hold: undefined } : stop);
    const { stops, directory } = await store.keys.change([[held.key, ended]]);
    this.#stops.adopt(directory, stops);
    return undefined;
  }

  /** A table lists only forwards. An old hold has few trials, so each can afford to read further. */
  async #newestOf({ line, since }: Held): Promise<Listed | undefined> {
    const now = this.ports.clock.now();
    const max = Math.min(CHECKED_AT_ONCE, 5 * PAGE + Math.floor((now - since) / 1_000));
    for (const backMs of LOOK_BACK_MS) {
      const after = `${line}-${Math.max(0, now - backMs)}`;
      const entries = await arrayOf(this.tier.store.inLine(line, { after, firstPage: PAGE, max }));
      const newest = entries.findLast((entry) => entry.item.state === "parked" && this.#mayGo(entry));
      if (newest) return newest;
    }
    return undefined;
  }

  async #anyOf(held: Held, where: keyof Held["after"]): Promise<Listed | undefined> {
    const { clock, random } = this.ports;
    const after = held.after[where];
    const page = await arrayOf(this.tier.store[where](held.line, { after, firstPage: PAGE, max: PAGE }));
    const free = page.filter(
      (entry) => this.#mayGo(entry) && (where === "inLine" || mayGoEarly(entry.item, clock.now())),
    );
    const entry = free[Math.floor(random() * free.length)];
    held.after[where] = (entry ?? page[PAGE - 1])?.address.key;
    return entry ?? (after === undefined || page.length === PAGE ? undefined : this.#anyOf(held, where));
  }

  /** The first of its line, if that has been held for `retryFor` and something else has succeeded since it was parked. */
  async #overdueOf(held: Held): Promise<Trial | undefined> {
    const { store, table, retryForMs } = this.tier;
    const now = this.ports.clock.now();
    const head = await arrayOf(store.inLine(held.line, { firstPage: PAGE, max: PAGE }));
    const overdue = head.filter((entry) => this.#mayGo(entry) && now - entry.item.enqueuedAt >= retryForMs);
    const { lastWorkedAt } = overdue.length > 0 ? await readTally(table) : { lastWorkedAt: 0 };
    const entry = overdue.find(({ item }) => item.setAsideAt < lastWorkedAt);
    held.nextOverdueAt =
      now +
      (entry ? WORK_AHEAD_MS : Math.max(WORK_AHEAD_MS, WAIT_SHARE * Math.min(now - held.since, LONGEST_UNTRIED_MS)));
    return entry && { line: held.line, entry, purpose: "overdue" };
  }

  #mayGo(entry: Listed): boolean {
    return this.isFree(entry) && !hasExpired(entry.item, this.ports.clock.now());
  }

  /** `versions` are by line. A row goes first, and only if it still has nothing in force. */
  async #clearAway(versions: Map<string, number>): Promise<void> {
    const { keys } = this.tier.store;
    await concurrently([...versions.keys()], CALLS_AT_ONCE, async (line) => {
      const row = keys.stops.row(line);
      const { content, etag } = await row.snapshot();
      const isOver = !inForce(content, this.#breakerClosedAt, this.ports.clock.now());
      if (!isOver || (etag && !(await keys.deleteIf(row, etag)))) versions.delete(line);
    });
    this.#stops.adopt(await keys.withdraw(versions));
  }

  /** A process that dies between a stop's row and the directory leaves the two apart. */
  async #checkDirectory(): Promise<void> {
    const { keys } = this.tier.store;
    await this.#stops.readAll();
    const gist = (stop: KeyStop | undefined): string =>
      [stop?.pausedAt, stop?.hold?.since, stop?.retryAfter?.until].join();
    const page = await keys.stops.scan(this.#check.after, CHECKED_AT_ONCE);
    const unknown = page.filter(
      ({ key, content }) => !this.#stops.of(key) || gist(content) !== gist(this.#stops.of(key)),
    );
    if (unknown.length > 0) await keys.announce(new Map(unknown.map(({ key, content }) => [key, content])));
    const after = page[CHECKED_AT_ONCE - 1]?.key ?? "";
    this.#check = { after, dueAt: after ? 0 : this.ports.clock.now() + LONGEST_UNTRIED_MS };
  }
}
