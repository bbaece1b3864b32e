/** An operator's changes to a breaker. Each is written to its row, and the workflow then stops or starts the app. */
import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { clock } from "../../functions/azure/clock";
import { breakerEvent } from "../../functions/contract/breaker";
import { pollingOf } from "../../functions/contract/timing";
import { inheritBreaker, noteBreaker, type NotePorts } from "../../functions/runtime/breaker/notes";
import { type BreakerState, rowOf, stateOf, statusOf } from "../../functions/runtime/breaker/state";
import { beginRewind, close, endRewind, stopByOperator } from "../../functions/runtime/breaker/transitions";
import { shortHash } from "../../functions/runtime/errors/fingerprint";
import { printable } from "../../functions/runtime/errors/redact";
import { rows } from "../../functions/runtime/store/rows";
import { waitFor } from "./pace";
import { ChangedError, type Target } from "./target";
import { type Consumer, tiersOf, type Workload } from "./workloads";

const STOP_MS = 3 * 60_000;

/** Names one stop of an app. It stays the same from trial to trial, and changes if someone takes the stop over. */
export function stopIdOf(state: BreakerState): string {
  if (statusOf(state) === "closed") return "closed";
  const { incident, openedBy, reason } = rowOf(state);
  return shortHash([incident || state.changedAt, openedBy, reason]);
}

/** Throws if the app is stopped, and not by what was `seen`. */
export function checkSeen({ name }: Workload, state: BreakerState, seen: string | undefined): void {
  if (seen === undefined || statusOf(state) === "closed" || stopIdOf(state) === seen) return;
  throw new ChangedError(
    `The breaker of ${name} has changed since you saw it, so nothing was done. It is open now because ${rowOf(state).reason}.`,
  );
}

/** It stays open until a person closes it. */
export function openBreaker(target: Target, workload: Workload, why: string): Promise<BreakerState> {
  const reason = ["an operator opened it", printable(why)].filter(Boolean).join(": ");
  const retentionMs = workload.kind === "consumer" ? target.stream.retentionMs : undefined;
  return changeBreaker(target, workload, (state, now) =>
    stopByOperator(state, { reason, retentionMs }, { now, newId: randomUUID }),
  );
}

export async function closeBreaker(target: Target, workload: Workload, seen?: string): Promise<BreakerState> {
  // A new app inherits its tiers' earlier stop. That is done first, or it would undo this close when it happened.
  if (workload.kind === "tier") await inheritBreaker(notePortsOf(target, workload));
  return changeBreaker(target, workload, (state, now) => {
    checkSeen(workload, state, seen);
    return close(state, now);
  });
}

/** Resolves to the state as it then is. */
export async function changeBreaker(
  target: Target,
  workload: Workload,
  transition: (state: BreakerState, now: number) => BreakerState,
): Promise<BreakerState> {
  const ports = notePortsOf(target, workload);
  const { content } = await rows.breaker(ports.table).update((stored) => {
    const before = stateOf(stored);
    const after = transition(before, Date.now());
    return after === before ? undefined : rowOf(after);
  }, ports);
  await target.publish(breakerEvent(workload.key, content, Date.now()));
  // The watcher does this too, but may be down, or about to be replaced by a switch of scheduling.
  if (workload.kind === "tier") await noteBreaker(workload.key, ports);
  return stateOf(content);
}

function notePortsOf(target: Target, workload: Workload): NotePorts {
  const breakerNotes = tiersOf(target.outputs).flatMap((tier) =>
    tier.key === workload.key ? [target.breakerNote(tier)] : [],
  );
  return { table: target.table(workload), breakerNotes, clock, random: Math.random, newId: randomUUID };
}

/**
 * Stops a consumer's app, and calls `move` until it finds no checkpoint to move: an instance that is slow to stop can
 * write once more. True if the app was then started, which one that was stopped before is not. If this is interrupted,
 * the breaker stays open.
 */
export async function whileStopped(
  target: Target,
  consumer: Consumer,
  say: (step: string) => void,
  move: () => Promise<boolean>,
): Promise<boolean> {
  say("Stopping the app.");
  await changeBreaker(target, consumer, beginRewind);
  if (!(await waitFor(STOP_MS, async () => (await target.site(consumer)).state !== "Running")))
    throw new Error(
      `The app did not stop, so no checkpoint was moved: try again, or resume it with \`switchyard breaker close ${consumer.name}\`.`,
    );

  say("Moving its checkpoints.");
  await move();
  // Longer than an instance takes to see an open breaker, and so to write its last checkpoint.
  do await setTimeout(pollingOf(consumer.stalledForMs).roundTrip);
  while (await move());
  return (await changeBreaker(target, consumer, endRewind)).kind === "closed";
}
