/** What `infra` tells an app through its app settings. */

import type { Schedule, Window } from "./schedule";

/** Holds one of the types below, as JSON. */
export const SETTINGS = "SwitchyardSettings";

/** A connection `X` is either `X__…` settings, for managed identity, or a plain `X` with a connection string or signed URL. */
export const CONNECTIONS = {
  host: "AzureWebJobsStorage",
  serviceBus: "SwitchyardServiceBus",
  eventHubs: "SwitchyardEventHubs",
  eventGrid: "SwitchyardEventGrid",
  state: "SwitchyardState",
  poison: "SwitchyardPoison",
  checkpoints: "SwitchyardCheckpoints",
  redrive: "SwitchyardRedrive",
  /** The topic's subscriptions in Resource Manager, which has their counts. */
  subscriptions: "SwitchyardSubscriptions",
} as const;

/** For an app that has several of a kind: the watcher for each app that it watches, and a pool for each tier. */
export function connectionFor(kind: "State" | "Site" | "Poison", name: string): string {
  return `Switchyard${kind}_${name.replace(/[^a-z0-9]+/gi, "_")}`;
}

/** The function that does an app's work. `alwaysReady` and the check after a deployment name it. */
export const MAIN_FUNCTION = "main";
export const REDRIVE_FUNCTION = "redrive";

export interface BreakerSettings {
  readonly failures: number;
  readonly windowMs: number;
  readonly stalledForMs: number;
  readonly resumeAfterMs: number | "manual";
}

export interface WorkerSettings extends Schedule {
  /** Unique in the stack, such as `messages-tier-high`. */
  readonly app: string;
  readonly concurrency: number;
  readonly attempts: number;
  readonly timeoutMs: number;
  readonly breaker: BreakerSettings;
  /** How long the source keeps an unread item; absent if for ever. */
  readonly retentionMs?: number;
}

export interface TierSettings extends WorkerSettings {
  readonly tier: string;
  readonly topic: string;
  readonly subscription: string;
  readonly targetMs?: number;
}

/** What a tier decides for itself in a shared pool. */
export interface PooledTier
  extends Schedule, Pick<TierSettings, "tier" | "subscription" | "attempts" | "timeoutMs" | "targetMs"> {
  readonly weight: number;
}

export interface PoolSettings extends WorkerSettings {
  readonly topic: string;
  readonly scheduling: "strict" | "weighted";
  /** Most urgent first. */
  readonly tiers: readonly PooledTier[];
}

export interface ConsumerSettings extends WorkerSettings {
  readonly fullyQualifiedNamespace: string;
  readonly hub: string;
  readonly group: string;
  readonly redriveQueue: string;
}

export interface SenderSettings {
  readonly topic: string;
}

export type Channel = "mail" | "webhook";

export interface WatchedTier extends Schedule {
  readonly tier: string;
  readonly subscription: string;
  /** The app that runs it. */
  readonly app: string;
  /** How many promoted messages may wait in it. */
  readonly promotedAtOnce: number;
  readonly promoteAfterMs?: number;
}

export interface WatcherSettings {
  readonly everySeconds: number;
  readonly apps: readonly { readonly app: string; readonly window?: Window }[];
  readonly channels: readonly Channel[];
  /** Only if there is aging to do, or a pool. */
  readonly queue?: { readonly topic: string; readonly pooled: boolean; readonly tiers: readonly WatchedTier[] };
}

/** The Functions host chooses this name. */
export const CHECKPOINT_CONTAINER = "azure-webjobs-eventhub";
