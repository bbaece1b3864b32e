import {
  MAIN_FUNCTION,
  type PoolSettings,
  REDRIVE_FUNCTION,
  type WorkerSettings,
} from "../../functions/contract/settings";
import { poolTimingOf, type Timing, timingOf } from "../../functions/contract/timing";

/** No outage lasts this many deliveries. The runtime counts attempts itself. */
export const UNLIMITED_DELIVERIES = 2_147_483_647;

export const BASE_HOST = {
  version: "2.0",
  // Bundles before 4.28 carry an Event Hubs extension that checkpoints unfinished batches at shutdown.
  extensionBundle: { id: "Microsoft.Azure.Functions.ExtensionBundle", version: "[4.28.0, 5.0.0)" },
  // Every row is billed, so a healthy invocation writes none.
  logging: {
    // No `default`: it would let in the Azure SDKs' own categories, which the host otherwise drops.
    logLevel: {
      Function: "Warning",
      // A handler's own lines. By name, because Application Insights' filter knows no wildcard.
      [`Function.${MAIN_FUNCTION}.User`]: "Information",
      [`Function.${REDRIVE_FUNCTION}.User`]: "Information",
      Worker: "Warning",
      "Host.Results": "Warning",
      "Host.Aggregator": "Warning",
    },
    applicationInsights: {
      // Alerts count log lines, so none may be sampled away.
      samplingSettings: { isEnabled: true, excludedTypes: "Trace;Exception" },
      // These would be the host's own calls to the brokers and storage, never a handler's.
      enableDependencyTracking: false,
      enablePerformanceCountersCollection: false,
    },
  },
};

/**
 * A killed instance keeps its timer's lock until the lease ends, and the next instance gets it only at its next try. The
 * lease and the time between tries are each a minute by default, and these are the least that the host accepts
 * (azure-webjobs-sdk: SingletonOptions). With recovery off it would try more often, but could not finish starting meanwhile.
 */
export const TIMER_HOST = {
  ...BASE_HOST,
  singleton: { listenerLockPeriod: "00:00:15", listenerLockRecoveryPollingInterval: "00:00:15" },
};

export function tierHost(settings: WorkerSettings): object {
  return serviceBusHost(settings.concurrency, timingOf(settings));
}

/**
 * One ticket for each slot. The scaler divides the backlog by this and has no target of its own, so any more would
 * leave the pool short of instances. Prefetched tickets would wait behind long jobs while other instances stood idle.
 */
export function poolHost(settings: PoolSettings): object {
  return serviceBusHost(settings.concurrency, poolTimingOf(settings));
}

function serviceBusHost(maxConcurrentCalls: number, timing: Timing): object {
  const functionTimeout = timeSpan(timing.functionTimeout);
  const serviceBus = {
    autoCompleteMessages: true,
    prefetchCount: 0,
    maxConcurrentCalls,
    maxAutoLockRenewalDuration: functionTimeout,
  };
  return { ...BASE_HOST, functionTimeout, extensions: { serviceBus } };
}

export function consumerHost(settings: WorkerSettings, batchSize: number, startsAt: string | undefined): object {
  const timing = timingOf(settings);
  return {
    ...BASE_HOST,
    functionTimeout: timeSpan(timing.functionTimeout),
    extensions: {
      eventHubs: {
        maxEventBatchSize: batchSize,
        minEventBatchSize: 1,
        prefetchCount: 3 * batchSize,
        batchCheckpointFrequency: 1,
        initialOffsetOptions: startsAt
          ? { type: "fromEnqueuedTime", enqueuedTimeUtc: startsAt }
          : { type: "fromStart" },
      },
      queues: {
        messageEncoding: "none",
        batchSize: 1,
        newBatchThreshold: 0,
        maxDequeueCount: UNLIMITED_DELIVERIES,
        visibilityTimeout: timeSpan(timing.poll),
        maxPollingInterval: timeSpan(timing.maxBackoff),
      },
    },
  };
}

/** .NET's `d.hh:mm:ss`. */
function timeSpan(ms: number): string {
  const time = new Date(Math.ceil(ms / 1000) * 1000);
  const days = Math.floor(time.getTime() / 86_400_000);
  return (days ? `${days}.` : "") + time.toISOString().slice(11, 19);
}
