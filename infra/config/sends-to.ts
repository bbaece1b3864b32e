/** The checks on the tiers that handlers and schedules send to. */
import { tierAbove } from "../../functions/contract/routing";
import type { GivenApp } from "./app";
import { nearest, type Report, type Unchecked, type UncheckedList, under } from "./fields";

export type Tiers = UncheckedList<{ name: string; draining: boolean }>;

type Sender = Pick<GivenApp, "sendsTo">;

/** A draining tier still takes what its own handler sends, since that is part of its backlog. */
export function problemWithDestination(name: string | undefined, tiers: Tiers, own?: string): string | undefined {
  if (!name || !tiers?.every((tier) => tier?.name)) return undefined;
  const tier = tiers.find((each) => each?.name === name);
  if (tier)
    return tier.draining && name !== own
      ? `is "${name}", which is draining and takes nothing new. Name another tier.`
      : undefined;
  const names = tiers.map((each) => each?.name ?? "");
  const advice = names.length > 0 ? nearest(name, names) : "Add tiers, or in a program give the stream its queue.";
  return `is "${name}", but there is no such tier. ${advice}`;
}

/** `own` is the name of the tier that sends, if it is one. */
export function checkSendsTo(app: Unchecked<Sender> | undefined, tiers: Tiers, report: Report, own?: string): void {
  app?.sendsTo?.forEach((name, index) => {
    const problem = problemWithDestination(name, tiers, own);
    if (problem) report(["sendsTo", index], problem);
  });
}

export function checkTiersSendTo(
  tiers: UncheckedList<Sender & { name: string; draining: boolean; promoteAfter: number }>,
  pool: Unchecked<Sender> | undefined,
  report: Report,
): void {
  checkSendsTo(pool, tiers, under(report, "pool"));
  const sendsTo = (index: number): readonly string[] => tiers?.[index]?.sendsTo ?? pool?.sendsTo ?? [];
  tiers?.forEach((tier, index) => {
    checkSendsTo(tier, tiers, under(report, "tiers", index), tier?.name);
    const upper = tier?.promoteAfter ? tierAbove(tiers, index) : -1;
    const missing = upper < 0 ? undefined : sendsTo(index).find((name) => !sendsTo(upper).includes(name));
    if (missing)
      report(
        ["tiers", index, "promoteAfter"],
        `would hand its messages to ${tiers[upper]?.name ?? "the tier above"}, whose handler may not send to ${missing}. Add it to that tier's sendsTo.`,
      );
  });
}
