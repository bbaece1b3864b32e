import { markStore } from "../../azure/drain-mark";
import { PoisonStore } from "../../azure/poison-store";
import { AzureTable } from "../../azure/table";
import { connectionFor } from "../../contract/settings";
import type { Waiting } from "../../runtime/watcher/backlog";
import { type Holdings, markDraining } from "../../runtime/watcher/draining";
import { clock, connections, emitter } from "../environment";

/** Something that the watcher does in every round. */
export type Chore = () => Promise<void>;

const ALMOST_A_MINUTE_MS = 55_000;
const MOST_COUNTED = 1_000;

export function tableOf(app: string): AzureTable {
  return new AzureTable(connections.table(connectionFor("State", app)));
}

/** For measuring, which is billed by the line however quick the rounds are. */
export function everyMinute(chore: Chore): Chore {
  let doneAt = -Infinity;
  return async () => {
    const now = clock.now();
    if (now - doneAt < ALMOST_A_MINUTE_MS) return;
    await chore();
    doneAt = now;
  };
}

export async function reportBacklog(app: string, waiting: Waiting): Promise<void> {
  emitter(app)({ signal: "backlog", ...waiting, poisoned: await poisonOf(waiting.name).count(MOST_COUNTED) });
}

// `name` is a tier's or a consumer's.
function poisonOf(name: string): PoisonStore {
  return new PoisonStore(connections.container(connectionFor("Poison", name)));
}

export function mark(name: string, holdings: Holdings): Promise<void> {
  const all = { ...holdings, "poison records": () => poisonOf(name).count(1).then(Boolean) };
  return markDraining(all, markStore(connections, connectionFor("Mark", name)), clock.now());
}
