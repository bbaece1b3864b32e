import { markStore } from "../../azure/drain-mark";
import { PoisonStore } from "../../azure/poison-store";
import { AzureTable } from "../../azure/table";
import { connectionFor } from "../../contract/settings";
import { type Holdings, markDraining } from "../../runtime/watcher/draining";
import { clock, connections } from "../environment";

/** Something that the watcher does in every round. */
export type Chore = () => Promise<void>;

export function tableOf(app: string): AzureTable {
  return new AzureTable(connections.table(connectionFor("State", app)));
}

/** These two take the name of a tier or a consumer. */
export function poisonOf(name: string): PoisonStore {
  return new PoisonStore(connections.container(connectionFor("Poison", name)));
}

export function mark(name: string, holdings: Holdings): Promise<void> {
  const all = { ...holdings, "poison records": () => poisonOf(name).hasRecords() };
  return markDraining(all, markStore(connections, connectionFor("Mark", name)), clock.now());
}
