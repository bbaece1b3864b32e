import { clock } from "../../functions/azure/clock";
import { UNROUTED } from "../../functions/contract/routing";
import { keepRecent } from "../../functions/runtime/shapes/key";
import { keysOf } from "../operate/keys";
import { peek } from "../operate/peek";
import type { Counted } from "../operate/poison/groups";
import { scanGroups } from "../operate/poison/reading";
import { type Filter, isDated } from "../operate/poison/source";
import { statusOf } from "../operate/status";
import type { Target } from "../operate/target";
import { tiersOf, workloadsNamed, workloadsOf } from "../operate/workloads";
import { InputError } from "../plan/stack-file";
import type { KeyRow, Peeked, Query, Status } from "./api";
import type { History } from "./history";
import { needsToShow, peekedOf, type Sendable } from "./present";
import { type ReadContext, SharedReading, type Silence } from "./shared-reading";
import { type Seen, Shown } from "./shown";

export type ShownGroup = Seen<Counted>;
type Waiting = Record<"waiting" | "delayed" | "parked", Sendable<Peeked>>;

// The overview is read again and again, and must not list a large store each time.
const COUNT_UP_TO = 1_000;
const PEEK_LIMIT = 25;
// A long count is followed by a longer rest, so that counting takes at most a tenth of the time.
const REST_FACTOR = 9;
// Searches and pages that are kept up to date. Each search lists the stores.
const MAX_VIEWS = { failures: 6, waiting: 30 };

/** One deployment or one run of a stack, with all that is read from it for every tab. */
export class Session {
  readonly status: SharedReading<Sendable<Status>>;
  readonly keys: SharedReading<KeyRow[]>;
  readonly apps: readonly string[];
  /** The names of a key's messages, as they were counted for a drop. */
  readonly shownOfKeys = new Shown<{ readonly members: readonly string[] }>();
  /** By filter and then by app, so that an app with very many does not hold up the others. */
  readonly #failures = new Map<string, Map<string, SharedReading<ShownGroup[]>>>();
  readonly #waiting = new Map<string, SharedReading<Waiting>>();
  readonly #shownGroups = new Shown<Counted>();

  constructor(
    readonly target: Target,
    private readonly pollMs: number,
    private readonly history: History,
    silence?: Silence,
  ) {
    this.apps = [
      ...workloadsOf(target.outputs).map(({ label }) => label),
      ...(target.outputs.messages ? [UNROUTED] : []),
    ];
    this.status = new SharedReading(
      (context) => this.#readStatus(context),
      () => pollMs,
      clock,
      silence,
    );
    this.keys = this.#reading(async () => (target.outputs.messages ? (await keysOf(target)).keys : []));
  }

  failures(app: string, filter: Filter = {}): SharedReading<ShownGroup[]> {
    if (!this.apps.includes(app)) throw new InputError(`There is no tier or consumer ${app}.`);
    const create = (): Map<string, SharedReading<ShownGroup[]>> => new Map();
    const byApp = recent(this.#failures, nameOf(filter), MAX_VIEWS.failures, create);
    const reading = byApp.get(app) ?? this.#reading((context) => this.#readGroups(app, filter, context));
    byApp.set(app, reading);
    return reading;
  }

  /** The group as a tab was shown it. Undefined if that is too long ago, or if some of its blobs have gone. */
  async asShown(app: string, filter: Filter, seen: string): Promise<ShownGroup | undefined> {
    const reading = await this.failures(app, filter).get();
    const latest = reading.state === "ready" ? reading.value : [];
    const shown = latest.find((group) => group.seen === seen) ?? this.#shownGroups.get(seen);
    if (!shown || !isDated(shown)) return shown;
    const left = new Set(latest.flatMap(({ members }) => members));
    return shown.members.every((member) => left.has(member)) ? shown : undefined;
  }

  waiting({ tier: typed, cursor, subject, key }: Query<"waiting">): SharedReading<Waiting> {
    const [{ name: tier }] = workloadsNamed(tiersOf(this.target.outputs), typed, "tier");
    const query = { tier, cursor, subject, key };
    const create = (): SharedReading<Waiting> => this.#reading(() => this.#readWaiting(query));
    return recent(this.#waiting, JSON.stringify(query), MAX_VIEWS.waiting, create);
  }

  /** After a change. Only the failures of `apps` are counted again, since that can take long. */
  expire(apps: readonly string[] = this.apps): void {
    for (const reading of [this.status, this.keys, ...this.#waiting.values()]) reading.expire();
    for (const byApp of this.#failures.values()) for (const app of apps) byApp.get(app)?.expire();
  }

  /** After a change to many of an app's failures. */
  discard(app: string): void {
    this.expire([]);
    for (const byApp of this.#failures.values()) byApp.get(app)?.discard();
  }

  #reading<Value>(read: (context: ReadContext<Value>) => Promise<Value>): SharedReading<Value> {
    return new SharedReading(read, (tookMs) => Math.max(this.pollMs, REST_FACTOR * tookMs), clock);
  }

  async #readStatus({ signal }: ReadContext<Sendable<Status>>): Promise<Sendable<Status>> {
    const { needs, schedules, tiers, consumers } = await statusOf(this.target, { countUpTo: COUNT_UP_TO });
    if (!signal.aborted) this.history.record([...tiers, ...consumers], clock.now());
    return { needs: needsToShow(needs), schedules, tiers, consumers };
  }

  async #readGroups(app: string, filter: Filter, { signal, partly }: ReadContext<ShownGroup[]>): Promise<ShownGroup[]> {
    let all: Counted[] = [];
    for (const strays of [false, true]) {
      const before = all;
      for await (const { groups, complete } of scanGroups(this.target, { ...filter, app, strays }, signal)) {
        all = [...before, ...groups];
        if (!complete) partly(all.map((group) => ({ ...group, seen: "" })));
      }
    }
    return this.#shownGroups.remember(all);
  }

  async #readWaiting({ tier, ...query }: Query<"waiting">): Promise<Waiting> {
    const read = (only: keyof Waiting): Promise<Sendable<Peeked>> =>
      peek(this.target, tier, { ...query, only, limit: PEEK_LIMIT }).then(peekedOf);
    const [waiting, delayed, parked] = await Promise.all([read("waiting"), read("delayed"), read("parked")]);
    return { waiting, delayed, parked };
  }
}

/** Keeps the `max` that were last asked for. A reading that nobody asks for any more ends by itself. */
function recent<Value>(cache: Map<string, Value>, name: string, max: number, create: () => Value): Value {
  const value = cache.get(name) ?? create();
  keepRecent(cache, name, value, max);
  return value;
}

function nameOf({ by = "error", search, subject, key }: Filter): string {
  return JSON.stringify([by, search, subject, key]);
}
