/** `breaker open`, `close` and `skip`, each with what really happened. */
import { type BreakerState, readBreaker, rowOf, statusOf } from "../../functions/runtime/breaker/state";
import { InputError } from "../plan/stack-file";
import { closeBreaker, openBreaker, stopIdOf } from "./breaker";
import { nextRetryOf, outlookOf, whyWaiting } from "./outlook";
import { type Report, reportOf, unmet } from "./remedy";
import { skip, type SkipOptions, type Skipped } from "./skip";
import type { Target } from "./target";
import { counted } from "./words";
import { type Workload, workloadsNamed, workloadsOf } from "./workloads";

export interface Switched extends Report {
  /** The app's key, which a pool's tiers share. */
  readonly app: string;
  readonly state: "open" | "closed";
  readonly reason: string;
  /** False if it was so already. */
  readonly changed: boolean;
  /** Whether any of the app's work may run now. */
  readonly runs: boolean;
}

const MAX_REASON = 200;

export async function open(target: Target, name: string, why = ""): Promise<Switched> {
  if (why.length > MAX_REASON) throw new InputError(`Give a reason of up to ${MAX_REASON} characters.`);
  const { workload, breaker } = appNamed(target, name);
  const before = await readBreaker(target.table(workload));
  const after = await openBreaker(target, workload, why);
  const { reason } = rowOf(after);
  const remedies = [{ action: "close", app: workload.label, seen: stopIdOf(after) }] as const;
  const changed = before.kind !== "stopped";
  return {
    app: workload.key,
    state: "open",
    reason,
    changed,
    runs: false,
    summary: `${breaker} ${afterOpening(before)}`,
    remedies,
  };
}

function afterOpening(before: BreakerState): string {
  if (before.kind === "stopped") return "was open already, and now has this reason.";
  if (statusOf(before) === "open") return "was open already. It now stays so, with no trials, until it is closed.";
  return "is open. The app is being stopped, and its work is kept.";
}

/** With `seen`, it ends only that stop: see `stopIdOf`. */
export async function close(target: Target, name: string, seen?: string): Promise<Switched> {
  const { workload, served, breaker } = appNamed(target, name);
  const before = await readBreaker(target.table(workload));
  const after = await closeBreaker(target, workload, seen);
  // The times are compared too: a stop that a new app had yet to inherit leaves the row closed both before and after.
  const changed = after.changedAt !== before.changedAt || after.kind !== before.kind;
  const waiting = served.map((each) => whyWaiting(each, after, Date.now()));
  const running = served.filter((_, index) => !waiting[index]);
  const report = reportOf(
    `${breaker} ${changed ? "is closed" : "was closed already, so nothing was changed"}.`,
    changed && running.length > 0 && "Its app can take a minute to start, and then goes on from where it stopped.",
    ...(await Promise.all(changed ? running.map((each) => nextRetryOf(target, each)) : [])),
    changed &&
      before.kind === "rewinding" &&
      "The rewind or skip that had stopped it is given up, and may be half done.",
    ...waiting,
  );
  return {
    app: workload.key,
    state: "closed",
    reason: "",
    changed,
    runs: running.length > 0,
    ...(changed ? report : unmet(report)),
  };
}

function appNamed({ outputs }: Target, name: string): { workload: Workload; served: Workload[]; breaker: string } {
  const all = workloadsOf(outputs);
  const [workload] = workloadsNamed(all, name);
  const served = all.filter(({ key }) => key === workload.key);
  const app = served.length > 1 ? `the pool of ${served.map((each) => each.name).join(", ")}` : workload.label;
  return { workload, served, breaker: `The breaker of ${app}` };
}

export async function skipItems(target: Target, name: string, options: SkipOptions = {}): Promise<Report & Skipped> {
  const { workload } = appNamed(target, name);
  const skipped = await skip(target, workload, options);
  const { poisoned = 0, redriven = 0 } = skipped.steppedOver ?? {};
  const report = reportOf(
    outcomeOf(skipped, workload.label),
    poisoned > (skipped.kind === "event" ? 1 : 0) &&
      `The host could not pass on ${counted(poisoned, "event")}, now poisoned.`,
    redriven > 0 &&
      `The same batch held ${counted(redriven, "other event")}, now in the redrive queue: the handler gets such events out of order.`,
    !skipped.runs && (await outlookOf(target, workload)),
  );
  return { ...skipped, ...report };
}

function outcomeOf(skipped: Skipped, app: string): Report | string {
  const once = skipped.runs ? "" : " once it runs again";
  switch (skipped.kind) {
    case "tier":
      return `${app} goes on${once} until a message succeeds, and then its breaker closes. Those that fail are retried later.`;
    case "while-failing":
      return skipped.partitions
        .map(
          ({ partitionId, through }) =>
            `Partition ${partitionId}${once && `,${once},`} poisons each event that fails until one succeeds, up to event ${through}.`,
        )
        .join("\n");
    case "event": {
      const event = `Event ${skipped.sequenceNumber} of partition ${skipped.partitionId}`;
      if (skipped.steppedOver?.poisoned === 0)
        return {
          summary: `${event} had been passed already, so nothing more was poisoned.`,
          remedies: [{ action: "failures", app }],
        };
      return skipped.setAside
        ? { summary: `${event} is poisoned, and can be redriven.`, remedies: [{ action: "failures", app }] }
        : `${event} will be poisoned as soon as ${app} runs again.`;
    }
  }
}
