/**
 * What a tier's parking table holds about keys, beside their messages. A key has a row only while something stops it, and
 * another while it uses its limits or has limits of its own.
 *
 * Nobody lists the stops. One row, the directory, names the keys that have one, each with a number that rises when its
 * stop changes. So an instance reads that row, and then only the stops of the keys that it meets.
 */
import type { PerKey } from "../../contract/settings";
import { concurrently } from "../concurrently";
import { sleep, type Table } from "../ports";
import { tagOf } from "../shapes/key";
import { json, longJson, type RacePorts, StoredRow, StoredRows } from "./row";
import type { LimitRow } from "./rows";

export interface KeyTable extends Table {
  /** False if the row has gone, or no longer has `etag`. */
  deleteIf(partition: string, key: string, etag: string): Promise<boolean>;
}

/** All that stops one key. It is changed only under its ETag, so no change undoes another. */
export interface KeyStop {
  readonly key: string;
  /** By an operator. */
  readonly pausedAt?: number | undefined;
  /** Its server seems to be down, so only trials run. Each `error` is one line with no secret in it. */
  readonly hold?: { readonly since: number; readonly nextTrialAt: number; readonly error: string } | undefined;
  readonly retryAfter?: { readonly since: number; readonly until: number; readonly error: string } | undefined;
}

export type StopKind = "paused" | "held" | "refused";

/** Each kind's tags, with their versions. A stop that has ended is among the `refused` until the watcher clears it away. */
export interface Directory extends Readonly<Record<StopKind, Readonly<Record<string, number>>>> {
  readonly version: number;
}

export type StopChange = readonly [key: string, change: (stop: KeyStop) => KeyStop];

export type KeyLimits = Pick<PerKey, "concurrency" | "rate">;

export interface KeyLimitRow extends LimitRow {
  /** An operator's, over the tier's `perKey`. */
  readonly own?: KeyLimits | undefined;
}

/** What the watcher allows a tier. Each of its slots is one message a second that an instance may park for fairness. */
export interface ParkingLimitRow extends LimitRow {
  readonly parksPerSecond: number;
  readonly feedsPerSecond: number;
}

/** What has become of a message that the feeder sent. One that is `at-limit` has not run, and one that is `passed` has shown nothing. */
export type FedState = "running" | "succeeded" | "failed" | "postponed" | "passed" | "at-limit";

/** What one instance tells the feeder. */
export interface Report {
  readonly at: number;
  /** Its slots that this tier gets, and those that are free. */
  readonly slots: number;
  readonly idle: number;
  /** How many of the tier's messages it can run in a second. Absent until one has ended. */
  readonly perSecond?: number | undefined;
  /** When it last found a message in the way. */
  readonly crowdedAt: number;
  /** The lines that it has lately added to: when it last did, and for how long their messages keep a slot here. */
  readonly lines: Readonly<Record<string, { readonly at: number; readonly meanMs?: number | undefined }>>;
  /** Those that are running, and the last that have ended, each with how long it has kept its slot. */
  readonly fed: readonly (readonly [serial: number, state: FedState, ms: number])[];
}

/** A key's last attempt that succeeded, or that its server did not serve. */
export interface TriedKey {
  readonly key: string;
  readonly at: number;
  /** Since when none has succeeded, if that one did not. */
  readonly failingSince?: number | undefined;
}

export interface TriedKeys {
  /** Oldest first. */
  readonly keys: readonly TriedKey[];
  /** The latest. */
  readonly error: string;
}

/** What the watcher has made of all the instances' tried keys. */
export interface KeyHealth extends TriedKeys {
  /** Since when too many of them have been failing. */
  readonly troubledSince?: number | undefined;
}

/** The directory is one row. Beyond these the trouble is hardly a few customers', and messages retry one by one. */
export const MAX_STOPS: Readonly<Record<StopKind, number>> = { paused: 10_000, held: 1_000, refused: 1_000 };

export const EMPTY_DIRECTORY: Directory = { version: 0, paused: {}, held: {}, refused: {} };

const STOPS = "key-stop";
const LIMITS = "key-limit";
const TIER = "keys";

const AT_ONCE = 25;
// Read and deleted in a second, which leaves most of their partition to the limiters.
const SWEEP_PAGE = 200;

export class KeyRows {
  readonly directory: StoredRow<Directory>;
  readonly parkingLimit: StoredRow<ParkingLimitRow>;
  readonly health: StoredRow<KeyHealth>;
  /** By tag. */
  readonly stops: StoredRows<KeyStop>;
  readonly limits: StoredRows<KeyLimitRow>;
  /** By instance. */
  readonly reports: StoredRows<Report>;
  readonly tried: StoredRows<TriedKeys>;
  #sweptUpTo = "";

  constructor(
    private readonly table: KeyTable,
    private readonly ports: RacePorts,
  ) {
    this.directory = new StoredRow(table, TIER, "directory", longJson());
    this.parkingLimit = new StoredRow(table, TIER, "parking", longJson());
    this.health = new StoredRow(table, TIER, "health", longJson());
    this.stops = new StoredRows(table, STOPS, json());
    this.limits = new StoredRows(table, LIMITS, longJson());
    this.reports = new StoredRows(table, "report", longJson());
    this.tried = new StoredRows(table, "tried", longJson());
  }

  /** Changes some keys' stops, and then tells the directory. A change is repeated if its write loses a race. */
  async change(changes: readonly StopChange[]): Promise<{ stops: Map<string, KeyStop>; directory: Directory }> {
    const stops = new Map<string, KeyStop>();
    await concurrently(changes, AT_ONCE, async ([key, change]) => {
      const { content } = await this.stops.row(tagOf(key)).update((stop) => change(stop ?? { key }), this.ports);
      if (content) stops.set(tagOf(key), content);
    });
    return { stops, directory: await this.announce(stops) };
  }

  /** Resolves to them as they then are. What is booked in the row stays, so a change lets no burst through. */
  async changeOwnLimits(
    key: string,
    change: (own: KeyLimits | undefined) => KeyLimits | undefined,
  ): Promise<KeyLimits | undefined> {
    const { content } = await this.limits
      .row(tagOf(key))
      .update((row) => ({ ...row, own: change(row?.own) }), this.ports);
    return content?.own;
  }

  /** `stops` are by tag. */
  announce(stops: ReadonlyMap<string, KeyStop>): Promise<Directory> {
    return this.#changeDirectory((next) => {
      for (const [tag, { pausedAt, hold }] of stops) {
        unlist(next, tag);
        next[pausedAt !== undefined ? "paused" : hold ? "held" : "refused"][tag] = next.version;
      }
    });
  }

  /** Takes tags whose rows have gone out of the directory, unless they have had another version since. */
  withdraw(versions: ReadonlyMap<string, number>): Promise<Directory> {
    return this.#changeDirectory((next) => {
      for (const [tag, version] of versions) if (versionIn(next, tag) === version) unlist(next, tag);
    });
  }

  /** Unless it has been written since it was read. */
  deleteIf({ partition, key }: Pick<StoredRow<unknown>, "partition" | "key">, etag: string): Promise<boolean> {
    return this.table.deleteIf(partition, key, etag);
  }

  /** Deletes the rows that limit nothing any more. It stops at a page of which most are kept, and next goes on from there. */
  async sweepLimits(until: number): Promise<void> {
    const { clock } = this.ports;
    for (let isWorthIt = true; isWorthIt && clock.now() < until;) {
      const page = await this.limits.scan(this.#sweptUpTo, SWEEP_PAGE);
      const spent = page.filter(({ content }) => isSpent(content, clock.now()));
      await concurrently(spent, AT_ONCE, ({ key, etag }) => this.table.deleteIf(LIMITS, key, etag));
      this.#sweptUpTo = page[SWEEP_PAGE - 1]?.key ?? "";
      isWorthIt = this.#sweptUpTo !== "" && spent.length > SWEEP_PAGE / 2;
      if (isWorthIt) await sleep(clock, 1_000);
    }
  }

  async #changeDirectory(edit: (next: Draft) => void): Promise<Directory> {
    const { content } = await this.directory.update((stored = EMPTY_DIRECTORY) => {
      const { version, paused, held, refused } = stored;
      const next = { version: version + 1, paused: { ...paused }, held: { ...held }, refused: { ...refused } };
      edit(next);
      return next;
    }, this.ports);
    return content ?? EMPTY_DIRECTORY;
  }
}

type Draft = Record<StopKind, Record<string, number>> & Pick<Directory, "version">;

export function versionIn({ paused, held, refused }: Directory, tag: string): number | undefined {
  return paused[tag] ?? held[tag] ?? refused[tag];
}

/** A key's own limits go over its tier's, field by field. */
export function limitsUnder(ofTier: KeyLimits, own: KeyLimits | undefined): KeyLimits {
  return { rate: own?.rate ?? ofTier.rate, concurrency: own?.concurrency ?? ofTier.concurrency };
}

export function withRetryAfter(stop: KeyStop, retryAfter: NonNullable<KeyStop["retryAfter"]>): KeyStop {
  return retryAfter.until > (stop.retryAfter?.until ?? 0) ? { ...stop, retryAfter } : stop;
}

/** What is still in force, if anything is. A breaker that closes ends every hold from before. */
export function inForce(stop: KeyStop | undefined, breakerClosedAt: number, now: number): KeyStop | undefined {
  if (!stop) return undefined;
  const hold = stop.hold && stop.hold.since >= breakerClosedAt ? stop.hold : undefined;
  const retryAfter = stop.retryAfter && stop.retryAfter.until > now ? stop.retryAfter : undefined;
  return (stop.pausedAt ?? hold ?? retryAfter) === undefined ? undefined : { ...stop, hold, retryAfter };
}

function unlist(directory: Draft, tag: string): void {
  for (const tags of [directory.paused, directory.held, directory.refused]) Reflect.deleteProperty(tags, tag);
}

function isSpent({ own, bookedUntil = 0, shares = {} }: KeyLimitRow, now: number): boolean {
  return !own && bookedUntil < now && Object.values(shares).every(({ until }) => until < now);
}
