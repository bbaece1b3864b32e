/** Sorts an app's keys by who needs them: Azure, the bundler or the runtime. */
import type { WorkerSettings } from "../../functions/contract/settings";
import type { AppConfig } from "../config/app";

export type Hosting = Pick<
  AppConfig,
  "maxInstances" | "memoryMb" | "alwaysReady" | "paused" | "env" | "roles" | "identity"
>;

export type CodeKeys = Pick<AppConfig, "handler" | "forward" | "preload" | "include" | "external">;

export interface AppPlan<Settings extends WorkerSettings = WorkerSettings> {
  readonly hosting: Hosting;
  readonly code: CodeKeys;
  readonly settings: Settings;
}

/** What is left of a config once its keys are planned. A new key does not compile until the plan takes it. */
export type NoKeysLeft = Record<string, never>;

/** Likewise, where the keys of `Planned` are planned elsewhere. */
export type Only<Left, Planned> = Planned & Record<Exclude<keyof Left, keyof Planned>, never>;

export function planApp(app: string, config: AppConfig): AppPlan {
  const { maxInstances, memoryMb, alwaysReady, paused, env, roles, identity, ...notHosting } = config;
  const { handler, forward, preload, include, external, ...notCode } = notHosting;
  const { concurrency, attempts, timeout, retryFor, breaker, sendsTo, rate, ...unplanned } = notCode;
  const { failures, window, stalledFor, resumeAfter, ...unplannedInBreaker } = breaker;
  unplanned satisfies NoKeysLeft;
  unplannedInBreaker satisfies NoKeysLeft;
  return {
    hosting: { maxInstances, memoryMb, alwaysReady, paused, env, roles, identity },
    code: { handler, forward, preload, include, external },
    settings: {
      app,
      concurrency,
      attempts,
      timeoutMs: timeout,
      retryForMs: retryFor,
      breaker: { failures, windowMs: window, stalledForMs: stalledFor, resumeAfterMs: resumeAfter },
      ...(sendsTo?.length && { sendsTo }),
      ...(paused && { paused }),
      ...(rate && { rate }),
    },
  };
}
