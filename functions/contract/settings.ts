/** What `infra` tells an app through its app settings. */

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
} as const;

/** The watcher has one of each for every app that it watches. */
export function watchedConnection(kind: "State" | "Site", app: string): string {
  return `SwitchyardWatch${kind}_${app.replace(/[^a-z0-9]+/gi, "_")}`;
}

/** The function that does an app's work. `alwaysReady` and the check after a deployment name it. */
export const MAIN_FUNCTION = "main";

export interface BreakerSettings {
  readonly failures: number;
  readonly windowMs: number;
  readonly stalledForMs: number;
  readonly resumeAfterMs: number | "manual";
}

export interface WorkerSettings {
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

export interface WatcherSettings {
  readonly everySeconds: number;
  readonly apps: readonly string[];
  readonly channels: readonly Channel[];
}

/** The Functions host chooses this name. */
export const CHECKPOINT_CONTAINER = "azure-webjobs-eventhub";
