/** Every alert. Each name is also the heading of its entry in docs/operations.md. */
import { linesOf } from "../../functions/contract/queries";
import { UNROUTED } from "../../functions/contract/routing";

export interface Alert {
  /** 1 loses work or stops it, 2 delays it, 3 is a warning. */
  readonly severity: 1 | 2 | 3;
  readonly title: string;
  readonly advice: string;
}

/** It fires for each value of `by` in the query's rows. */
export interface LogAlert extends Alert {
  readonly query: string;
  readonly by: "app" | "name";
  readonly minutes?: 30;
}

export interface MetricAlert extends Alert {
  readonly metric: string;
  readonly aggregation: "Total" | "Maximum";
}

// Seen more than once, so that the probes of `switchyard verify`, which it takes out again, page nobody.
const LASTING = "| summarize sightings = count() by name\n| where sightings > 1";

export const LOG_ALERTS = {
  // The watcher repeats its line for as long as a breaker is open, so the alert lasts as long as the incident.
  "breaker-open": {
    severity: 1,
    title: "A Switchyard circuit breaker is open",
    advice:
      "The app is stopped and its work is kept. Mend its downstream: it then resumes by itself, unless resumeAfter is manual. To resume now, use the restart link or `switchyard breaker close`.",
    by: "app",
    query: `${linesOf("breaker", { state: "string" })}
| where state == "open"`,
  },
  "target-missed": {
    severity: 2,
    title: "A tier's messages wait longer than its target",
    advice: "`switchyard status` shows its backlog and its rate.",
    by: "name",
    query: `union (${linesOf("timings", { tier: "string", missed: "long" })}
| where missed > 0
| project timestamp, name = tier), (${linesOf("backlog", { name: "string", oldestMs: "long", targetMs: "long", runnable: "bool" })}
| where runnable and oldestMs > targetMs
| project timestamp, name)`,
  },
  "backlog-not-draining": {
    severity: 2,
    title: "A backlog has not shrunk for half an hour",
    advice: "`switchyard status` shows whether it is stuck or only too slow.",
    by: "name",
    minutes: 30,
    query: `${linesOf("backlog", { name: "string", waiting: "long", oldestMs: "long", runnable: "bool" })}
| summarize (began, waitingThen) = arg_min(timestamp, waiting), (ended, waitingNow, oldestNow) = arg_max(timestamp, waiting, oldestMs), halted = countif(not(runnable)) by app, name
| where halted == 0 and ended - began > 20m and waitingThen > 0 and waitingNow >= waitingThen and oldestNow > 10m / 1ms`,
  },
  unrouted: {
    severity: 2,
    title: "Messages match no tier",
    advice: `They are kept. \`switchyard poison list --app ${UNROUTED}\` shows their properties.`,
    by: "name",
    query: `${linesOf("backlog", { name: "string", waiting: "long", retentionMs: "long" })}
| where name == "${UNROUTED}" and isnull(retentionMs) and waiting > 0
${LASTING}`,
  },
  poisoned: {
    severity: 2,
    title: "Items have been set aside",
    advice: "They are kept until they are redriven or dropped. `switchyard poison list` groups them by error.",
    by: "name",
    query: `${linesOf("backlog", { name: "string", poisoned: "long" })}
| where poisoned > 0`,
  },
  "dead-lettered": {
    severity: 2,
    title: "Service Bus has dead-lettered messages",
    advice: "They expired, or made a filter fail. `switchyard poison list` shows which.",
    by: "name",
    query: `${linesOf("backlog", { name: "string", deadLetters: "long" })}
| where deadLetters > 0
${LASTING}`,
  },
  "retention-near": {
    severity: 1,
    title: "Unread events are past half of the hub's retention, or have expired",
    advice: "`switchyard status` shows how long is left.",
    by: "app",
    query: `union (${linesOf("backlog", { oldestMs: "long", retentionMs: "long" })}
| where oldestMs > retentionMs / 2
| project timestamp, app), (${linesOf("expired", {})})`,
  },
} as const satisfies Record<string, LogAlert>;

export const METRIC_ALERTS = {
  "topic-filling": {
    severity: 1,
    title: "A topic is 70% full",
    advice: "A full topic refuses every tier's messages. `switchyard status` shows which tier holds them.",
    metric: "Size",
    aggregation: "Maximum",
  },
  throttled: {
    severity: 3,
    title: "A namespace is throttling its clients",
    advice: "Every tier or consumer is slowed alike. `switchyard plan` shows the ceilings.",
    metric: "ThrottledRequests",
    aggregation: "Total",
  },
  "workflow-failed": {
    severity: 2,
    title: "A circuit breaker's workflow failed",
    advice: "An app may not have been stopped or started. The watcher tries again; the run history says why.",
    metric: "RunsFailed",
    aggregation: "Total",
  },
} as const satisfies Record<string, MetricAlert>;

export const WATCHER_SILENT: Alert = {
  severity: 1,
  title: "A Switchyard watcher has finished no round for 15 minutes",
  advice: "The other alerts depend on it, and so do aging and restarts. Look at its exceptions.",
};

/** `watcher` is a component's name from a program, which may hold anything. */
export function roundsOf(watcher: string): string {
  return `${linesOf("round", {})}\n| where app == ${JSON.stringify(watcher)}`;
}
