/** Which changes to a deployed stack would lose work. No Pulumi here: the guard's provider loads this bundled. */
import { type DrainMark, MARK_RENEWAL_MS, NOTHING } from "../../functions/contract/draining";
import { UNROUTED } from "../../functions/contract/routing";

const NEW_STACK =
  "Change it back. To move, deploy a second stack and drain this one; if this one holds nothing, run `pulumi destroy` first.";

/** What each setting that cannot change would do. */
const FIXED = {
  stack: `Every Azure name holds the stack's name, so every resource would be replaced. ${NEW_STACK}`,
  location: `Azure cannot move a resource, so the brokers and the storage accounts would be replaced. ${NEW_STACK}`,
  resourceGroup: `The brokers and the storage accounts would be replaced. ${NEW_STACK}`,
  sku: `Azure refuses to change a namespace to or from Premium. ${NEW_STACK}`,
  zoneRedundant: `Azure refuses to change the zones of a namespace or a storage account in place. ${NEW_STACK}`,
  network: `The breakers' tables would move to another storage account, and lose their state. ${NEW_STACK}`,
  partitions: `Azure refuses fewer, and more on Standard; on Premium, more would move keys and break their order. ${NEW_STACK}`,
  existing: `Checkpoints belong to one hub, so unread events would be left behind. ${NEW_STACK}`,
  group:
    "Checkpoints are kept by group, so it would lose its place. Change it back, and add a consumer with the new group and startFrom this one.",
};

export interface Fixed {
  readonly setting: keyof typeof FIXED;
  /** The consumer that it belongs to. */
  readonly of?: string;
  readonly value: string;
}

/** A tier or a consumer. */
export interface Holder {
  readonly kind: "tier" | "consumer";
  readonly name: string;
  readonly draining: boolean;
  /** Its poison container, which carries its `DrainMark`. */
  readonly markId: string;
}

/** Stored in the stack's state, as the guard's inputs. */
export interface Layout {
  readonly fixed: readonly Fixed[];
  readonly holders: readonly Holder[];
  readonly discard: readonly string[];
}

export type ReadMark = (markId: string) => Promise<Partial<DrainMark>>;

const STALE_MS = 5 * MARK_RENEWAL_MS;

export async function objections(before: Layout, after: Layout, readMark: ReadMark, now: number): Promise<string[]> {
  const changed = after.fixed.flatMap(({ setting, of, value }) => {
    const old = before.fixed.find((each) => each.setting === setting && each.of === of)?.value ?? value;
    const what = of ? `The ${setting} of ${of}` : setting;
    return old === value ? [] : [`${what} was ${old}, and is now ${value}. ${FIXED[setting]}`];
  });

  const removed = before.holders.filter(
    ({ name }) => !after.discard.includes(name) && !after.holders.some((kept) => kept.name === name),
  );
  const unsafe = await Promise.all(removed.map((holder) => objectionToRemoving(holder, readMark, now)));
  const topicGoes = after.holders.length === 0 && before.holders.some(({ kind }) => kind === "tier");
  if (topicGoes && !after.discard.includes(UNROUTED))
    unsafe.push(
      `Removing every tier deletes the topic, and what ${UNROUTED} keeps. Once no producer sends to it, add ${UNROUTED} to discard.`,
    );
  return [...changed, ...unsafe.filter((objection) => objection !== undefined)];
}

async function objectionToRemoving(
  { kind, name, draining, markId }: Holder,
  readMark: ReadMark,
  now: number,
): Promise<string | undefined> {
  const refusal = (why: string, advice: string): string =>
    `The ${kind} ${name} is being removed or renamed, but ${why}. ${advice} To lose its work on purpose, add ${name} to discard.`;
  if (!draining)
    return refusal(
      "it may still hold work",
      "Put it back with `draining: true`, run `pulumi up`, and remove it once it is empty.",
    );
  try {
    const { holds, checked = "" } = await readMark(markId);
    if (!(now - Date.parse(checked) < STALE_MS))
      return refusal("the watcher has not looked at it lately", "Try again in a few minutes.");
    if (holds === NOTHING) return undefined;
    return refusal(`it still holds ${String(holds)}`, "Wait for its backlog, and redrive or drop what it set aside.");
  } catch (error) {
    return refusal("it cannot be seen to be empty", `${(error as Error).message.trim()}\n`);
  }
}
