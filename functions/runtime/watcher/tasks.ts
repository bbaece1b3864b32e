/** Every task of a watcher: for whom, how often, and with which ports. What each one does is in its own file. */
import { MARK_RENEWAL_MS } from "../../contract/draining";
import { TICKETS, tierAbove, UNROUTED } from "../../contract/routing";
import type { WatchedConsumer, WatchedQueue, WatchedStream, WatcherSettings } from "../../contract/settings";

import { noteBreaker } from "../breaker/notes";
import type { Counts } from "../ports";
import { MARK_LIFETIME_MS, Marks } from "../remember/marks";
import { lagOf } from "../stream/lag";
import { type AgingPorts, type AgingTier, promote } from "./aging";
import { consumerMeasure, countsOf, type MeasurePorts, measureTier } from "./backlog";
import { discardDeadTickets, returningUndelivered } from "./dead-letters";
import { consumerPendingWork, markDrained, markFinished, tierPendingWork, withDelayed } from "./draining";
import { sendBackEvents } from "./event-retries";
import { Budget } from "./feeder/budget";
import { Feeder } from "./feeder/feeder";
import { FollowUps, oldestArrivalIn } from "./follow-ups";
import type { QueuePorts, StreamPorts, WatcherPorts } from "./ports";
import { reconcile } from "./reconcile";

import { REPORT_EVERY_MS, type Task } from "./runner";
import { fireSchedules } from "./schedules";
import { type StallPorts, watchPartitions, watchTiers } from "./stall-notice";
import { sweepOutcomes } from "./sweeper";
import { extraTicket, sendMissingTickets } from "./tickets";
import { announceWarnings } from "./warning-notice";

const MAX_POISON_COUNTED = 1_000;
// For a week after an upgrade from 0.3.0, each listing passes over the blobs that were moved and are kept as deleted.
const MOVE_EVERY_RUNS = 4;
const MAX_BUSY_MS = 30_000;

const SWEEP_UNUSED_MS = 3_600_000;
// The alert resolves after ten minutes with no log line.
const MAX_STALL_LOOK_MS = 4 * 60_000;

export function appTasks(settings: WatcherSettings, ports: WatcherPorts): Task[] {
  const everyMs = 1000 * settings.everySeconds;
  return settings.apps.flatMap((each): Task[] => {
    const { app, stalledForMs } = each;
    const own = portsFor(app, ports);
    const watched = { ...each, ...ports.siteOf(app), ...own };
    return [
      { app, name: "reconcile its breaker", everyMs, run: () => reconcile(watched, settings, ports) },
      {
        app,
        name: "announce its warnings",
        isUpkeep: true,
        everyMs: Math.min(REPORT_EVERY_MS, stalledForMs / 2),
        run: () => announceWarnings(app, own),
      },
    ];
  });
}

export function queueTasks(queue: WatchedQueue, settings: WatcherSettings, ports: QueuePorts): Task[] {
  const everyMs = 1000 * settings.everySeconds;
  const tiers = queue.tiers.map((tier) => ({
    ...tier,
    table: ports.tableOf(tier.app),
    source: ports.sourceOf(tier),
    parking: ports.parkingOf(tier.tier),
  }));
  const sharing: QueuePorts = { ...ports, readCounts: shared(ports.readCounts) };
  return [
    ...measureTasks(tiers, settings, sharing),
    ...parkingTasks(queue, settings, ports),
    ...scheduleTasks(queue, settings, ports),
    ...agingTasks(tiers, queue.pooled, everyMs, ports),
    // Not a shared listing, which could be older than the peek.
    ...tiers.filter(({ draining }) => draining).map((tier) => drainTask(tier, everyMs, ports)),
    ...(queue.pooled ? ticketTasks(tiers, everyMs, sharing) : []),
    ...tiers.map((tier) => undeliveredTask(tier, everyMs, ports)),
    ...breakerNoteTasks(queue, settings, ports),
    ...followUpTasks(queue, settings, ports),
    ...sweepTasks(queue, settings, ports),
  ];
}

export function streamTasks(stream: WatchedStream, settings: WatcherSettings, ports: StreamPorts): Task[] {
  const everyMs = 1000 * settings.everySeconds;
  return stream.consumers.flatMap((each) => consumerTasks(each, stream, everyMs, ports));
}

function consumerTasks(
  watched: WatchedConsumer,
  { retentionMs }: WatchedStream,
  everyMs: number,
  ports: StreamPorts,
): Task[] {
  const { app, consumer, drainsAt, stalledForMs } = watched;
  const own = { ...portsFor(app, ports), hub: ports.hub, checkpoints: ports.checkpoints };
  const store = ports.parkingOf(consumer);
  const destination = { ...watched, name: consumer, store, table: own.table, sendBack: ports.sendBackTo(consumer) };
  const readLags = shared(() => lagOf(watched, own));
  const tasks: Task[] = [
    {
      app,
      name: `measure ${consumer}`,
      isUpkeep: true,
      everyMs: REPORT_EVERY_MS,
      run: consumerMeasure(watched, { retentionMs, readLags }, measurePortsFor(app, consumer, ports)),
    },
    {
      app,
      name: "look for stalled partitions",
      isUpkeep: true,
      everyMs: Math.min(stalledForMs / 2, MAX_STALL_LOOK_MS),
      run: async () => watchPartitions({ ...watched, store }, await readLags(), own),
    },
    {
      app,
      name: `send back the due events of ${consumer}`,
      everyMs,
      run: () => sendBackEvents(destination, everyMs, ports.clock),
    },
    ...upgradeTasks(app, consumer, everyMs, ports),
  ];
  // One task, since both write the same mark.
  const run = async (): Promise<void> => {
    const now = ports.clock.now();
    const lags = lagOf(watched, own);
    if (drainsAt) await markDrained(consumer, consumerPendingWork(lags, drainsAt, now), ports);
    await markFinished(await lags, drainsAt, ports.markOf(consumer), now);
  };
  const marking = drainsAt
    ? { name: `check whether ${consumer} has drained`, everyMs }
    : { name: `mark how far ${consumer} has got`, everyMs: MARK_RENEWAL_MS };
  return [...tasks, { app, ...marking, isUpkeep: true, run }];
}

function measureTasks(tiers: readonly AgingTier[], { app }: WatcherSettings, ports: QueuePorts): Task[] {
  // `unrouted` counts as paused, since no app works it off.
  const unrouted = { app, tier: UNROUTED, subscription: UNROUTED, paused: true };
  return [...tiers, { ...unrouted, source: ports.sourceOf(unrouted) }].map((tier) => {
    const own = measurePortsFor(tier.app, tier.tier === UNROUTED ? undefined : tier.tier, ports);
    const run = (): Promise<void> => measureTier(tier, countsOf(tier.subscription, ports.readCounts()), own);
    return { app: tier.app, name: `measure ${tier.tier}`, isUpkeep: true, everyMs: REPORT_EVERY_MS, run };
  });
}

function parkingTasks(queue: WatchedQueue, settings: WatcherSettings, ports: QueuePorts): Task[] {
  const { tiers, keyBudget } = queue;
  const marks = marksOf(queue, ports);
  const { clock } = ports;
  const everyMs = 1000 * settings.everySeconds;
  const tickMs = 1000 * settings.timerSeconds;
  const fed = tiers.map((tier) => ({
    ...tier,
    name: tier.tier,
    table: ports.tableOf(tier.app),
    breakerNote: ports.breakerNoteOf(tier.tier),
    store: ports.parkingOf(tier.tier),
    source: ports.sourceOf(tier),
    sendBack: ports.sendBackTo(tier.tier),
    marks,
  }));
  const budget = new Budget(keyBudget, tiers.length, clock);
  const ofTiers = fed.flatMap((tier): Task[] => {
    const { app, name, store, perKey } = tier;
    const feeder = new Feeder(tier, budget, { everyMs, tickMs }, ports);
    return [
      { app, name: `feed ${name}`, everyMs: tickMs, run: () => feeder.step() },
      {
        app,
        name: `sweep the limits of ${name}'s keys`,
        isUpkeep: true,
        // Limits that have been taken out of the stack file leave rows too.
        everyMs: perKey ? everyMs : SWEEP_UNUSED_MS,
        run: () => store.keys.sweepLimits(clock.now() + MAX_BUSY_MS),
      },
      ...upgradeTasks(app, name, everyMs, ports),
    ];
  });
  const ofApps = settings.apps.map((each): Task => {
    const own = fed.filter(({ app }) => app === each.app);
    const stallPorts = portsFor(each.app, ports);
    return {
      app: each.app,
      name: "look for stalled messages",
      isUpkeep: true,
      everyMs,
      run: () => watchTiers(each, own, stallPorts),
    };
  });
  return [...ofTiers, ...ofApps];
}

/** A timer trigger of its own could not follow a time zone, since Flex ignores `TZ`. */
function scheduleTasks({ schedules }: WatchedQueue, { app, timerSeconds }: WatcherSettings, ports: QueuePorts): Task[] {
  if (!schedules) return [];
  const own = { clock: ports.clock, send: ports.send, emit: ports.emitter(app), table: ports.schedulesTable() };
  return [{ app, name: "fire schedules", everyMs: 1000 * timerSeconds, run: () => fireSchedules(schedules, own) }];
}

function agingTasks(
  tiers: readonly AgingTier[],
  isPooled: boolean,
  everyMs: number,
  { clock, random, emitter, move, send }: QueuePorts,
): Task[] {
  return tiers.flatMap((lower, index) => {
    const upper = tiers[tierAbove(tiers, index)];
    if (!upper || lower.promoteAfterMs === undefined) return [];
    const ports: AgingPorts = {
      clock,
      random,
      emit: emitter(lower.app),
      resend: (delivery, tier) => move(delivery, lower.tier, tier),
      sendTicket: isPooled ? () => send([extraTicket(1)]) : undefined,
    };
    return [{ app: lower.app, name: `promote ${lower.tier}`, everyMs, run: () => promote(lower, upper, ports) }];
  });
}

function drainTask(draining: AgingTier, everyMs: number, ports: QueuePorts): Task {
  const { app, tier, subscription, source } = draining;
  const counts = (): Promise<Counts> => countsOf(subscription, ports.readCounts());
  const inTier = tierPendingWork(source, ports.deadLettersOf(draining), counts);
  const pendingWork = withDelayed(inTier, tier, ports.delayedFor(tier));
  return {
    app,
    name: `check whether ${tier} has drained`,
    isUpkeep: true,
    everyMs,
    run: () => markDrained(tier, pendingWork, ports),
  };
}

function ticketTasks(tiers: readonly AgingTier[], everyMs: number, ports: QueuePorts): Task[] {
  const app = tiers[0]?.app ?? "";
  const own = { ...ports, emit: ports.emitter(app) };
  const deadTickets = ports.deadLettersOf({ tier: TICKETS, subscription: TICKETS });
  const discard = async (): Promise<void> => {
    const { deadLetters } = await countsOf(TICKETS, ports.readCounts());
    await discardDeadTickets(deadLetters, deadTickets, ports.clock);
  };
  return [
    { app, name: "send missing tickets", everyMs, run: () => sendMissingTickets(tiers, own) },
    { app, name: "discard dead tickets", isUpkeep: true, everyMs, run: discard },
  ];
}

function undeliveredTask(watched: AgingTier, everyMs: number, ports: QueuePorts): Task {
  const { app, tier } = watched;
  const run = returningUndelivered(tier, {
    clock: ports.clock,
    emit: ports.emitter(app),
    deadLetters: ports.deadLettersOf(watched),
    resend: (delivery) => ports.resend(delivery, tier),
  });
  return { app, name: `send back what was not delivered to ${tier}`, isUpkeep: true, everyMs, run };
}

/** Lets a breaker that waits for a person outlive its app. */
function breakerNoteTasks({ tiers }: WatchedQueue, { apps, everySeconds }: WatcherSettings, ports: QueuePorts): Task[] {
  return apps.map(({ app }) => {
    const breakerNotes = tiers.filter((tier) => tier.app === app).map(({ tier }) => ports.breakerNoteOf(tier));
    const own = { ...portsFor(app, ports), breakerNotes };
    return {
      app,
      name: "note its breaker with its tiers",
      isUpkeep: true,
      everyMs: 1000 * everySeconds,
      run: () => noteBreaker(app, own),
    };
  });
}

function marksOf({ rememberMs }: WatchedQueue, ports: QueuePorts): Marks | undefined {
  if (rememberMs === undefined) return undefined;
  return new Marks({ outcomes: ports.outcomesTable(), marks: ports.marksTable() }, ports);
}

function followUpTasks(queue: WatchedQueue, settings: WatcherSettings, ports: QueuePorts): Task[] {
  const { rememberMs } = queue;
  const everyMs = 1000 * settings.everySeconds;
  const marks = marksOf(queue, ports);
  if (rememberMs === undefined || !marks) return [];
  const own = { ...ports, outcomes: ports.outcomesTable(), marks };
  const tiers = queue.tiers.map((tier) => ({
    ...tier,
    name: tier.tier,
    source: ports.sourceOf(tier),
    store: ports.parkingOf(tier.tier),
  }));
  const run = (): Promise<void> => new FollowUps(tiers, { rememberMs, everyMs }, own).run();
  // At every tick, since a follow-up that falls due still has to wait for the feeder's next.
  return [{ app: settings.app, name: "look at follow-ups", everyMs: 1000 * settings.timerSeconds, run }];
}

/** Deletes the outcomes and marks that have expired, since a table's rows never do by themselves. */
function sweepTasks(
  { rememberMs, tiers }: WatchedQueue,
  { app, everySeconds }: WatcherSettings,
  ports: QueuePorts,
): Task[] {
  if (rememberMs === undefined) return [];
  const everyMs = 1000 * everySeconds;
  const table = ports.outcomesTable();
  const marks = ports.marksTable();
  const sources = tiers.map((tier) => ({ source: ports.sourceOf(tier) }));
  // Any message that still waits in a tier may be a follow-up, which needs the outcomes from its own time.
  const sweep = (): Promise<void> =>
    sweepOutcomes(table, { rememberMs, everyMs }, ports.clock, () => oldestArrivalIn(sources));
  const forMarks = { rememberMs: MARK_LIFETIME_MS, everyMs };
  return [
    { app, name: "sweep old outcomes", isUpkeep: true, everyMs, run: sweep },
    { app, name: "sweep old marks", isUpkeep: true, everyMs, run: () => sweepOutcomes(marks, forMarks, ports.clock) },
  ];
}

/** Old and new apps run side by side during an upgrade, so there can always be more. */
function upgradeTasks(
  app: string,
  name: string,
  everyMs: number,
  { clock, parkingOf, moveRetryBlobs }: WatcherPorts,
): Task[] {
  const { old } = parkingOf(name);
  const until = (): number => clock.now() + MAX_BUSY_MS;
  const task = { app, isUpkeep: true } as const;
  return [
    {
      ...task,
      name: `move the retry blobs of ${name}`,
      everyMs: MOVE_EVERY_RUNS * everyMs,
      run: () => moveRetryBlobs(name, until()),
    },
    { ...task, name: `move the old rows of ${name}`, everyMs, run: () => old.move(until()) },
    { ...task, name: `sweep the old rows of ${name}`, everyMs: SWEEP_UNUSED_MS, run: () => old.sweep(until()) },
  ];
}

function portsFor(app: string, { clock, random, publish, newId, tableOf, emitter }: WatcherPorts): StallPorts {
  return { clock, random, publish, newId, table: tableOf(app), emit: emitter(app) };
}

/** `name` is the tier's or the consumer's, if it has a poison store. */
function measurePortsFor(
  app: string,
  name: string | undefined,
  { clock, emitter, poisonOf }: WatcherPorts,
): MeasurePorts {
  const countPoisoned = async (): Promise<number> => (name ? poisonOf(name).count(MAX_POISON_COUNTED) : 0);
  return { clock, emit: emitter(app), countPoisoned };
}

/** Tasks that ask together share one request. */
function shared<Value>(request: () => Promise<Value>): () => Promise<Value> {
  let pending: Promise<Value> | undefined;
  return () => (pending ??= request().finally(() => (pending = undefined)));
}
