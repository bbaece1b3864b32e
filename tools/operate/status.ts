import ms from "ms";
import type { BreakerState } from "../../functions/contract/breaker";
import { RECENT_MINUTES } from "../../functions/contract/queries";
import { UNROUTED } from "../../functions/contract/routing";
import { isRunnable } from "../../functions/contract/schedule";
import { readBreaker } from "../../functions/runtime/breaker/row";
import type { Counts } from "../../functions/runtime/ports";
import { readExpired } from "../../functions/runtime/stream/partition";
import { ageOf, waitingForConsumer, waitingInTier } from "../../functions/runtime/watcher/backlog";
import { type Consumer, consumersOf, type Holder, type Tier, tiersOf } from "./holders";
import type { Target } from "./target";

interface HolderStatus {
  readonly name: string;
  readonly state: "running" | "paused" | "shut" | "draining" | "shadow" | "stopped";
  readonly breaker: { readonly state: BreakerState; readonly reason: string; readonly resumeAt: string | null };
  readonly backlog: number;
  readonly oldestMs: number;
  readonly poisoned: number;
}

export interface TierStatus extends HolderStatus {
  readonly targetMs: number | null;
  /** Handled, over the last few minutes. Null if Application Insights does not answer. */
  readonly perSecond: number | null;
  readonly deadLetters: number;
}

export interface ConsumerStatus extends HolderStatus {
  readonly partitions: readonly { readonly id: string; readonly lag: number; readonly oldestMs: number }[];
  readonly retentionMs: number;
  /** Until the hub drops the oldest unread event. Null if there is none, or its age cannot be seen. */
  readonly retentionLeftMs: number | null;
  /** Events that the hub dropped unread in the last day. */
  readonly expired: number;
}

export interface Status {
  readonly tiers: readonly TierStatus[];
  readonly unrouted: { readonly count: number; readonly deadLetters: number } | null;
  readonly consumers: readonly ConsumerStatus[];
  /** What needs a person, each with what to do. */
  readonly problems: readonly string[];
}

const DAY_MS = 86_400_000;

export async function statusOf(target: Target): Promise<Status> {
  const [queue, consumers] = await Promise.all([
    target.outputs.messages ? queueStatus(target) : { tiers: [], unrouted: null },
    Promise.all(consumersOf(target.outputs).map((consumer) => consumerStatus(target, consumer))),
  ]);
  const found = { ...queue, consumers };
  return { ...found, problems: problemsIn(found) };
}

async function queueStatus(target: Target): Promise<Pick<Status, "tiers" | "unrouted">> {
  // The rate is a nicety, and must not hide the rest during an incident.
  const [counts, handled] = await Promise.all([target.counts(), target.ask("handled").catch(() => undefined)]);
  const tiers = tiersOf(target.outputs).map(async (tier): Promise<TierStatus> => ({
    ...(await tierStatus(target, tier, counts.get(tier.subscription.toLowerCase()))),
    perSecond: handled ? (handled.get(tier.name) ?? 0) / (RECENT_MINUTES * 60) : null,
  }));
  const { active = 0, deadLetters = 0 } = counts.get(UNROUTED) ?? {};
  return { tiers: await Promise.all(tiers), unrouted: { count: active, deadLetters } };
}

async function tierStatus(
  target: Target,
  tier: Tier,
  counts: Counts | undefined,
): Promise<Omit<TierStatus, "perSecond">> {
  const [common, { waiting, oldestMs, deadLetters }] = await Promise.all([
    holderStatus(target, tier),
    waitingInTier({ ...tier, tier: tier.name }, counts, target.subscription(tier), Date.now()),
  ]);
  return { ...common, backlog: waiting, oldestMs, deadLetters, targetMs: tier.targetMs ?? null };
}

async function consumerStatus(target: Target, consumer: Consumer): Promise<ConsumerStatus> {
  const [common, lags, gaps] = await Promise.all([
    holderStatus(target, consumer),
    target.lags(consumer),
    readExpired(target.table(consumer)),
  ]);
  const [{ retentionMs }, now] = [target.stream, Date.now()];
  const { waiting, oldestMs } = waitingForConsumer({ ...consumer, consumer: consumer.name }, lags, retentionMs, now);
  return {
    ...common,
    backlog: waiting,
    oldestMs,
    partitions: lags.map(({ partitionId, behind, oldestAt }) => ({
      id: partitionId,
      lag: behind,
      oldestMs: ageOf(oldestAt, now),
    })),
    retentionMs,
    retentionLeftMs: waiting > 0 && lags.some(({ oldestAt }) => oldestAt) ? Math.max(0, retentionMs - oldestMs) : null,
    expired: gaps.filter(({ noticedAt }) => now - noticedAt < DAY_MS).reduce((sum, { count }) => sum + count, 0),
  };
}

async function holderStatus(target: Target, holder: Holder): Promise<Omit<HolderStatus, "backlog" | "oldestMs">> {
  const [row, site, poisoned] = await Promise.all([
    readBreaker(target.table(holder)),
    target.site(holder),
    target.poison(holder).count(),
  ]);
  const { state = "closed", reason = "", resumeAt = "" } = row?.state === "closed" ? {} : (row ?? {});
  return {
    name: holder.name,
    state: stateOf(holder, site.state === "Running"),
    breaker: { state, reason, resumeAt: (state === "open" && resumeAt) || null },
    poisoned,
  };
}

export function stateOf(holder: Holder, running: boolean): HolderStatus["state"] {
  if (holder.paused) return "paused";
  if (!isRunnable(holder, Date.now())) return "shut";
  if (!running) return "stopped";
  if (holder.kind === "tier") return holder.draining ? "draining" : "running";
  return holder.drainsAt ? "draining" : holder.shadow ? "shadow" : "running";
}

export function problemsIn({ tiers, unrouted, consumers }: Omit<Status, "problems">): string[] {
  const list = (name: string): string => `\`switchyard poison list --app ${name}\``;
  const common = ({ name, state, breaker, poisoned }: HolderStatus): (string | false)[] => [
    breaker.state === "open" &&
      `${name}: its breaker is open (${breaker.reason}). Mend the cause, then \`switchyard breaker close ${name}\`.`,
    state === "stopped" &&
      breaker.state !== "open" &&
      `${name}: its app is stopped for no reason. The watcher should start it within a minute.`,
    poisoned > 0 && `${name}: ${poisoned} set aside. See ${list(name)}.`,
  ];
  return [
    ...tiers.flatMap((tier) => [
      ...common(tier),
      tier.deadLetters > 0 && `${tier.name}: ${tier.deadLetters} dead-lettered. See ${list(tier.name)}.`,
      !["paused", "shut"].includes(tier.state) &&
        tier.oldestMs > (tier.targetMs ?? Infinity) &&
        `${tier.name}: a message has waited ${ms(tier.oldestMs)}, past its target of ${ms(tier.targetMs ?? 0)}.`,
    ]),
    unrouted &&
      unrouted.count + unrouted.deadLetters > 0 &&
      `${unrouted.count + unrouted.deadLetters} matched no tier. See ${list(UNROUTED)}.`,
    ...consumers.flatMap((consumer) => [
      ...common(consumer),
      (consumer.retentionLeftMs ?? Infinity) < consumer.retentionMs / 2 &&
        `${consumer.name}: the hub drops its oldest unread event in ${ms(consumer.retentionLeftMs ?? 0)}.`,
      consumer.expired > 0 && `${consumer.name}: ${consumer.expired} events expired unread in the last day.`,
    ]),
  ].filter((problem) => typeof problem === "string");
}
