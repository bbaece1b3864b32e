import { clock } from "../../functions/azure/clock";
import { firingId, nextFirings } from "../../functions/contract/cron";
import { UNROUTED } from "../../functions/contract/routing";
import { isRunnable } from "../../functions/contract/run-window";
import { readSlowStart } from "../../functions/runtime/admission/slow-start";
import { type BreakerState, readBreaker, rowOf } from "../../functions/runtime/breaker/state";
import { readTally } from "../../functions/runtime/breaker/tally";
import { readWarnings } from "../../functions/runtime/breaker/warnings";
import { within } from "../../functions/runtime/ports";
import { listKeys } from "../../functions/runtime/store/key-status";
import type { Tally } from "../../functions/runtime/store/rows";
import { readExpired } from "../../functions/runtime/stream/partition";
import {
  countsOf,
  oldestMsOf,
  reader,
  waitingForConsumer,
  waitingInTier,
} from "../../functions/runtime/watcher/backlog";
import { RECENT_MINUTES } from "../../infra/monitoring/queries";
import { stopIdOf } from "./breaker";
import { explain } from "./explain";
import { describeKeys, describeLimits, describeRefusals, describeWaits, ratesOf } from "./limits";
import { needsIn, problemOf } from "./needs";
import { nextRetryOf } from "./outlook";
import { stalledPartitions, stalledTier } from "./stalled";
import type { ConsumerStatus, Status, TierStatus, UnknownReading, WorkloadStatus } from "./status-types";
import type { CodeProblem, Target } from "./target";
import { zoneTime } from "./words";
import { type Consumer, consumersOf, isPooled, type Tier, tiersOf, type Workload, workloadsOf } from "./workloads";

export interface StatusOptions {
  /** Poisoned items, and those that are retrying or parked, are counted this far, since storage can only count by listing. */
  readonly countUpTo?: number;
}

/** What one status's tiers and consumers share. */
interface Shared {
  readonly target: Target;
  readonly countUpTo: number;
  readonly codeProblems: Promise<readonly CodeProblem[]>;
  readonly handled: Promise<ReadonlyMap<string, number> | undefined>;
  readonly onUnknown: (name: string, reading: string, error: unknown) => void;
}

type Common = Omit<WorkloadStatus, "backlog" | "oldestMs" | "stalled">;

const DAY_MS = 86_400_000;
// Delayed messages are counted by peeking, since nothing else tells their tiers. Each costs the namespace a credit.
const MAX_DELAYED = 200;
const EXPLANATION_TIMEOUT_MS = 5_000;
const NO_INCIDENT = { seen: "", reason: "", resumeAt: null, openedBy: "", errors: [] } as const;

/** Never rejects for a reading that fails. */
export async function statusOf(target: Target, { countUpTo = 10_000 }: StatusOptions = {}): Promise<Status> {
  const unknown: UnknownReading[] = [];
  const shared: Shared = {
    target,
    countUpTo,
    // If `dev` does not answer, the other readings say so.
    codeProblems: target.codeProblems().catch(() => []),
    // A rate that cannot be read needs no person, so it is not listed as unknown.
    handled: target.ask("handled").catch(() => undefined),
    onUnknown: (name, reading, error) => void unknown.push({ name, reading, error: explain(error) }),
  };
  const [queue, consumers] = await Promise.all([
    target.outputs.messages ? queueStatus(shared) : { tiers: [], unrouted: null },
    Promise.all(consumersOf(target.outputs).map((consumer) => consumerStatus(shared, consumer))),
  ]);
  unknown.sort((a, b) => a.name.localeCompare(b.name) || a.reading.localeCompare(b.reading));
  const found = { ...queue, consumers, unknown };
  const needs = needsIn(found, await shared.codeProblems);
  const schedules = nextFirings(target.outputs.messages?.schedules, Date.now()).map((each) => ({
    ...each,
    id: firingId(each.name, each.next),
    local: zoneTime(each.next, each.timeZone),
  }));
  return { ...found, schedules, needs, problems: needs.map(problemOf) };
}

function readerFor({ onUnknown }: Shared, name: string): ReturnType<typeof reader> {
  return reader(clock, (reading, error) => onUnknown(name, reading, error));
}

async function queueStatus(shared: Shared): Promise<Pick<Status, "tiers" | "unrouted">> {
  const { target, countUpTo } = shared;
  const listing = target.counts();
  const counting = readerFor(shared, target.queue.topic)("delayed messages", target.delayed.count(MAX_DELAYED));
  const tierStatus = async (tier: Tier): Promise<TierStatus> => {
    const read = readerFor(shared, tier.name);
    const parking = target.parking(tier);
    const ports = { counts: countsOf(tier.subscription, listing), source: target.subscription(tier), parking, read };
    const [common, keys, stalled, delayed, { waiting: backlog, parked = 0, oldestMs, deadLetters }] = await Promise.all(
      [
        workloadStatus(shared, tier, readBreaker(target.table(tier))),
        read("held keys", listKeys(parking, Date.now(), countUpTo)),
        read("stalled messages", stalledTier(target, tier)),
        counting,
        waitingInTier({ ...tier, tier: tier.name }, ports, Date.now()),
      ],
    );
    return {
      ...withBacklog(common, backlog, describeKeys(tier.label, keys ?? [])),
      ...{ stalled, oldestMs, deadLetters },
      waiting: backlog && backlog - parked,
      heldKeys: keys && keys.filter(({ held }) => held).length,
      pausedKeys: keys && keys.filter(({ paused }) => paused).length,
      targetMs: tier.targetMs ?? null,
      delayed: delayed && (delayed.tiers.get(tier.name)?.count ?? 0),
      nextDueAt: delayed?.tiers.get(tier.name)?.nextDueAt.toISOString() ?? null,
      atLeast: delayed?.complete === false ? [...common.atLeast, "delayed"] : common.atLeast,
    };
  };
  const [tiers, unrouted] = await Promise.all([
    Promise.all(tiersOf(target.outputs).map(tierStatus)),
    readerFor(shared, UNROUTED)("message counts", countsOf(UNROUTED, listing)),
  ]);
  return { tiers, unrouted: { count: unrouted?.active ?? null, deadLetters: unrouted?.deadLetters ?? null } };
}

async function consumerStatus(shared: Shared, consumer: Consumer): Promise<ConsumerStatus> {
  const { target, onUnknown } = shared;
  const read = readerFor(shared, consumer.name);
  const table = target.table(consumer);
  const breaker = readBreaker(table);
  const [common, lags, gaps] = await Promise.all([
    workloadStatus(shared, consumer, breaker),
    read("lag", target.lags(consumer)),
    read("expired events", readExpired(table)),
  ]);
  const [stalled, waits] =
    lags && common.breaker.state !== "unknown"
      ? await Promise.all([
          read("stalled partitions", stalledPartitions(target, consumer, lags, await breaker)),
          explanation(describeWaits(table, consumer, lags)),
        ])
      : [null];
  const { retentionMs, existing } = target.stream;
  const now = Date.now();
  const { waiting, oldestMs } = waitingForConsumer({ ...consumer, consumer: consumer.name }, lags, retentionMs, now);
  const ageless = lags?.find(({ ageError }) => ageError !== undefined);
  // On another team's hub, $Default may be in use while our running app occupies its own group. No group is then free
  // for reading an event's age. Nobody can fix that, so it is not reported.
  if (ageless && !(existing && ["running", "broken"].includes(common.state)))
    onUnknown(consumer.name, "oldest event", ageless.ageError);
  const recent = gaps?.filter(({ noticedAt }) => now - noticedAt < DAY_MS);
  return {
    ...withBacklog(common, waiting, waits ?? []),
    stalled,
    oldestMs,
    partitions: lags?.map((lag) => ({ id: lag.partitionId, lag: lag.behind, oldestMs: oldestMsOf(lag, now) })) ?? null,
    retentionMs,
    retentionLeftMs: waiting && oldestMs !== null ? Math.max(0, retentionMs - oldestMs) : null,
    expired: recent?.reduce((sum, { count }) => sum + count, 0) ?? null,
  };
}

function withBacklog(
  common: Common,
  backlog: number | null,
  moreLimits: readonly string[],
): Omit<WorkloadStatus, "oldestMs" | "stalled"> {
  return {
    ...common,
    backlog,
    // An idle app has had no chance to succeed.
    failingSince: backlog || common.retrying ? common.failingSince : null,
    limits: [...describeLimits({ ...common, backlog }), ...common.limits, ...moreLimits],
  };
}

/** For a reading that only adds a sentence. Its failure is ignored, since another reading of the same table reports it. */
function explanation<Value>(reading: Promise<Value>): Promise<Value | undefined> {
  return within(EXPLANATION_TIMEOUT_MS, reading, clock).catch(() => undefined);
}

async function workloadStatus(shared: Shared, workload: Workload, stored: Promise<BreakerState>): Promise<Common> {
  const { target, countUpTo } = shared;
  const read = readerFor(shared, workload.name);
  const [breaker, tally, warnings, site, poisoned, waiting, slowStart, refusals, nextRetry] = await Promise.all([
    read("breaker", stored.then(breakerStatus)),
    read("latest errors", readTally(target.table(workload))),
    read("warnings", readWarnings(target.table(workload), Date.now())),
    read("app state", target.site(workload)),
    read("poison count", countPoisoned(target, workload, countUpTo)),
    read("retrying count", target.parking(workload).count(countUpTo)),
    // If the breaker cannot be read, that is reported above and not again here.
    read(
      "slow start",
      stored.then(
        (state) => readSlowStart(target.table(workload), state, workload.stalledForMs, clock),
        () => undefined,
      ),
    ),
    explanation(describeRefusals(target.table(workload), workload, Date.now())),
    explanation(nextRetryOf(target, workload)),
  ]);
  const all = workloadsOf(target.outputs);
  const errors = latestErrors(workload, tally, isPooled(workload, all) ? [] : (breaker?.errors ?? []));
  const isBroken = !workload.paused && (await shared.codeProblems).some(({ app }) => app === workload.key);
  const handled = await shared.handled;
  // A tier's timings are logged under its name, and a consumer's under its app's.
  const loggedAs = workload.kind === "tier" ? workload.name : workload.key;
  const streak = errors.length > 0 ? tally?.streak : undefined;
  const isRunning = breaker?.state !== "open" && isRunnable(workload, Date.now());
  return {
    name: workload.name,
    label: workload.label,
    app: workload.key,
    state: isBroken ? "broken" : stateOf(workload, site && site.state === "Running"),
    perSecond: handled ? (handled.get(loggedAs) ?? 0) / (RECENT_MINUTES * 60) : null,
    breaker: breaker ?? { ...NO_INCIDENT, state: "unknown" },
    poisoned: poisoned && Math.min(poisoned, countUpTo),
    retrying: waiting && waiting.retrying,
    parked: waiting && waiting.parked,
    atLeast: [
      ...((poisoned ?? 0) >= countUpTo ? (["poisoned"] as const) : []),
      ...(waiting && waiting.retrying + waiting.parked >= countUpTo ? (["retrying", "parked"] as const) : []),
    ],
    errors,
    failingSince: streak ? new Date(streak.firstAt).toISOString() : null,
    limits: [...(refusals ?? []), ...(nextRetry && isRunning ? [nextRetry.summary] : [])],
    warnings: (warnings ?? []).map(({ kind, at, text }) => ({ kind, at: new Date(at).toISOString(), text })),
    rates: ratesOf(workload, all),
    slowStart: slowStart ?? null,
  };
}

async function countPoisoned(target: Target, workload: Workload, max: number): Promise<number> {
  const store = target.poison(workload);
  if (workload.kind === "tier") return store.count(max);
  // A redriven event keeps its record until it is handled, and needs nobody.
  let count = 0;
  for await (const { stage } of store.list()) if (stage.kind !== "queued" && ++count >= max) break;
  return count;
}

/** When a breaker opens, the tally's errors move to the breaker's row. `opening` are those. */
function latestErrors({ name }: Workload, tally: Tally | null, opening: readonly string[]): WorkloadStatus["errors"] {
  const recent = (tally?.errors ?? []).filter(({ at, tier = name }) => tier === name && Date.now() - at < DAY_MS);
  return [
    ...recent.map(({ at, text }) => ({ at: new Date(at).toISOString(), text })),
    ...opening.filter((text) => !recent.some((each) => each.text === text)).map((text) => ({ at: null, text })),
  ];
}

function breakerStatus(breaker: BreakerState): WorkloadStatus["breaker"] {
  const { state, reason, resumeAt, openedBy, errors } = rowOf(breaker);
  const seen = stopIdOf(breaker);
  if (state === "closed") return { ...NO_INCIDENT, state, seen };
  return { seen, state, reason, resumeAt: resumeAt || null, openedBy, errors: errors.split("\n").filter(Boolean) };
}

export function stateOf(workload: Workload, running: boolean | null): WorkloadStatus["state"] {
  if (workload.paused) return "paused";
  if (!isRunnable(workload, Date.now())) return "shut";
  if (running === null) return "unknown";
  if (!running) return "stopped";
  if (workload.kind === "tier") return workload.draining ? "draining" : "running";
  return workload.drainsAt ? "draining" : workload.shadow ? "shadow" : "running";
}
