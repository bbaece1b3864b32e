import { once, type EventEmitter } from "node:events";
import { setTimeout } from "node:timers/promises";
import type { Binding, FunctionMetadata, TypedData } from "./protocol";

export interface HostJson {
  readonly functionTimeout?: string;
  readonly singleton?: { readonly listenerLockPeriod?: string; readonly listenerLockRecoveryPollingInterval?: string };
  readonly logging?: {
    readonly logLevel?: Readonly<Record<string, string>>;
    readonly applicationInsights?: { readonly enableDependencyTracking?: boolean };
  };
  readonly extensions?: {
    readonly serviceBus?: { readonly maxConcurrentCalls?: number; readonly maxAutoLockRenewalDuration?: string };
    readonly eventHubs?: {
      readonly maxEventBatchSize?: number;
      readonly targetUnprocessedEventThreshold?: number;
      readonly initialOffsetOptions?:
        { readonly type: "fromStart" } | { readonly type: "fromEnqueuedTime"; readonly enqueuedTimeUtc: string };
    };
    readonly queues?: {
      readonly visibilityTimeout?: string;
      readonly messageEncoding?: string;
      readonly batchSize?: number;
      readonly newBatchThreshold?: number;
    };
  };
}

// Stands for the network's delay. Without it, an item that cannot be bound would be redelivered in a loop that never yields.
const ROUND_TRIP_MS = 20;

/** The lease on a blob that lets one of an app's instances run its timer. It outlasts instances and deployments. */
export interface TimerLock {
  heldUntil: number;
}

/** One function on one instance, as its trigger's listener sees it. */
export interface Listener {
  readonly metadata: FunctionMetadata;
  readonly binding: Binding;
  readonly host: HostJson;
  /** The host is stopping, draining or dead: take nothing new. */
  readonly stopping: AbortSignal;
  /** The whole instance was killed: nothing more is settled or renewed. */
  readonly dead: AbortSignal;
  readonly timerLock: TimerLock;
  /** Resolves to whether the function succeeded. */
  invoke(data: TypedData, triggerMetadata: Record<string, TypedData>, retryCount?: number): Promise<boolean>;
  /** Logs a failure of the host's own. */
  readonly crash: (error: unknown) => void;
}

/** Resolves to whether the function succeeded. If `bind` throws, it has failed with no word to the worker. */
export async function bindAndInvoke(
  listener: Listener,
  bind: () => TypedData,
  triggerMetadata: Record<string, TypedData>,
  retryCount?: number,
): Promise<boolean> {
  let data: TypedData;
  try {
    data = bind();
  } catch (error) {
    listener.crash(`Exception binding parameter '${listener.binding.name}'. ${(error as Error).message}`);
    await pause(ROUND_TRIP_MS, listener.stopping);
    return false;
  }
  return listener.invoke(data, triggerMetadata, retryCount);
}

/** .NET's `d.hh:mm:ss`. */
export function timeSpanMs(text: string): number {
  const [, days = "0", time = ""] = /^(?:(\d+)\.)?(.*)$/.exec(text) ?? [];
  return Number(days) * 86_400_000 + Date.parse(`1970-01-01T${time}Z`);
}

/** These two end early, and quietly, when the signal aborts. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => undefined);
}

export async function available(source: EventEmitter, signal: AbortSignal): Promise<void> {
  await once(source, "available", { signal }).catch(() => undefined);
}
