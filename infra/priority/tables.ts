/** The tables that a queue has only with `remember` or with `schedules`. */
import { shortestGapMs } from "../../functions/contract/cron";
import { MARKS_TABLE, OUTCOMES_TABLE } from "../../functions/contract/outcome";
import { CONNECTIONS, type WatchedSchedule } from "../../functions/contract/settings";
import type { Access, Connection } from "../foundation/grants";
import { tableName } from "../foundation/names";
import type { SharedResources } from "../foundation/shared-resources";
import { accessTo, connectionTo, type Store, type StoreOptions } from "../foundation/storage";

const READER = "Storage Table Data Reader";

/** What `remember` adds to a queue. */
export interface OutcomesTable {
  readonly table: Store;
  readonly marks: Store;
  /** For the tiers' apps, and for the watcher, which sweeps. */
  readonly connections: Readonly<Record<string, Connection>>;
  /** For whoever only sends, and so must not be able to write a result. */
  readonly producing: Readonly<Record<string, Connection>>;
  readonly producerAccess: readonly Access[];
}

/** One table for all tiers, since aging moves messages. It is never protected: `remember` can be turned off. */
export function declareOutcomes(key: string, shared: SharedResources, { parent }: StoreOptions): OutcomesTable {
  // Results are users' data, so they are not kept with the breakers' tables, which stay on the internet.
  const table = shared.dataStorage.table(`${key}-outcomes`, tableName(OUTCOMES_TABLE, key), { parent });
  // Producers write marks and only read outcomes. A role covers a whole table, so these are two.
  const marks = shared.dataStorage.table(`${key}-marks`, tableName(MARKS_TABLE, key), { parent });
  const producerAccess = [accessTo(table, READER), accessTo(marks)];
  shared.allow("producers", ...producerAccess);
  shared.allow("operators", accessTo(table), accessTo(marks));
  const connections = { [CONNECTIONS.outcomes]: connectionTo(table), [CONNECTIONS.marks]: connectionTo(marks) };
  const producing = { ...connections, [CONNECTIONS.outcomes]: connectionTo(table, READER) };
  return { table, marks, connections, producing, producerAccess };
}

/** What `schedules` adds to a queue's watcher. */
export interface Schedules {
  readonly connections: Readonly<Record<string, Connection>>;
  /** The watcher must run at least this often, since each run sends only a schedule's latest firing. */
  readonly intervalMs: number;
}

export function declareSchedules(
  key: string,
  schedules: readonly WatchedSchedule[],
  shared: SharedResources,
  { parent }: StoreOptions,
): Schedules {
  // Not an app's table, which a change of scheduling replaces.
  const table = shared.stateStorage.table(`${key}-schedules`, tableName("schedules", key), { parent });
  return {
    connections: { [CONNECTIONS.schedules]: connectionTo(table) },
    intervalMs: Math.min(...schedules.map(shortestGapMs)) / 2,
  };
}
