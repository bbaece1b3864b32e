import { type DrainMark, MARK_RENEWAL_MS, NOTHING } from "../../contract/draining";
import type { PartitionLag } from "../stream/lag";
import type { TierSource } from "../ports";
import { isOwed } from "./backlog";

export interface MarkStore {
  read(): Promise<Partial<DrainMark>>;
  write(mark: DrainMark): Promise<void>;
}

/** Places that may hold work, by their name in a sentence, in the order in which work moves through them. */
export type Holdings = Readonly<Record<string, () => Promise<boolean>>>;

/** By peeking: a throttled namespace can report counts of 0. */
export function tierHoldings(source: TierSource, deadLetters: TierSource): Holdings {
  const any = (queue: TierSource) => async () => (await queue.peek(0n, 1)).length > 0;
  return { messages: any(source), "dead letters": any(deadLetters) };
}

export function consumerHoldings(lags: readonly PartitionLag[], drainsAt: string, now: number): Holdings {
  return { events: () => Promise.resolve(now <= Date.parse(drainsAt) || lags.some((lag) => isOwed(lag, drainsAt))) };
}

export async function markDraining(holdings: Holdings, store: MarkStore, now: number): Promise<void> {
  const left: string[] = [];
  // One after another, so that an item that moves on meanwhile is seen in its next place.
  for (const [name, hasWork] of Object.entries(holdings)) if (await hasWork()) left.push(name);
  const holds = left.join(" and ") || NOTHING;
  const stored = await store.read();
  const current = stored.holds === holds && now - Date.parse(stored.checked ?? "") < MARK_RENEWAL_MS;
  if (!current) await store.write({ holds, checked: new Date(now).toISOString() });
}
