/** `discard`, as far as the stack file alone can judge it. The change guard knows what was deployed. */
import { UNREAD } from "../../functions/contract/draining";
import { UNROUTED } from "../../functions/contract/routing";
import { name } from "./app";
import { list } from "./collections";
import { field, type Report, textOf, type UncheckedList } from "./fields";

type Kind = "tier" | "consumer";
type Named = UncheckedList<{ readonly name: string }>;

interface Discarding {
  readonly discard?: readonly (string | undefined)[];
  readonly tiers?: Named;
  readonly consumers?: Named;
}

const KIND = /^(tier|consumer)\//;

const entry = field("Use the name of a tier or a consumer, alone or after tier/, consumer/ or unread/.", (value) => {
  const text = textOf(value)?.toLowerCase() ?? "";
  return name.safeParse(text.replace(KIND, "").replace(UNREAD, "")).success ? text : undefined;
});

export const discardShape = {
  discard: list(entry, 200)
    .prefault([])
    .describe(
      "Tiers and consumers that this change [removes with all that they hold](changes.md#remove-or-rename-a-tier). `unread/NAME` lets [a shorter `retention`](changes.md#shorten-retention) drop a consumer's unread events.",
    ),
};

/** The names that apply to this kind. A tier and a consumer may share one, which `tier/` or `consumer/` tells apart. */
export function discardedOf(kind: Kind, discard: readonly string[] = []): string[] {
  return discard.map((each) => each.replace(`${kind}/`, "")).filter((each) => !KIND.test(each));
}

/** A name that is still in use discards nothing now, and would let a later removal lose its work unasked. */
export function checkDiscard({ discard = [], tiers = [], consumers = [] }: Discarding, report: Report): void {
  const problemWith = (given: string): string | undefined => {
    if (discardedOf("tier", [given]).includes(UNROUTED) && tiers.length > 0)
      return "which goes only with the last tier. Take it out of discard.";
    const isAmong = (kind: Kind, workloads: NonNullable<Named>): boolean =>
      discardedOf(kind, [given]).some((bare) => workloads.some((each) => each?.name === bare));
    const kind = isAmong("tier", tiers) ? "tier" : isAmong("consumer", consumers) && "consumer";
    if (!kind) return undefined;
    return `which is still a ${kind}. To delete it with all that it holds, remove the ${kind} too. To keep it, take it out of discard.`;
  };
  discard.forEach((given, index) => {
    const problem = given && problemWith(given);
    if (problem) report(["discard", index], `is ${given}, ${problem}`);
  });
}
