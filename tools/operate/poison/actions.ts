/** Redrives or drops failures, and says what really became of them. */
import { setTimeout } from "node:timers/promises";
import type { Taken } from "../../../functions/contract/item-state";
import { UNROUTED } from "../../../functions/contract/routing";
import { isTooLarge } from "../../../functions/runtime/errors/describe";
import { KeptError, OPERATOR_CLAIM_MS, PartlyDoneError } from "../../../functions/runtime/operator/claimed";
import type { Progressing } from "../../../functions/runtime/operator/key-actions";
import { outlookOf } from "../outlook";
import { pacer } from "../pace";
import { type Report, reportOf, unmet } from "../remedy";
import type { Target } from "../target";
import { type Tier, tierToSendTo, type Workload, workloadsOf } from "../workloads";
import { totalOf } from "./reading";
import { type Criteria, newestOf, select } from "./selection";
import type { Action, DeadLetterSource } from "./source";

export interface ActOptions extends Progressing {
  /** The tier for messages, in place of their own. */
  readonly to?: string | undefined;
  /** At most this many a second. */
  readonly rate?: number | undefined;
  /** Is told when the action has to wait for items that someone else has claimed. */
  readonly say?: ((step: string) => void) | undefined;
}

export interface Acted extends Report, Readonly<Record<Taken, number>> {
  /** How many stayed where they were, by the reason. */
  readonly kept: Readonly<Record<string, number>>;
  /** The action was ended early by its abort signal. */
  readonly stopped: boolean;
}

export const PAST = { redrive: "redriven", drop: "dropped" } as const;

const FOLLOW_EVERY_MS = 500;
// A retrying message that is on its way back, and still fails, is in its store again within moments.
const BACK_WITHIN_MS = 3_000;

export async function act(
  target: Target,
  verb: Action["verb"],
  criteria: Criteria,
  options: ActOptions = {},
): Promise<Acted> {
  const { rate, onProgress, signal } = options;
  const to = tierToSendTo(target.outputs, options.to);
  const { sources, wanted } = select(target, criteria);
  const until = latestToTake(verb, criteria);
  const kept = new Map<string, number>();
  const missed = new Map<string, Taken>();
  const apps = new Set<string>();
  const keys = new Set<string | undefined>();
  const sends = new Map<string, Promise<void>>();
  let done = 0;
  const action: Action = {
    verb,
    to: to?.name,
    wanted(entry) {
      const isWanted = entry.at.getTime() <= until && wanted(entry);
      if (isWanted) keys.add(entry.key);
      return isWanted;
    },
    signal,
    pace: pacer(rate, signal),
    sendOnce(identity, send) {
      const sending = sends.get(identity) ?? send();
      sends.set(identity, sending);
      return sending;
    },
    taken(ref, outcome) {
      if (outcome !== "done") return void missed.set(ref, outcome);
      missed.delete(ref);
      apps.add(ref.slice(0, ref.indexOf(":")));
      done++;
      onProgress?.(done);
    },
    kept(error, ref = "") {
      if (!(error instanceof KeptError) && !isTooLarge(error)) throw error;
      const why = error instanceof KeptError ? error.message : "it has no room for the properties that address it";
      missed.delete(ref);
      kept.set(why, (kept.get(why) ?? 0) + 1);
    },
  };
  try {
    await actOn(sources, action);
    await follow(target, missed, action, options);
  } catch (cause) {
    if (done === 0) throw cause;
    throw new PartlyDoneError(`${done} had been ${PAST[verb]}, and the rest are where they were.`, { cause });
  }

  const stopped = signal?.aborted ?? false;
  const countOf = (outcome: Taken): number => [...missed.values()].filter((each) => each === outcome).length;
  const busy = countOf("busy");
  const queued = countOf("queued");
  const accounted = [done, busy, queued, ...kept.values()].reduce((sum, count) => sum + count);
  const gone = criteria.counted && !stopped ? Math.max(0, totalOf(criteria.counted) - accounted) : countOf("gone");
  const report = reportOf(
    `${done} ${PAST[verb]}.${stopped ? " It was stopped, and the rest are where they were." : ""}`,
    ...[...kept].map(([why, count]) => `${count} kept, because ${why}.`),
    busy > 0 && `${busy} not ${PAST[verb]}: in the hands of a handler, the watcher or another command.`,
    queued > 0 && `${queued} had been sent back already, and will run once.`,
    gone > 0 && `${gone} had moved on meanwhile: sent back, tried again, handled, or dropped by someone else.`,
    verb === "redrive" &&
      (await afterRedrive(target, { apps, keys }, to, criteria.strays ?? criteria.group?.kind === "stray")),
  );
  const isUnmet = done === 0 || stopped || busy + kept.size > 0;
  return { done, busy, queued, gone, kept: Object.fromEntries(kept), stopped, ...(isUnmet ? unmet(report) : report) };
}

/** Items that fail after this time are left alone. Otherwise a redrive would take again what fails again meanwhile. */
function latestToTake(verb: Action["verb"], { counted, refs = [] }: Criteria): number {
  if (counted) return verb === "drop" ? Infinity : newestOf(counted);
  return refs.length > 0 ? Infinity : Date.now();
}

async function actOn(sources: readonly DeadLetterSource[], action: Action): Promise<void> {
  for (const source of sources) if (!action.signal?.aborted) await source.act(action);
}

/**
 * Tries again for those that another taker had, until the claim of a command that was killed has run out. A drop also
 * waits for retrying messages that were on their way back, for as long as some keep returning.
 */
async function follow(
  target: Target,
  missed: ReadonlyMap<string, Taken>,
  action: Action,
  { say }: ActOptions,
): Promise<void> {
  const beganAt = Date.now();
  let returnedAt = beganAt;
  let said = false;
  while (!action.signal?.aborted) {
    const now = Date.now();
    const before = missed.size;
    const isAwaited = ([ref, why]: [string, Taken]): boolean =>
      why === "busy"
        ? now - beganAt <= OPERATOR_CLAIM_MS
        : action.verb === "drop" && ref.includes(":retrying:") && now - returnedAt <= BACK_WITHIN_MS;
    const refs = [...missed].filter(isAwaited).map(([ref]) => ref);
    if (refs.length === 0) return;
    if (!said && now - beganAt > BACK_WITHIN_MS) {
      say?.(`Waiting up to a minute for ${refs.length} that someone else has taken.`);
      said = true;
    }
    await setTimeout(FOLLOW_EVERY_MS);
    await actOn(select(target, { refs }).sources, action);
    if (missed.size < before) returnedAt = Date.now();
  }
}

/** Where the items from these apps have gone, and whether they wait there. */
async function afterRedrive(
  target: Target,
  { apps, keys }: { apps: ReadonlySet<string>; keys: ReadonlySet<string | undefined> },
  to: Tier | undefined,
  strays = false,
): Promise<Report> {
  const from = workloadsOf(target.outputs).filter(({ label }) => apps.has(label));
  const tiers = from.filter(({ kind }) => kind === "tier");
  const consumers = from.filter(({ kind }) => kind === "consumer");
  const filtered = !to && (apps.has(UNROUTED) || (strays && tiers.length > 0));
  const anyMessage = tiers.length > 0 || apps.has(UNROUTED);
  const reached: Workload[] = [...(to ? (anyMessage ? [to] : []) : strays ? [] : tiers), ...consumers];
  return reportOf(
    filtered && `Today's filters choose their tiers, and what matches none is ${UNROUTED} again.`,
    ...consumers.map(
      ({ name }) =>
        `Each event of ${name} ${to ? `goes back to ${name}, not to ${to.name}, and ` : ""}stays listed, as redriven, until it is handled.`,
    ),
    ...(await Promise.all(reached.map((workload) => outlookOf(target, workload, keys)))),
  );
}
