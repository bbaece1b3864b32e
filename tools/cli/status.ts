import { setTimeout } from "node:timers/promises";
import ms from "ms";
import { type ConsumerStatus, type Status, statusOf, type TierStatus } from "../operate/status";
import { explain } from "./explain";
import { interrupted } from "./interrupt";
import { operating } from "./operating";
import type { OperatorOptions } from "./options";
import { print } from "./printable";
import { table } from "./table";

export interface StatusOptions extends OperatorOptions {
  readonly watch?: boolean;
}

const WATCH_MS = 3_000;
const MOST_PARTITIONS = 6;

export function status(options: StatusOptions): Promise<void> {
  return operating(options, async (target) => {
    const show = async (): Promise<void> => {
      const found = await statusOf(target);
      if (options.watch && !options.json) console.clear();
      print(options, found, () => forPeople(found));
      process.exitCode = found.problems.length > 0 ? 1 : 0;
    };
    await show();
    const ended = options.watch ? interrupted().then(() => true) : Promise.resolve(true);
    // One failed look must not end the watch, least of all during an incident.
    while (!(await Promise.race([ended, setTimeout(WATCH_MS, false)])))
      await show().catch((error: unknown) => console.error(explain(error)));
  });
}

function forPeople({ tiers, unrouted, consumers, problems }: Status): string {
  const rest = unrouted ? [["unrouted", "", unrouted.count, "", "", "", unrouted.deadLetters]] : [];
  return [
    ...(unrouted
      ? [table(["Tier", "State", "Backlog", "Oldest", "Per s", "Poison", "Dead"], [...tiers.map(tierRow), ...rest])]
      : []),
    ...(consumers.length > 0
      ? [table(["Consumer", "State", "Lag", "By partition", "Expires in", "Poison"], consumers.map(consumerRow))]
      : []),
    ...(problems.length > 0 ? problems.map((problem) => `! ${problem}`) : ["Nothing needs a person."]),
  ].join("\n");
}

function stateOf({ state, breaker }: TierStatus | ConsumerStatus): string {
  if (breaker.state === "closed") return state;
  const resumes = breaker.resumeAt ? `, trial in ${ms(Math.max(0, Date.parse(breaker.resumeAt) - Date.now()))}` : "";
  return `breaker ${breaker.state}${resumes}`;
}

function tierRow(tier: TierStatus): (string | number)[] {
  const { name, backlog, oldestMs, targetMs, perSecond, poisoned, deadLetters } = tier;
  const oldest = (backlog > 0 ? ms(oldestMs) : "-") + (targetMs === null ? "" : ` of ${ms(targetMs)}`);
  return [name, stateOf(tier), backlog, oldest, perSecond?.toFixed(1) ?? "?", poisoned, deadLetters];
}

function consumerRow(consumer: ConsumerStatus): (string | number)[] {
  const { name, backlog, partitions, retentionLeftMs, poisoned } = consumer;
  const worst = partitions.toSorted((a, b) => b.lag - a.lag).slice(0, MOST_PARTITIONS);
  const lags = partitions.filter((each) => worst.includes(each) && each.lag > 0).map(({ id, lag }) => `${id}:${lag}`);
  const more = partitions.filter(({ lag }) => lag > 0).length > lags.length ? " ..." : "";
  const expires = retentionLeftMs === null ? (backlog > 0 ? "?" : "-") : ms(retentionLeftMs);
  return [name, stateOf(consumer), backlog, (lags.join(" ") || "-") + more, expires, poisoned];
}
