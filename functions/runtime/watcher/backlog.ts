import { isRunnable } from "../../contract/schedule";
import type { WatchedConsumer, WatchedTier } from "../../contract/settings";
import type { Backlog } from "../../contract/signals";
import type { Counts, TierSource } from "../ports";
import type { PartitionLag } from "../stream/lag";

/** What waits in a tier or for a consumer. The watcher logs it, and `switchyard status` shows it. */
export type Waiting = Omit<Backlog, "poisoned">;

export async function waitingInTier(
  tier: Pick<WatchedTier, "tier" | "targetMs" | "paused" | "window">,
  counts: Counts | undefined,
  source: Pick<TierSource, "peek">,
  now: number,
): Promise<Waiting> {
  const [oldest] = await source.peek(0n, 1);
  return {
    name: tier.tier,
    // A throttled namespace can report a count of 0.
    waiting: Math.max(counts?.active ?? 0, oldest ? 1 : 0),
    oldestMs: ageOf(oldest?.arrivedAt, now),
    deadLetters: counts?.deadLetters ?? 0,
    runnable: isRunnable(tier, now),
    targetMs: tier.targetMs,
  };
}

export function waitingForConsumer(
  { consumer, paused, drainsAt }: Pick<WatchedConsumer, "consumer" | "paused" | "drainsAt">,
  lags: readonly PartitionLag[],
  retentionMs: number,
  now: number,
): Waiting {
  const owed = lags.filter((lag) => isOwed(lag, drainsAt));
  return {
    name: consumer,
    waiting: owed.reduce((sum, { behind }) => sum + behind, 0),
    oldestMs: Math.max(0, ...owed.map(({ oldestAt }) => ageOf(oldestAt, now))),
    deadLetters: 0,
    runnable: !paused,
    retentionMs,
  };
}

/** A draining consumer owes nothing that arrived after its end. */
export function isOwed({ behind, oldestAt }: PartitionLag, drainsAt: string | undefined): boolean {
  return behind > 0 && !(drainsAt && oldestAt && oldestAt > new Date(drainsAt));
}

// The broker's clock is not ours.
export function ageOf(time: Date | undefined, now: number): number {
  return time ? Math.max(0, now - time.getTime()) : 0;
}
