import { Connections, required } from "../azure/connections";
import { type Birth, birthSetting, SETTINGS } from "../contract/settings";
import { signalLine } from "../contract/signals";
import type { Clock, Emit } from "../runtime/ports";

const ROUTINE = ["timings", "promoted", "tickets"];

export const connections = new Connections(process.env);

export function readSettings(): unknown {
  return JSON.parse(required(process.env, SETTINGS));
}

export function withBirth<Tier extends { readonly tier: string }>(tier: Tier): Tier & { birth: Birth } {
  return { ...tier, birth: JSON.parse(required(process.env, birthSetting(tier.tier))) as Birth };
}

export const clock: Clock = {
  now: Date.now,
  after(ms, call) {
    const timer = setTimeout(call, Math.max(0, ms));
    return () => clearTimeout(timer);
  },
};

/** The host forwards the console to Application Insights. A breaker's signals belong to no one invocation. */
export function emitter(app: string): Emit {
  return (signal) => console[ROUTINE.includes(signal.signal) ? "log" : "warn"](signalLine(app, signal));
}
