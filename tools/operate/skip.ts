/** Gets a tier or a consumer past items that keep failing. It never undoes an operator's hold. */
import { BREAKER_PARTITION } from "../../functions/contract/breaker";
import { isRunnable } from "../../functions/contract/run-window";
import { pollingOf } from "../../functions/contract/timing";
import { type Skip, skipRow, skipsIn } from "../../functions/runtime/breaker/skips";
import { type BreakerState, readBreaker, statusOf } from "../../functions/runtime/breaker/state";
import { skipWhileFailing, tryNow } from "../../functions/runtime/breaker/transitions";
import { describePlace, NO_BLAME_YET } from "../../functions/runtime/watcher/stalls";
import { InputError } from "../plan/stack-file";
import { changeBreaker, checkSeen } from "./breaker";
import { waitFor } from "./pace";
import { type Obstacle, obstaclesOf } from "./stalled";
import { type SkipRange, stepOver, type SteppedOver } from "./step-over";
import { ChangedError, type Target } from "./target";
import type { Consumer, Tier, Workload } from "./workloads";

export interface SkipOptions {
  readonly partitionId?: string | undefined;
  /** The event that its user saw. No other is skipped. */
  readonly sequenceNumber?: number | undefined;
  readonly whileFailing?: boolean;
  /** The stop that its user saw: see `stopIdOf`. */
  readonly seen?: string | undefined;
  /** Told of the steps that take long. */
  readonly say?: (step: string) => void;
}

export type Skipped = {
  /** False if the app is paused, outside its window or held by an operator. */
  readonly runs: boolean;
  /** What was done with the app stopped, if anything. */
  readonly steppedOver?: SteppedOver | undefined;
} & (
  | {
      readonly kind: "event";
      readonly partitionId: string;
      readonly sequenceNumber: number;
      /** False if the app has not got to it yet. The request stands. */
      readonly setAside: boolean;
    }
  | { readonly kind: "while-failing"; readonly partitions: readonly SkipRange[] }
  | { readonly kind: "tier" }
);

const PATIENCE_MS = { running: 15_000, starting: 90_000 };

export function skip(target: Target, workload: Workload, options: SkipOptions = {}): Promise<Skipped> {
  if (workload.kind === "tier") return skipMessages(target, workload, options);
  return (options.whileFailing ? skipEvents : skipEvent)(target, workload, options);
}

async function skipMessages(
  target: Target,
  tier: Tier,
  { partitionId, whileFailing, seen }: SkipOptions,
): Promise<Skipped> {
  const { label } = tier;
  if (partitionId !== undefined) throw new InputError(`${tier.name} is a tier, and has no partitions.`);
  if (!whileFailing)
    throw new InputError(
      `No single message holds up a tier. If its breaker is open because of bad messages, use \`switchyard breaker skip ${label} --while-failing\`.`,
    );
  const state = await changeBreaker(target, tier, (before, now) => {
    checkSeen(tier, before, seen);
    return skipWhileFailing(before, now);
  });
  if (state.kind === "skipping") return { kind: "tier", runs: runs(tier, state) };
  throw new Error(
    statusOf(state) === "closed"
      ? `There is nothing to skip: the breaker of ${tier.name} is closed, and its failing messages hold up no others. See \`switchyard poison list --app ${label}\`.`
      : `An operator has stopped ${tier.name}, so nothing was changed. \`switchyard breaker close ${label}\` resumes it.`,
  );
}

/** The app poisons the event if it can, since it then need not be stopped. */
async function skipEvent(target: Target, consumer: Consumer, options: SkipOptions): Promise<Skipped> {
  const table = target.table(consumer);
  const before = await readBreaker(table);
  const { kind, partitionId, sequenceNumber } = await eventToSkip(target, consumer, before, options);
  const event = { kind: "event", partitionId, sequenceNumber } as const;

  if (kind === "held" || kind === "untaken") {
    const key = await request(target, consumer, event);
    if (!runs(consumer, await changeBreaker(target, consumer, tryNow)))
      return { ...event, setAside: false, runs: false };
    // An app that has said nothing gets only as long as it would need to see the request.
    const patienceMs =
      kind === "untaken"
        ? pollingOf(consumer.stalledForMs).roundTrip
        : PATIENCE_MS[statusOf(before) === "closed" ? "running" : "starting"];
    if (await waitFor(patienceMs, async () => !(await table.get(BREAKER_PARTITION, key))))
      return { ...event, setAside: true, runs: true };
    if ((await nextIn(target, consumer, partitionId)) > sequenceNumber) {
      await table.delete(BREAKER_PARTITION, key);
      throw new Error(
        `Partition ${partitionId} has got past event ${sequenceNumber} by itself, so nothing was skipped.`,
      );
    }
  }

  const steppedOver = await skipWithoutApp(target, consumer, [{ partitionId, through: sequenceNumber }], options);
  const state = await changeBreaker(target, consumer, tryNow);
  return { ...event, setAside: true, runs: runs(consumer, state), steppedOver };
}

async function eventToSkip(
  target: Target,
  consumer: Consumer,
  breaker: BreakerState,
  options: SkipOptions,
): Promise<Omit<Obstacle, "next" | "last">> {
  const [unfinished] = await interrupted(target, consumer, breaker, options);
  if (unfinished) return { kind: "waiting", partitionId: unfinished.partitionId, sequenceNumber: unfinished.through };

  const all = await obstaclesOf(target, consumer, breaker, options);
  const stuck = all.filter(({ kind }) => kind !== "waiting");
  // An app whose processes die opens its breaker without naming an event.
  const candidates = stuck.length === 0 && breaker.kind === "open" ? all : stuck;
  const [first, another] = candidates;
  if (!first) throw nothingHeld(consumer, options);
  if (another)
    throw new InputError(
      `Partitions ${candidates.map((each) => each.partitionId).join(", ")} are all held, which looks like an outage: to skip an event anyway, name its partition with --partition, or add --while-failing.`,
    );
  if (first.batchThrough !== undefined)
    throw new Error(
      `Partition ${first.partitionId} is held by ${describePlace(first)}, which fails as a whole, so nothing was skipped. ${NO_BLAME_YET} See \`switchyard status\`.`,
    );
  // The host fails a whole batch for one event that it cannot pass on, so the partition is held at the batch's start.
  const heldAt = first.kind === "unbindable" ? first.next : first.sequenceNumber;
  if (heldAt !== (options.sequenceNumber ?? heldAt))
    throw new ChangedError(
      `Partition ${first.partitionId} is held at event ${heldAt} now, and not at ${options.sequenceNumber}, so nothing was skipped.`,
    );
  return first;
}

async function skipEvents(target: Target, consumer: Consumer, options: SkipOptions): Promise<Skipped> {
  const before = await readBreaker(target.table(consumer));
  checkSeen(consumer, before, options.seen);
  if (options.seen !== undefined && statusOf(before) === "closed")
    throw new ChangedError(`The breaker of ${consumer.name} has closed since you saw it, so nothing was skipped.`);
  const obstacles = (await obstaclesOf(target, consumer, before, options)).filter(
    ({ kind }) => kind !== "waiting" || statusOf(before) !== "closed",
  );
  const unfinished = await interrupted(target, consumer, before, options);
  if (obstacles.length + unfinished.length === 0) throw nothingHeld(consumer, options);
  const unbindable = obstacles
    .filter(({ kind }) => kind === "unbindable")
    .map(({ partitionId, sequenceNumber }) => ({ partitionId, through: sequenceNumber }));
  const partitions = obstacles.map(({ partitionId, last }) => ({ partitionId, through: last }));
  const ranges = [...unfinished, ...unbindable];
  const steppedOver = ranges.length > 0 ? await skipWithoutApp(target, consumer, ranges, options) : undefined;
  for (const range of partitions) await request(target, consumer, { kind: "while-failing", ...range });
  const state = await changeBreaker(target, consumer, tryNow);
  return { kind: "while-failing", partitions, runs: runs(consumer, state), steppedOver };
}

/** The requests to skip are stored until it ends, so that if it is interrupted, the next run skips the same events. */
async function skipWithoutApp(
  target: Target,
  consumer: Consumer,
  ranges: readonly SkipRange[],
  { say = () => undefined }: SkipOptions,
): Promise<SteppedOver> {
  const keys = await Promise.all(
    ranges.map(({ partitionId, through }) =>
      request(target, consumer, { kind: "event", partitionId, sequenceNumber: through }),
    ),
  );
  const steppedOver = await stepOver(target, consumer, ranges, say);
  for (const key of keys) await target.table(consumer).delete(BREAKER_PARTITION, key);
  return steppedOver;
}

/**
 * What an interrupted `skipWithoutApp` still had to skip. A request for an event beyond the next batch is left out: it
 * is an old one, from before a rewind.
 */
async function interrupted(
  target: Target,
  consumer: Consumer,
  breaker: BreakerState,
  options: SkipOptions,
): Promise<SkipRange[]> {
  if (breaker.kind !== "rewinding") return [];
  const ranges: SkipRange[] = [];
  for (const each of skipsIn(await target.table(consumer).list(BREAKER_PARTITION))) {
    const { partitionId } = each;
    if (each.kind !== "event" || (options.partitionId ?? partitionId) !== partitionId) continue;
    if (each.sequenceNumber < (await nextIn(target, consumer, partitionId)) + consumer.batchSize)
      ranges.push({ partitionId, through: each.sequenceNumber });
  }
  return ranges;
}

async function nextIn(target: Target, consumer: Consumer, partitionId: string): Promise<number> {
  return (await target.lags(consumer)).find((lag) => lag.partitionId === partitionId)?.next ?? Infinity;
}

/** Resolves to its row's key. */
async function request(target: Target, consumer: Consumer, skip: Skip): Promise<string> {
  const { key, columns } = skipRow(skip);
  await target.table(consumer).put(BREAKER_PARTITION, key, columns);
  return key;
}

function runs(workload: Workload, state: BreakerState): boolean {
  return statusOf(state) !== "open" && isRunnable(workload, Date.now());
}

function nothingHeld({ name }: Consumer, { partitionId }: SkipOptions): Error {
  return new Error(`No event is holding ${partitionId ? `partition ${partitionId}` : "a partition"} of ${name}.`);
}
