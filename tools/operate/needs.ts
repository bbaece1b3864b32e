/** What in a stack's status needs a person. */
import ms from "ms";
import { UNROUTED } from "../../functions/contract/routing";
import { WARNING_ADVICE } from "../../functions/runtime/breaker/warnings";
import { NO_BLAME_YET } from "../../functions/runtime/watcher/stalls";
import { adviceOn } from "./remedy";
import type {
  ConsumerStatus,
  Need,
  Readings,
  Stalled,
  TierStatus,
  UnknownReading,
  WorkloadStatus,
} from "./status-types";
import { ago, since } from "./words";

/** `codeProblems` are those of the code under `dev`. */
export function needsIn(
  { tiers, unrouted, consumers, unknown }: Readings,
  codeProblems: readonly { readonly text: string }[] = [],
): Need[] {
  const unmatched = (unrouted?.count ?? 0) + (unrouted?.deadLetters ?? 0);
  return [
    ...codeProblems.map(({ text }): Need => ({ kind: "code", text, remedies: [] })),
    ...tiers.flatMap((tier) => [...appNeeds(tier, tiers), ...commonNeeds(tier), ...tierNeeds(tier)]),
    ...(unmatched > 0 ? [toInspect("unrouted", UNROUTED, `${unmatched} matched no tier.`)] : []),
    ...consumers.flatMap((consumer) => [
      ...appNeeds(consumer, consumers),
      ...commonNeeds(consumer),
      ...consumerNeeds(consumer),
    ]),
    ...warningNeeds([...tiers, ...consumers]),
    ...describeUnknown(unknown).map((text): Need => ({ kind: "unknown", text, remedies: [] })),
  ];
}

function toInspect(kind: "poisoned" | "dead-lettered" | "unrouted" | "stalled", app: string, text: string): Need {
  return { kind, app, text, remedies: [{ action: "failures", app }] };
}

/** A pool's tiers share one app and one breaker, whose needs are reported only with the first tier. */
function appNeeds(workload: WorkloadStatus, all: readonly WorkloadStatus[]): Need[] {
  const served = all.filter((each) => each.app === workload.app);
  if (served[0] !== workload) return [];
  const { label: app, breaker } = workload;
  const names = served.map((each) => each.name).join(", ");
  const its = served.length > 1 ? "their pool's" : "its";
  if (breaker.state === "open" || breaker.state === "half-open") {
    const { reason, openedBy, errors, seen } = breaker;
    const actions = openedBy === "failures" ? (["close", "skip-while-failing"] as const) : (["close"] as const);
    const remedies = actions.map((action) => ({ action, app, seen }));
    const state = breaker.state === "open" ? "open" : "on trial, and nothing has succeeded since it opened";
    return [
      { kind: "breaker", app, openedBy, errors, text: `${names}: ${its} breaker is ${state} (${reason}).`, remedies },
    ];
  }
  if (breaker.state === "unknown" || !served.some(({ state }) => state === "stopped")) return [];
  const text = `${names}: ${its} app is stopped, though its breaker is not open. The watcher should start it within a minute.`;
  return [{ kind: "stopped", app, text, remedies: [] }];
}

function commonNeeds({ name, label: app, poisoned, stalled, atLeast }: WorkloadStatus): Need[] {
  const count = `${atLeast.includes("poisoned") ? "at least " : ""}${poisoned}`;
  return [
    ...(stalled ?? []).map((stall) => stallNeed(name, app, stall)),
    ...(poisoned ? [toInspect("poisoned", app, `${name}: ${count} poisoned.`)] : []),
  ];
}

function stallNeed(name: string, app: string, stall: Stalled): Need {
  const { partitionId, sequenceNumber, batch, error, ofKeys } = stall;
  const lasted = since(stall.since);
  if (ofKeys) {
    const text = `${name}: keys have been held for ${lasted}, and little else succeeds (${error}).`;
    return { kind: "stalled", app, text, remedies: [{ action: "keys", app }] };
  }
  if (partitionId !== undefined && batch) {
    const text = `${name}: partition ${partitionId} has been held for ${lasted} by the batch of events ${batch.first} to ${batch.last}, which fails as a whole (${error}). ${NO_BLAME_YET}`;
    return { kind: "stalled", app, text, remedies: [] };
  }
  if (partitionId === undefined || sequenceNumber === undefined)
    return toInspect("stalled", app, `${name}: messages have been failing for ${lasted} (${error}).`);
  const text = `${name}: partition ${partitionId} has been held at event ${sequenceNumber} for ${lasted} (${error}).`;
  return { kind: "stalled", app, text, remedies: [{ action: "skip", app, partitionId, sequenceNumber }] };
}

function tierNeeds({ name, label: app, state, deadLetters, oldestMs, targetMs, rates }: TierStatus): Need[] {
  const needs = deadLetters ? [toInspect("dead-lettered", app, `${name}: ${deadLetters} dead-lettered.`)] : [];
  if (!["paused", "shut"].includes(state) && oldestMs !== null && targetMs !== null && oldestMs > targetMs) {
    const limited = rates[0] ? ` It is limited to ${rates[0].text}.` : "";
    const text = `${name}: a message has waited ${ms(oldestMs)}, past its target of ${ms(targetMs)}.${limited}`;
    needs.push({ kind: "late", app, text, remedies: [{ action: "waiting", app }] });
  }
  return needs;
}

function consumerNeeds({ name, label: app, retentionLeftMs, retentionMs, expired }: ConsumerStatus): Need[] {
  const needs: Need[] = [];
  const add = (kind: "expiring" | "expired", text: string): void => void needs.push({ kind, app, text, remedies: [] });
  if (retentionLeftMs !== null && retentionLeftMs < retentionMs / 2)
    add("expiring", `${name}: the hub drops its oldest unread event in ${ms(retentionLeftMs)}.`);
  if (expired) add("expired", `${name}: ${expired} events expired unread in the last day.`);
  return needs;
}

/** A pool's tiers share their warnings, so each is reported once. */
function warningNeeds(workloads: readonly (TierStatus | ConsumerStatus)[]): Need[] {
  const needs = new Map<string, Need>();
  for (const { name, label: app, warnings } of workloads)
    // Held keys need nobody here: it is a customer's server that fails, and `limits` names those that are still held.
    for (const { kind, at, text } of warnings.filter((each) => each.kind !== "held-keys")) {
      const said = `${name}, ${ago(at)}: ${WARNING_ADVICE[kind]} (${text})`;
      if (!needs.has(`${kind} ${at}`)) needs.set(`${kind} ${at}`, { kind: "warning", app, text: said, remedies: [] });
    }
  return [...needs.values()];
}

/** One sentence for each cause: in a shared outage, every reading has the same. */
function describeUnknown(unknown: readonly UnknownReading[]): string[] {
  return [...new Set(unknown.map(({ error }) => error))].map((error) => {
    const failed = unknown.filter((each) => each.error === error);
    const listed = (key: "name" | "reading"): string => [...new Set(failed.map((each) => each[key]))].join(", ");
    return `${listed("name")}: could not read the ${listed("reading")}. ${error}`;
  });
}

/** A need as the CLI prints it, with the commands that deal with it. */
export function problemOf(need: Need): string {
  if (need.kind !== "breaker") return [need.text, ...need.remedies.map(adviceOn)].join(" ");
  const { app, text, openedBy, errors, remedies } = need;
  const close = `\`switchyard breaker close ${app}\``;
  if (openedBy === "rewind")
    return `${text} If a rewind or a skip was interrupted, run it again, or give it up with ${close}.`;
  const advice = remedies.map((remedy) =>
    remedy.action === "close" && openedBy === "failures" ? `Fix the cause, then ${close}.` : adviceOn(remedy),
  );
  const lastErrors = errors.map((error) => `\n    ${error}`).join("");
  return [text, ...advice].join(" ") + (lastErrors && ` Last errors:${lastErrors}`);
}
