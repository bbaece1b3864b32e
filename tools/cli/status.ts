import ms from "ms";
import { setTimeout } from "node:timers/promises";
import { explain } from "../operate/explain";
import { statusOf } from "../operate/status";
import type { ConsumerStatus, Status, TierStatus, WorkloadStatus } from "../operate/status-types";
import { ago, perSecondText, stateText, trialText, until } from "../operate/words";
import { describeFiring } from "./firings";
import { operating, type OperatorOptions } from "./operating";
import { interrupted, lines, print, type Row, table, UNKNOWN } from "./terminal";

export interface StatusOptions extends OperatorOptions {
  readonly watch?: boolean;
}

const WATCH_MS = 3_000;
const MAX_PARTITIONS = 6;

export function status(options: StatusOptions): Promise<void> {
  return operating(options, async (target) => {
    const show = async (): Promise<void> => {
      const found = await statusOf(target);
      if (options.watch && !options.json) console.clear();
      print(options, found, () => forPeople(found));
      process.exitCode = found.problems.length > 0 ? 1 : 0;
    };
    await show();
    if (!options.watch) return;
    const ended = interrupted().then(() => true);
    // One failed look must not end the watch, least of all during an incident.
    while (!(await Promise.race([ended, setTimeout(WATCH_MS, false)])))
      await show().catch((error: unknown) => console.error(explain(error)));
  });
}

function forPeople({ tiers, unrouted, consumers, schedules, needs, problems }: Status): string {
  const rest = unrouted ? [{ Tier: "unrouted", Backlog: unrouted.count, Dead: unrouted.deadLetters }] : [];
  return lines(
    table([...tiers.map(tierRow), ...rest]),
    table(consumers.map(consumerRow)),
    ...[...tiers, ...consumers].flatMap((each) => [describeParked(each), ...each.limits]),
    schedules.length > 0 && "Schedules:",
    ...schedules.map((schedule) => `  ${describeFiring(schedule)}, in ${until(schedule.next)}`),
    ...errorLines([...tiers, ...consumers], needs),
    ...(problems.length > 0 ? problems.map((problem) => `! ${problem}`) : ["Nothing needs a person."]),
  );
}

/** Parked items get a line below the table and no column in it, since most tiers never have any. */
function describeParked(workload: TierStatus | ConsumerStatus): string {
  const { label, parked } = workload;
  const hasStops = "heldKeys" in workload && [workload.heldKeys, workload.pausedKeys].some(Boolean);
  const outlook = hasStops ? `and \`switchyard keys ${label}\` says whose they are` : "and go on by themselves";
  const inTurn = "waiting" in workload ? (workload.backlog ?? 0) - (workload.waiting ?? 0) : 0;
  return lines(
    !!parked && `${label}: ${countOf(workload, "parked", parked)} parked. They have not failed, ${outlook}.`,
    !!inTurn && `${label}: its backlog includes ${inTurn} parked or retrying that wait only for their turn.`,
  );
}

function stateOf({ state: given, breaker, failingSince, stalled }: WorkloadStatus): string {
  const state = stateText(given);
  if (breaker.state === "closed") {
    if (failingSince) return `${state}, failing`;
    return stalled?.length ? `${state}, stalled` : state;
  }
  if (breaker.state === "unknown") return `${state}, breaker ${UNKNOWN}`;
  return `breaker ${breaker.state}${trialText(breaker.resumeAt)}`;
}

/** An error that a pool's tiers share gets one line. One that is shown with an open breaker's problem gets none. */
function errorLines(apps: readonly WorkloadStatus[], needs: Status["needs"]): string[] {
  const shown = new Set(
    needs.flatMap((need) => (need.kind === "breaker" ? need.errors.map((text) => `${need.app} ${text}`) : [])),
  );
  const errors = new Map<string, { names: string[]; line: string }>();
  for (const { label, errors: latest } of apps)
    for (const { at, text } of latest.filter((error) => !shown.has(`${label} ${error.text}`))) {
      const names = [...(errors.get(`${at} ${text}`)?.names ?? []), label];
      errors.set(`${at} ${text}`, { names, line: `  ${names.join(", ")}${at ? `, ${ago(at)}` : ""}: ${text}` });
    }
  return errors.size > 0 ? ["Latest errors:", ...[...errors.values()].map(({ line }) => line)] : [];
}

function countOf({ atLeast }: WorkloadStatus, name: (typeof atLeast)[number], count: number | null): string {
  return count === null ? UNKNOWN : `${count}${atLeast.includes(name) ? "+" : ""}`;
}

/** For a time that is measured on the backlog's oldest item, and so is not there without a backlog. */
function durationOf({ backlog }: WorkloadStatus, lengthMs: number | null): string {
  return backlog === 0 ? "-" : lengthMs === null ? UNKNOWN : ms(lengthMs);
}

function tierRow(tier: TierStatus): Row {
  return {
    Tier: tier.name,
    State: stateOf(tier),
    Backlog: tier.backlog,
    Oldest: durationOf(tier, tier.oldestMs) + (tier.targetMs === null ? "" : ` of ${ms(tier.targetMs)}`),
    "Per s, 5m": tier.perSecond === null ? null : perSecondText(tier.perSecond),
    Delayed: countOf(tier, "delayed", tier.delayed),
    Retrying: countOf(tier, "retrying", tier.retrying),
    Poison: countOf(tier, "poisoned", tier.poisoned),
    Dead: tier.deadLetters,
  };
}

function consumerRow(consumer: ConsumerStatus): Row {
  return {
    Consumer: consumer.name,
    State: stateOf(consumer),
    Lag: consumer.backlog,
    "By partition": consumer.partitions && worstOf(consumer.partitions),
    "Expires in": durationOf(consumer, consumer.retentionLeftMs),
    "Per s, 5m": consumer.perSecond === null ? null : perSecondText(consumer.perSecond),
    Retrying: countOf(consumer, "retrying", consumer.retrying),
    Poison: countOf(consumer, "poisoned", consumer.poisoned),
  };
}

function worstOf(partitions: NonNullable<ConsumerStatus["partitions"]>): string {
  const lagging = partitions.filter(({ lag }) => lag > 0);
  const worst = lagging.toSorted((a, b) => b.lag - a.lag).slice(0, MAX_PARTITIONS);
  const lags = lagging.filter((each) => worst.includes(each)).map(({ id, lag }) => `${id}:${lag}`);
  return (lags.join(" ") || "-") + (lagging.length > lags.length ? " ..." : "");
}
