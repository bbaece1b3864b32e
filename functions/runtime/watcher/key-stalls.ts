/**
 * Whether a tier's keys are in trouble that a person must hear of. A customer's server is not ours to fix. But it is hardly
 * theirs if nothing succeeds, or if many keys fail. It goes by how each key's last attempt ended, so no message that is on its way back can hide it.
 */
import { KEYED_STAY_MS, RECENT_KEYS } from "../../contract/timing";
import { readTally } from "../breaker/tally";
import { concurrently } from "../concurrently";
import type { Table, TierSource } from "../ports";
import { peekFirst } from "../queue/peek-all";
import { tagOf } from "../shapes/key";
import { rows } from "../store/rows";
import { type KeyHealth, type TriedKey, type TriedKeys } from "../store/key-rows";
import type { ParkingStore } from "../store/parking";

export interface KeyedTier {
  readonly name: string;
  readonly store: ParkingStore;
  /** Its app's. */
  readonly table: Table;
}

/** Its subscription, as far as a backlog there shows. */
export interface Peekable {
  readonly source: Pick<TierSource, "peek">;
}

type FailingKey = TriedKey & { readonly failingSince: number };

const TROUBLE = { leastKeys: 3, leastShare: 1 / 4 };

// A key that has failed for this long is named in a notice, and no longer counts toward a stall.
const LONG_MS = 3_600_000;

const SILENT_MS = 90_000;
const MAX_NAMED = 10;

/** Since when its keys have been stalled, and when the latest of them began to fail. */
export async function stallOfKeys(
  { store, table }: KeyedTier,
  stalledForMs: number,
  now: number,
): Promise<{ since: number; newest: number; error: string } | undefined> {
  const health = await store.keys.health.read();
  if (!health?.keys.some(isFailing)) return undefined;
  const { keys, error, troubledSince = now } = health;
  const failing = (await counted(store, keys, now)).filter(isFailing);
  const lasting = failing.map(({ failingSince }) => failingSince).filter((since) => now - since >= stalledForMs);
  const newest = Math.max(...lasting);
  if (failing.length > 0 && now - troubledSince >= stalledForMs)
    return { since: troubledSince, newest: Math.max(troubledSince, newest), error };
  if (lasting.length === 0) return undefined;
  const workedAt = Math.max((await readTally(table)).lastWorkedAt, ...keys.map((key) => (isFailing(key) ? 0 : key.at)));
  return workedAt < newest ? { since: Math.min(...lasting), newest, error } : undefined;
}

/** Takes what the instances have tried into the tier's one row, and warns of the keys that have failed for an hour. */
export async function noteTriedKeys(tier: KeyedTier & Peekable, now: number): Promise<void> {
  const { store } = tier;
  const { keys: keyRows } = store;
  const [reports, before] = await Promise.all([keyRows.tried.list(), keyRows.health.read()]);
  if (reports.length === 0 && !before?.keys.some(isFailing)) return;
  const { keys: all, error } = merged([...(before ? [before] : []), ...reports.map(({ content }) => content)]);
  const keys = await withoutGone(tier, all, now);
  await warnOfLongFailures(tier, { keys, error }, now);
  const recent = await counted(store, keys, now);
  const failing = recent.filter(isFailing).length;
  const isTroubled = failing >= Math.max(TROUBLE.leastKeys, TROUBLE.leastShare * recent.length);
  const health: KeyHealth = { keys, error, troubledSince: isTroubled ? (before?.troubledSince ?? now) : undefined };
  if (JSON.stringify(health) !== JSON.stringify(before)) await keyRows.health.write(health);
  await Promise.all(reports.map(({ key, etag }) => keyRows.deleteIf(keyRows.tried.row(key), etag)));
}

/** The keys that were last tried, and as many that have failed for longest. An instance may repeat what it has said. */
function merged(parts: readonly TriedKeys[]): TriedKeys {
  const latest = new Map<string, TriedKey>();
  for (const tried of parts.flatMap(({ keys }) => keys).sort((a, b) => a.at - b.at)) {
    const before = latest.get(tried.key);
    // Its instance may not know of another's success, or of another's failures.
    const failingSince = !isFailing(tried)
      ? undefined
      : !before
        ? tried.failingSince
        : (before.failingSince ?? tried.at);
    latest.delete(tried.key);
    latest.set(tried.key, { ...tried, failingSince });
  }
  const all = [...latest.values()];
  const longest = new Set<TriedKey>(
    all
      .filter(isFailing)
      .sort((a, b) => a.failingSince - b.failingSince)
      .slice(0, RECENT_KEYS),
  );
  const keys = all.filter((key, index) => index >= all.length - RECENT_KEYS || longest.has(key));
  const lastFailure = (part: TriedKeys): number => part.keys.findLast(isFailing)?.at ?? 0;
  return { keys, error: parts.toSorted((a, b) => lastFailure(a) - lastFailure(b)).at(-1)?.error ?? "" };
}

/** Those that count toward a stall, for it or against. */
async function counted(store: ParkingStore, keys: readonly TriedKey[], now: number): Promise<TriedKey[]> {
  const recent = keys.slice(-RECENT_KEYS).filter(({ at, failingSince = at }) => now - failingSince < LONG_MS);
  if (!recent.some(isFailing)) return recent;
  const { paused = {} } = (await store.keys.directory.read()) ?? {};
  return recent.filter((tried) => !isFailing(tried) || !(tagOf(tried.key) in paused));
}

/**
 * A key is forgotten when it has stopped failing and has nothing left to try: all was poisoned, dropped or cancelled, or has
 * expired. It looks at a few each time, from an arbitrary one on, and at more for as long as it finds such keys.
 */
async function withoutGone(
  { store, source }: KeyedTier & Peekable,
  keys: readonly TriedKey[],
  now: number,
): Promise<TriedKey[]> {
  const failing = keys.filter(isFailing);
  const isLong = ({ failingSince }: FailingKey): boolean => now - failingSince >= LONG_MS;
  let silent = failing.filter(({ at }) => now - at >= SILENT_MS);
  // While others go on failing, or the tier is behind, a key with nothing parked may have its message in the backlog.
  if (!silent.every(isLong) && (silent.length < failing.length || (await isBehind(source, now))))
    silent = silent.filter(isLong);
  const first = now % Math.max(1, silent.length);
  const unchecked = [...silent.slice(first), ...silent.slice(0, first)];
  const gone = new Set<TriedKey>();
  for (let found = -1; gone.size > found && unchecked.length > 0;) {
    found = gone.size;
    await concurrently(unchecked.splice(0, MAX_NAMED), MAX_NAMED, async (tried) => {
      if (!(await store.first(`${tagOf(tried.key)}-`))) gone.add(tried);
    });
  }
  return keys.filter((tried) => !gone.has(tried));
}

/** A subscription that cannot be read may be. The task that measures it reports that error. */
function isBehind(source: Peekable["source"], now: number): Promise<boolean> {
  return peekFirst(source.peek.bind(source)).then(
    (oldest) => oldest !== undefined && now - oldest.arrivedAt.getTime() > KEYED_STAY_MS,
    () => true,
  );
}

/** Leaves a warning, of which there is a notice at most once a day. It logs nothing, since that would alert. */
async function warnOfLongFailures({ name, table }: KeyedTier, { keys, error }: TriedKeys, now: number): Promise<void> {
  const long = keys.filter(isFailing).filter(({ failingSince }) => now - failingSince >= LONG_MS);
  if (long.length === 0) return;
  const names = long
    .sort((a, b) => a.failingSince - b.failingSince)
    .slice(0, MAX_NAMED)
    .map(({ key }) => JSON.stringify(key));
  const more = long.length > MAX_NAMED ? ` and ${long.length - MAX_NAMED} more` : "";
  const text = `Failing in tier ${name} for over an hour: ${names.join(", ")}${more}. The latest error of a key there: ${error}`;
  await rows.warnings(table).row("held-keys").write({ kind: "held-keys", at: now, text });
}

function isFailing(tried: TriedKey): tried is FailingKey {
  return tried.failingSince !== undefined;
}
