import type { MessageOutcome } from "../../functions/contract/outcome";
import { MAX_ID_LENGTH } from "../../functions/runtime/shapes/outgoing";
import { InputError } from "../plan/stack-file";
import { find } from "./find/find";
import { type Report, reportOf, unmet } from "./remedy";
import type { Target } from "./target";
import { asTypedWarning, quoted } from "./words";

export interface CancelReport extends Report {
  readonly id: string;
  /** How the id stood when the cancel came. `unknown` if no message with it had started, and `delayed` if it was done and has been sent again. */
  readonly was: MessageOutcome["state"] | "delayed" | "unknown";
}

const WAITS = "It will not run, and is removed when its turn comes.";

const SUMMARIES: Readonly<Record<Exclude<CancelReport["was"], "done">, string>> = {
  unknown:
    "Whatever has been sent under this id will not run. None has started, so it is not known whether there is any.",
  delayed: WAITS,
  parked: WAITS,
  retrying: WAITS,
  running: "It is running. Its signal aborts within 15 s, but if its handler returns all the same, it is done.",
  poisoned: "It stays poisoned, and no redrive will run it. To delete it, drop it.",
  dropped: "An operator has dropped it already.",
  cancelled: "It was cancelled before, and now so is anything sent under this id since.",
};

/** Stops what has been sent under an id until now. */
export async function cancelMessage(target: Target, id: string): Promise<CancelReport> {
  if (id === "" || id.length > MAX_ID_LENGTH) throw new InputError(`Give an id of 1 to ${MAX_ID_LENGTH} characters.`);
  const { marks } = target;
  if (!marks)
    throw new InputError("cancel is for tiers, and needs remember. Set that in the stack file, and deploy it first.");
  const remembered = (await marks.outcomeOf(id))?.state ?? "unknown";
  const warning = remembered === "unknown" && asTypedWarning("id", id);
  const meant = warning ? (await find(target, id)).id : id;
  if (meant !== id)
    throw new InputError(
      `No message was found with the id ${quoted(id)}, but there is ${quoted(meant)}. Nothing was cancelled.`,
    );
  const isSentAgain = remembered === "done" && (await find(target, id)).state === "delayed";
  const was = isSentAgain ? "delayed" : remembered;
  await marks.cancel(id);
  if (was === "done") return { id, was, ...unmet(reportOf(`It is too late to cancel ${quoted(id)}: it is done.`)) };
  return { id, was, ...reportOf(`Cancelled ${quoted(id)}. ${SUMMARIES[was]}`, warning) };
}
