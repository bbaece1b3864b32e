/** Every alert. docs/operations.md has each one's steps under its name, and a test keeps the two alike. */
import { linesOf } from "./queries";
import { UNROUTED } from "../../functions/contract/routing";

export interface Alert {
  /** 1 loses work or stops it, 2 delays it, 3 is a warning. */
  readonly severity: 1 | 2 | 3;
  readonly title: string;
  /** What to do. They are in the alert itself, for a person who has only the mail. */
  readonly steps: string;
}

/** It fires for each value of `by` in the query's rows. */
export interface LogAlert extends Alert {
  readonly query: string;
  readonly by: "app" | "name";
  readonly minutes?: 10 | 15 | 30;
}

export interface MetricAlert extends Alert {
  readonly metric: string;
  readonly aggregation: "Total" | "Maximum";
}

// It must be seen more than once, so that the test messages that `switchyard verify` sends and removes page nobody.
const LASTING = "| summarize sightings = count() by name\n| where sightings > 1";

export const LOG_ALERTS = {
  // The watcher repeats its line for as long as a breaker is open, so the alert lasts as long as the incident.
  "breaker-open": {
    severity: 1,
    title: "A Switchyard circuit breaker is open",
    steps:
      "An app is stopped, and its work is kept. `switchyard status` gives the reason and the last errors, and for a consumer how long the hub still keeps its events. Fix the downstream. The app then resumes at its next trial, or at once with `switchyard breaker close NAME`. If the items are at fault and not the downstream, `switchyard breaker skip NAME --while-failing` goes on past them.",
    by: "app",
    query: `${linesOf("breaker", { state: "string" })}
| where state == "open"`,
  },
  // For a stack with no mail or webhook, this is the only notice of a stall.
  stalled: {
    severity: 2,
    title: "Work is stalled in an app that is running",
    steps:
      "Some of a running app's work has been stuck for `stalledFor`, and none of it is lost. `switchyard status` names the tier or partition, its error, and the command to use. If the downstream is at fault, fix it, and the work goes on by itself. If an event is, `switchyard breaker skip NAME --partition ID` poisons it. If a whole batch is failing, wait until a notice or `status` names one event. On a tier, `switchyard poison list` shows the messages that are retrying, and `switchyard keys` the keys that are held. This also fires for an `internal-error` line in the app's log, which is a bug in Switchyard: the item is kept, and the line has what a bug report needs.",
    by: "app",
    query: `union (${linesOf("stalled", {})}), (${linesOf("internal-error", {})})`,
  },
  "handler-warning": {
    severity: 3,
    title: "A handler leaves errors unawaited, or keeps ending its process",
    steps:
      "An app is running, but its handler has a fault. Either a promise that nothing awaited has rejected, so some work may be unfinished, or its process keeps dying while other work succeeds. `switchyard status` shows which, with the error, for a day. Look for a missing `await`, or for an item that exhausts the memory.",
    by: "app",
    query: linesOf("warning", {}),
  },
  "target-missed": {
    severity: 2,
    title: "A tier's messages wait longer than its target",
    steps:
      "A tier's messages wait longer than its `target`. If it handles many a second, raise `maxInstances` or `concurrency`, and check the cores in `switchyard plan`: lower tiers may have taken them. `switchyard keys` shows whether one key's flood is all that waits. If it handles few, look for failures in the workbook, and for throttling by the downstream.",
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
    steps:
      "A running tier or consumer has no fewer items than half an hour ago, and the oldest has waited over ten minutes. If only one partition lags, one key is hot, or an event is holding it, which `switchyard status` then names. Otherwise treat it as a missed target. In a strict pool, the tiers above may be starving it: give it `promoteAfter`.",
    by: "name",
    minutes: 30,
    query: `${linesOf("backlog", { name: "string", waiting: "long", oldestMs: "long", runnable: "bool" })}
| where isnotnull(waiting) and isnotnull(oldestMs)
| summarize (began, waitingThen) = arg_min(timestamp, waiting), (ended, waitingNow, oldestNow) = arg_max(timestamp, waiting, oldestMs), halted = countif(not(runnable)) by app, name
| where halted == 0 and ended - began > 20m and waitingThen > 0 and waitingNow >= waitingThen and oldestNow > 10m / 1ms`,
  },
  unrouted: {
    severity: 2,
    title: "Messages match no tier",
    steps:
      "Messages matched no tier. `switchyard poison list --app unrouted` shows their properties. Fix the producer or the filters, then `switchyard poison redrive --app unrouted`.",
    by: "name",
    query: `${linesOf("backlog", { name: "string", waiting: "long", retentionMs: "long" })}
| where name == "${UNROUTED}" and isnull(retentionMs) and waiting > 0
${LASTING}`,
  },
  poisoned: {
    severity: 2,
    title: "Items have been poisoned",
    steps:
      "Items have been poisoned, and the alert lasts until none is left. Those that are still retrying do not count. Read `switchyard poison list` and `poison show`, fix the handler, deploy, and `poison redrive`; or `poison drop` what is junk.",
    by: "name",
    query: `${linesOf("backlog", { name: "string", poisoned: "long" })}
| where poisoned > 0`,
  },
  "dead-lettered": {
    severity: 2,
    title: "Service Bus has dead-lettered messages",
    steps:
      "Service Bus itself dead-lettered messages: the producer's time to live ran out, or a property had the wrong type for a filter. `switchyard poison list` shows which. Fix the producer, then `switchyard poison redrive` or `poison drop` them. The watcher itself sends back those with the reason MaxDeliveryCountExceeded. If they keep coming, read the app's exceptions: most likely a producer sends AMQP values in place of bytes or text.",
    by: "name",
    query: `${linesOf("backlog", { name: "string", deadLetters: "long" })}
| where deadLetters > 0
${LASTING}`,
  },
  "retention-near": {
    severity: 1,
    title: "Unread events are past half of the hub's retention, or have expired",
    steps:
      "A consumer's oldest unread event is past half of the hub's `retention`, or events have expired unread. Raise `retention` now if the SKU allows it, then get the consumer running. What has expired is gone: its partition and sequence numbers are in the `expired` log line, for the producer to send again.",
    by: "app",
    query: `union (${linesOf("backlog", { oldestMs: "long", retentionMs: "long" })}
| where oldestMs > retentionMs / 2
| project timestamp, app), (${linesOf("expired", {})})`,
  },
  // A reading that failed is null, and the rules above resolve after ten minutes of those. This one fires before that.
  "watcher-failing": {
    severity: 1,
    title: "A Switchyard watcher keeps failing at a task or a reading",
    steps:
      "In five of the last 15 minutes, a watcher could not take a reading or do a task for this app. What it cannot read is unknown, and the alerts that depend on it stay quiet or resolve, so do not trust them meanwhile. The workbook's table \"Unknown readings and failed watcher tasks\" has the error, and `switchyard status` takes the same readings with your own login. A 403 means a role that is missing or new, which `pulumi up --refresh` restores. On another team's hub, the owner may not have run `events.ownerGrant`.",
    by: "app",
    minutes: 15,
    query: `${linesOf("task-failed", {})}
| summarize failingMinutes = dcount(bin(timestamp, 1m)) by app
| where failingMinutes >= 5`,
  },
} as const satisfies Record<string, LogAlert>;

export const METRIC_ALERTS = {
  "topic-filling": {
    severity: 1,
    title: "A topic is 70% full",
    steps:
      "The topic is 70% full, and a full one refuses every tier. All backlogs, dead letters and `unrouted` count. Find the largest with `switchyard status`, and resume, redrive or drop it.",
    metric: "Size",
    aggregation: "Maximum",
  },
  throttled: {
    severity: 3,
    title: "A namespace is throttling its clients",
    steps:
      "A namespace refused more than 100 requests in 15 minutes. Nothing is lost unless a producer gives up, but every tier slows alike. Compare the load with the ceilings in `switchyard plan`, slow any redrive with `--rate`, and consider Premium.",
    metric: "ThrottledRequests",
    aggregation: "Total",
  },
  "workflow-failed": {
    severity: 2,
    title: "A circuit breaker's workflow failed",
    steps:
      "A breaker's workflow failed, so an app may not have been stopped or started, or a notice was not sent. The app keeps its work regardless, and the watcher tries again. Open the workflow's run history. If a `Send` action failed, check the webhook's URL, or that an Exchange admin has run `mailboxGrant`. Any other 403 means a role that is missing or new, which `pulumi up --refresh` restores.",
    metric: "RunsFailed",
    aggregation: "Total",
  },
} as const satisfies Record<string, MetricAlert>;

export const WATCHER_SILENT: Alert = {
  severity: 1,
  title: "A Switchyard watcher has finished no run for 15 minutes",
  steps:
    "A watcher has finished no run for 15 minutes. Retries, parked messages, schedules, aging, windows and most alerts depend on it. Check that its app is running, and read its exceptions in Application Insights.",
};

/** `watcher` is a component's name from a program, which may hold anything. */
export function runsOf(watcher: string): string {
  return `${linesOf("round", {})}\n| where app == ${JSON.stringify(watcher)}`;
}
