/**
 * Looks for stalled work in one app, and keeps the row from which its workflow sends one notice for each period of it.
 * The row marks how far the last notice reached, so that only new trouble sends another.
 */
import { breakerEvent, type StallRow } from "../../contract/breaker";
import { isRunnable } from "../../contract/run-window";
import type { WatchedConsumer } from "../../contract/settings";
import { type BreakerState, readBreaker, rowOf, statusOf } from "../breaker/state";
import { EMPTY_TALLY, readTally } from "../breaker/tally";
import type { Clock, Emit, Publish, Table } from "../ports";
import { rows } from "../store/rows";
import type { PartitionLag } from "../stream/lag";
import { isOwed } from "./backlog";
import { noteTriedKeys, type Peekable } from "./key-stalls";
import type { Destination } from "./send-back";
import { REPORT_EVERY_MS } from "./runner";
import {
  commandFor,
  describePlace,
  NO_BLAME_YET,
  notePositions,
  partitionStalls,
  type Stall,
  type Waiter,
  waitingStall,
} from "./stalls";

export interface StallPorts {
  readonly clock: Clock;
  readonly publish: Publish;
  readonly emit: Emit;
  readonly newId: () => string;
  readonly random: () => number;
  /** The app's. */
  readonly table: Table;
}

interface Finding {
  readonly stalls: readonly Stall[];
  /** Some of the app's work was not looked at, so nothing can be said to be over. */
  readonly incomplete: boolean;
  readonly breaker: BreakerState;
  readonly stalledForMs: number;
}

interface Named {
  /** By tier or partition, how far the notice reaches: to a time or to an event. */
  readonly marks: Readonly<Record<string, number>>;
  readonly since: number;
  /** When a run first found nothing stalled, if the latest did. */
  readonly clearSince?: number;
}

// Messages that go on beginning to fail with less time between them are one incident.
const SAME_TROUBLE_MS = 3_600_000;

export async function watchTiers(
  { app, stalledForMs }: { readonly app: string; readonly stalledForMs: number },
  tiers: readonly (Pick<Destination, "paused" | "window"> & Pick<Waiter, "name" | "store" | "marks"> & Peekable)[],
  ports: StallPorts,
): Promise<void> {
  const breaker = await readBreaker(ports.table);
  if (statusOf(breaker) === "open") return;
  const now = ports.clock.now();
  const running = tiers.filter((tier) => isRunnable(tier, now));
  const found = await Promise.all(
    running.map(async (each) => {
      const tier = { ...each, kind: "tier", table: ports.table } as const;
      await noteTriedKeys(tier, now);
      return waitingStall(tier, stalledForMs, now);
    }),
  );
  const incomplete = running.length < tiers.length || found.some(({ more }) => more);
  await announce(app, { stalls: found.flatMap(({ stall }) => stall ?? []), incomplete, breaker, stalledForMs }, ports);
}

export async function watchPartitions(
  consumer: WatchedConsumer & Pick<Destination, "store">,
  lags: readonly PartitionLag[],
  ports: StallPorts,
): Promise<void> {
  const { table } = ports;
  const now = ports.clock.now();
  const breaker = await readBreaker(table);
  const running = !consumer.paused && statusOf(breaker) !== "open";
  const owed = running ? lags.filter((lag) => isOwed(lag, consumer.drainsAt)) : [];
  await notePositions(table, owed, now);
  if (!running) return;
  // If nothing at all succeeds, the breaker opens after one more backoff, and its notice is the only one.
  const stalledForMs = 1.5 * consumer.stalledForMs;
  const stalls = await partitionStalls({ ...consumer, stalledForMs }, owed, { table, breaker }, now);
  const { stall } = await waitingStall(
    { kind: "consumer", name: consumer.consumer, store: consumer.store },
    stalledForMs,
    now,
  );
  await announce(
    consumer.app,
    { stalls: stall ? [...stalls, stall] : stalls, incomplete: false, breaker, stalledForMs },
    ports,
  );
}

async function announce(app: string, finding: Finding, ports: StallPorts): Promise<void> {
  const { clock, publish } = ports;
  const isNew = await keepStall(finding, ports);
  await log(finding, ports);
  if (isNew) await publish(breakerEvent(app, rowOf(finding.breaker), clock.now()));
}

// A stall is logged once a minute, so that its alert lasts as long as it does.
async function log({ stalls }: Finding, { clock, table, emit }: StallPorts): Promise<void> {
  if (stalls.length === 0) return;
  const loggedAt = Date.parse((await rows.stallLogged(table).read())?.at ?? "");
  if (clock.now() - loggedAt < REPORT_EVERY_MS) return;
  for (const { name, error } of stalls) emit({ signal: "stalled", name, error });
  await rows.stallLogged(table).write({ at: new Date(clock.now()).toISOString() });
}

/** True if there is a new notice to send. */
async function keepStall(finding: Finding, ports: StallPorts): Promise<boolean> {
  const { table, clock, newId } = ports;
  const now = clock.now();
  const row = await rows.stall(table).read();
  const ongoing = row?.state === "stalled" ? row : undefined;
  const next =
    finding.stalls.length > 0
      ? stalled(ongoing, finding, now, newId)
      : ongoing && !finding.incomplete && (await cleared(ongoing, finding, table, now));
  if (!next || JSON.stringify(next) === JSON.stringify(row)) return false;
  // A healthy app writes no success unless it is asked for one.
  if (!ongoing) await rows.tally(table).update((tally = EMPTY_TALLY) => ({ ...tally, stalledAt: now }), ports);
  await rows.stall(table).write(next);
  return next.incident !== "" && next.state !== "ended" && next.changedAt !== row?.changedAt;
}

function stalled(ongoing: StallRow | undefined, finding: Finding, now: number, newId: () => string): StallRow {
  const { stalls, breaker } = finding;
  const before = ongoing && namedIn(ongoing);
  const marks = { ...before?.marks };
  const fresh = stalls.filter((stall) => {
    const subject = subjectOf(stall);
    const mark = reachOf(stall);
    const reached = marks[subject] ?? -Infinity;
    marks[subject] = Math.max(mark, reached);
    return mark > reached + (stall.kind === "partition" ? 0 : SAME_TROUBLE_MS);
  });
  const named = JSON.stringify({ marks, since: before?.since ?? now } satisfies Named);
  const unannounced = fresh.find((stall) => !isAnnounced(stall, breaker));
  if (ongoing && !unannounced) return { ...ongoing, named };
  return {
    version: 1,
    state: "stalled",
    changedAt: new Date(now).toISOString(),
    incident: unannounced ? newId() : "",
    errors: stalls.map(describe).join("\n"),
    advice: unannounced
      ? commandFor(unannounced, `${unannounced.kind === "tier" ? "tier" : "consumer"}/${unannounced.name}`)
      : "",
    named,
  };
}

// A message that is on its way back is in no store, so one look proves nothing.
async function cleared(row: StallRow, { stalledForMs }: Finding, table: Table, now: number): Promise<StallRow> {
  const { clearSince = now, ...named } = namedIn(row);
  if (now - clearSince < stalledForMs) return { ...row, named: JSON.stringify({ ...named, clearSince }) };
  const { lastSuccessAt } = await readTally(table);
  return {
    ...row,
    state: lastSuccessAt >= named.since ? "recovered" : "ended",
    changedAt: new Date(now).toISOString(),
  };
}

// Messages that began to fail during a breaker's incident have had their notice.
function isAnnounced(stall: Stall, breaker: BreakerState): boolean {
  if (stall.kind !== "tier" || !("incident" in breaker) || breaker.incident.openedBy !== "failures") return false;
  return breaker.kind !== "recovered" || stall.newest <= breaker.recoveredAt;
}

function namedIn({ named }: StallRow): Named {
  return JSON.parse(named) as Named;
}

function subjectOf(stall: Stall): string {
  return stall.kind === "partition" ? `partition ${stall.partitionId}` : `${stall.kind} ${stall.name}`;
}

/** A batch's notice stops short of its first event, which gets one of its own if it turns out to be the cause. */
function reachOf(stall: Stall): number {
  if (stall.kind !== "partition") return stall.newest;
  return stall.batchThrough === undefined ? stall.sequenceNumber : stall.sequenceNumber - 1 / 2;
}

function describe(stall: Stall): string {
  if (stall.kind !== "partition") return `${subjectOf(stall)}: ${stall.error}`;
  const line = `${subjectOf(stall)}, ${describePlace(stall)}: ${stall.error}`;
  return stall.batchThrough === undefined ? line : `${line}\n${NO_BLAME_YET}`;
}
