/**
 * Deletes the outcomes that have expired, since a table's rows never do by themselves.
 *
 * It goes round the table's partitions in the order of their keys, at a pace that takes a quarter of `remember` for a
 * round. A run has a time limit, and stores the last key that it has dealt with. So the next one goes on from there,
 * also in another process, and a partition that takes many runs is still finished.
 */
import { CALLS_AT_ONCE } from "../concurrently";
import type { Clock, Table } from "../ports";
import { partitionNamed, PARTITIONS } from "../store/outcome-format";
import { rows, type SweepPosition } from "../store/rows";

export interface ListedOutcome {
  readonly partition: string;
  readonly key: string;
  readonly etag: string;
  readonly expiresAt: number;
}

export interface SweptTable extends Table {
  /** Page by page, the rows of the partitions from `first` to `last` whose keys come after `after`. */
  outcomes(first: string, last: string, after: string): AsyncIterable<readonly ListedOutcome[]>;
  deleteIf(partition: string, key: string, etag: string): Promise<boolean>;
}

// Finding expired rows takes a scan, so each row is read about this many times, however long it is kept.
const ROUNDS_PER_LIFETIME = 4;

export async function sweepOutcomes(
  table: SweptTable,
  { rememberMs, everyMs }: { readonly rememberMs: number; readonly everyMs: number },
  clock: Pick<Clock, "now">,
  /** What expired after this time is still needed. */
  neededSince: () => Promise<number> = () => Promise.resolve(Infinity),
): Promise<void> {
  const now = clock.now();
  // The next run waits for this one, and has retries to send.
  const until = now + (2 * everyMs) / 3;
  const stepMs = rememberMs / ROUNDS_PER_LIFETIME / PARTITIONS;
  const row = rows.sweepPosition(table);
  const stored = (await row.read()) ?? { partition: 0, after: "", dueAt: 0 };
  // However far behind it is, it owes one round.
  const due = Math.min(PARTITIONS, Math.floor((now - stored.dueAt) / stepMs) + 1);
  if (due <= 0) return;
  const dueAt = Math.max(stored.dueAt, now - (PARTITIONS - 1) * stepMs);

  const expiredBy = Math.min(now, await neededSince());
  let reached: Reached = { finished: 0, after: stored.after };
  try {
    for await (reached of sweep(table, stored, due, expiredBy)) if (clock.now() >= until) break;
  } finally {
    const { finished, after } = reached;
    await row.write({ partition: (stored.partition + finished) % PARTITIONS, after, dueAt: dueAt + finished * stepMs });
  }
}

/** How many partitions a run has finished, and its last key in the next. */
interface Reached {
  readonly finished: number;
  readonly after: string;
}

/** Sweeps `count` partitions, and says after each request how far it has come. */
async function* sweep(
  table: SweptTable,
  from: SweepPosition,
  count: number,
  expiredBy: number,
): AsyncGenerator<Reached> {
  for (let finished = 0; finished < count;) {
    const first = (from.partition + finished) % PARTITIONS;
    const after = finished === 0 ? from.after : "";
    // The service can seek to a key only within one partition.
    const span = after ? 1 : Math.min(count - finished, PARTITIONS - first);
    const at = ({ partition, key }: ListedOutcome): Reached => ({
      finished: finished + parseInt(partition, 16) - first,
      after: key,
    });
    for await (const page of table.outcomes(partitionNamed(first), partitionNamed(first + span - 1), after)) {
      const expired = page.filter(({ expiresAt }) => expiresAt <= expiredBy);
      for (let isLast = page.length === 0; !isLast;) {
        const some = expired.splice(0, CALLS_AT_ONCE);
        // Not in a transaction, whose deletes the SDK sends with no ETag: an expired id may be claimed again at any moment.
        await Promise.all(some.map(({ partition, key, etag }) => table.deleteIf(partition, key, etag)));
        isLast = expired.length === 0;
        yield at((isLast ? page : some).at(-1) as ListedOutcome);
      }
    }
    finished += span;
    yield { finished, after: "" };
  }
}
