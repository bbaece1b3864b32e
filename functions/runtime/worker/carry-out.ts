/** What a decision asks for: a record in a store, or a wait. */

import { describeError, summarise } from "../errors/describe";
import { attemptsIn, type History } from "../item/history";
import { parkedRecordOf, poisonRecordOf } from "../item/records";
import { sleep } from "../ports";
import { reach, signalOf, Unreachable } from "../errors/errors";
import type { Decision } from "./decide";
import { withPoisoned } from "./evidence";
import { HandedBack, outOfTime } from "../admission/gate";
import type { Job } from "./job";
import type { Setup } from "./setup";

export type Stored = Extract<Decision, { kind: "poison" | "retry-later" | "park" }>;
export type Wait = Extract<Decision, { kind: "retry" | "wait" }>;

/** Stores the item, and keeps it in its slot for as long as the store cannot be reached. */
export async function store(setup: Setup, job: Job, decision: Stored): Promise<void> {
  const { breaker } = setup.admission;
  const { emit } = setup.ports;
  const { about, delivery } = job;
  const put = putOf(setup, job, decision);
  for (;;) {
    try {
      await put();
      // Once its skip is spent, an event that a crash brought back would hold its partition again.
      if (setup.admission.breakerGate.skipOf(job.deliveries)) await job.tracker.keepSettled?.(job.deliveries);
      await breaker.spendSkips(delivery, false);
      break;
    } catch (ownError) {
      await wait(setup, job, waitAfterOwnError(setup, job, ownError));
    }
  }
  if (decision.kind === "poison") {
    if (decision.reason !== "stray") emit({ signal: "set-aside", reason: decision.reason, ...about });
  } else if (decision.wait.kind === "ready") setup.keys.joinedLine(delivery);
  else if (decision.kind === "park") emit({ signal: "parked", until: iso(decision.wait.at), id: about.id });
  else emit({ signal: "retrying", dueAt: iso(decision.wait.at), ...about });
  const update = job.inOrder && withPoisoned(breaker.tally, delivery);
  if (!update) return;
  breaker.note(update);
  // At once, since the next event may end the process.
  await breaker.confirm();
}

/**
 * Waits as long as the decision says. It checks the breaker in every flush, so that an operator's skip ends the wait
 * early.
 */
export async function wait({ admission, ports, timing }: Setup, job: Job, decision: Wait): Promise<void> {
  const { clock } = ports;
  const { breaker } = admission;
  const { deliveries, tracker, invocation } = job;
  job.continueWith(decision.nextAttempt);
  const beganAt = clock.now();
  const spreadUntil = (decision.kind === "retry" ? decision.spreadUntil : undefined) ?? 0;
  const leftMs = (): number => {
    const spread = spreadUntil > 0 && breaker.tally.lastWorkedAt <= beganAt;
    return Math.max(beganAt + decision.afterMs, spread ? spreadUntil : 0) - clock.now();
  };
  do {
    // A quick retry is not worth a write.
    if (decision.kind === "wait" || clock.now() - (job.failingSince ?? beganAt) >= timing.blip)
      await tracker.noteWait?.({ deliveries, since: job.failingSince ?? beganAt, error: job.lastError?.summary });
    // In a pool the slot is lent out meanwhile, or one throttled tier could keep all the others waiting.
    const urgent = admission.breakerGate.isClosed ? await invocation.takeUrgent?.() : undefined;
    await (urgent ? urgent() : sleep(clock, Math.min(leftMs(), timing.flush)));
    await breaker.refresh();
    if (clock.now() >= invocation.deadline) throw outOfTime();
  } while (leftMs() > 0 && !admission.breakerGate.skipOf(deliveries));
}

/** A store that is down, or a bug of ours, is never the item's fault. */
export function waitAfterOwnError({ ports }: Setup, job: Job, error: unknown): Wait {
  if (error instanceof HandedBack) throw error;
  ports.emit(signalOf(error));
  const summary = summarise(error instanceof Unreachable ? error : new Error("a bug in Switchyard", { cause: error }));
  job.explainWait(error, summary);
  return { kind: "wait", afterMs: job.nextBackoffMs(ports.backoff), nextAttempt: job.attempt };
}

/** One try at storing the item as it is now. */
function putOf({ settings, ports }: Setup, job: Job, decision: Stored): () => Promise<void> {
  const { clock, poison, parking } = ports;
  const circumstances = { app: settings.app, error: describeError(job.lastError?.error), summary: job.about.error };
  if (decision.kind === "poison") {
    const details = { ...circumstances, reason: decision.reason, attempts: attemptsIn(job.delivery) + job.runs };
    return async () => {
      const record = await reach("Service Bus", poisonRecordOf(job.delivery, details, clock.now()));
      await reach("poison store", poison.put(record));
    };
  }
  const { wait, isStall } = decision;
  const details = { ...circumstances, wait, isStall, isOutage: decision.kind === "retry-later" && decision.isOutage };
  const delivery = { ...job.delivery, ...historyAfter(job, decision, clock.now()) };
  return async () => {
    const record = await reach("Service Bus", parkedRecordOf(delivery, details, clock.now()));
    await reach("parking store", parking.put(record));
  };
}

function historyAfter(job: Job, decision: Exclude<Stored, { kind: "poison" }>, now: number): History {
  const { delivery, failingSince, runs } = job;
  const postponed = decision.kind === "park" ? decision.postponed : undefined;
  // An event always comes back as a redriven one does.
  const isEvent = delivery.position.kind === "event";
  // One that its handler has put off is failing no longer.
  if (postponed) return { redriven: isEvent, retry: undefined, postponed, deaths: undefined };
  const retry =
    failingSince === undefined
      ? undefined
      : {
          failingSince,
          failedAt: runs > 0 ? now : (delivery.retry?.failedAt ?? now),
          attempts: decision.kind === "retry-later" ? decision.attempts : job.attempt - 1,
          isLastChance: job.isLastChance || undefined,
        };
  const redriven = isEvent || job.isLastChance || (delivery.redriven && runs === 0);
  return { redriven, retry, deaths: job.tracker.deaths };
}

function iso(time: number): string {
  return new Date(time).toISOString();
}
