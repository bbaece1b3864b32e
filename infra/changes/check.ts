/** The work of the guard's provider, which loads this bundled. */
import { type DrainMark, STORAGE_API_VERSION, UNREAD } from "../../functions/contract/draining";
import { UNROUTED } from "../../functions/contract/routing";
import { CHANGE_GUARD } from "../facts/types";
import { readResource } from "../hosting/deploy/azure-cli";
import { accepted } from "../hosting/deploy/requests";
import { stepsAfterKill } from "./killed";
import { readState, type State, typesIn } from "./state";
import { type Layout, violations } from "./violations";

/** A guard, as the program now declares it. */
export interface Asking extends Layout {
  readonly name: string;
  readonly stack: string;
}

/** Azure is asked only about what is being removed, would keep its events for less long, or was left half changed. */
export async function check(before: Layout, after: Asking): Promise<string[]> {
  let reading: Promise<State> | undefined;
  const state = (): Promise<State> => (reading ??= readState(after.stack, after.name, before));
  // An Automation API program may have a backend that the CLI is not logged in to.
  const stateIfReadable = (): Promise<State | undefined> => state().catch(() => undefined);

  // Every resource waits for its foundation's guard, so one guard is enough to look.
  const isFoundations = after.fixed.some(({ setting }) => setting === "stack");
  const left = isFoundations ? await stateIfReadable() : undefined;
  return [
    ...(left ? await stepsAfterKill(after.stack, left) : []),
    ...(await violations(before, after, { readMark, readTypes: () => state().then(typesIn) }, Date.now())),
    ...(await unknownDiscards(before, after, stateIfReadable)),
  ];
}

/**
 * Refuses a name in `discard` that the deployed stack does not have. One that an earlier `up` has discarded may stay.
 * A stack file gives one list to the tiers' guard and the consumers', so the names of every guard count.
 */
async function unknownDiscards(
  before: Layout,
  { discard }: Layout,
  stateIfReadable: () => Promise<State | undefined>,
): Promise<string[]> {
  const names = discard.map((entry) => entry.replace(UNREAD, ""));
  const unseen = names.filter((name) => name !== UNROUTED && !namesIn(before).includes(name));
  const state = unseen.length > 0 ? await stateIfReadable() : undefined;
  if (!state) return [];
  const known = state.resources
    .filter(({ type }) => type === CHANGE_GUARD)
    .flatMap(({ inputs = {} }) => namesIn(inputs));
  return unseen
    .filter((name) => !known.includes(name))
    .map((name) => `discard names ${name}, but the stack has no such tier or consumer. Correct it, or take it out.`);
}

function namesIn({ holders = [], discard = [] }: Partial<Layout>): string[] {
  return [...holders.map(({ name }) => name), ...discard];
}

async function readMark(id: string): Promise<Partial<DrainMark>> {
  const reply = await readResource(id, STORAGE_API_VERSION);
  const container = JSON.parse(accepted(reply, "Reading its poison container", "Reader")) as {
    properties: { metadata?: DrainMark };
  };
  return container.properties.metadata ?? {};
}
