/** Where a tier or a consumer keeps the items that have left its broker. */
import { connectionFor, CONNECTIONS } from "../../functions/contract/settings";
import type { Connection } from "../foundation/grants";
import { childName, tableName } from "../foundation/names";
import type { SharedResources } from "../foundation/shared-resources";
import { accessTo, connectionTo, type Store, type StoreOptions } from "../foundation/storage";

export interface ItemStores {
  /** A container for the items that were given up, and for the parked bodies that are too large for a row. */
  readonly poison: Store;
  /** A table for the items that wait to run. */
  readonly parking: Store;
}

/** They belong to a tier or consumer, not to an app, so that they outlive a change of scheduling. */
export function declareItemStores(key: string, shared: SharedResources, opts: StoreOptions): ItemStores {
  // The watcher keeps its `DrainMark` in the metadata.
  const containerOptions = { ...opts, ignoreChanges: ["metadata"] };
  const poison = shared.dataStorage.container(`${key}-poison`, childName("poison", key), containerOptions);
  // It holds bodies, so it is not kept with the breakers' tables, which stay on the internet.
  const parking = shared.dataStorage.table(`${key}-parking`, tableName("parking", key), opts);
  shared.allow("operators", accessTo(poison), accessTo(parking));
  return { poison, parking };
}

/** For the app that runs this tier or consumer alone. */
export function ownStoreConnections({ poison, parking }: ItemStores): Record<string, Connection> {
  return { [CONNECTIONS.poison]: connectionTo(poison), [CONNECTIONS.parking]: connectionTo(parking) };
}

/** For a pool or a watcher. */
export function namedStoreConnections(
  workloads: readonly (ItemStores & { readonly name: string })[],
): Record<string, Connection> {
  return Object.fromEntries(
    workloads.flatMap(({ name, poison, parking }) => [
      [connectionFor("Poison", name), connectionTo(poison)],
      [connectionFor("Parking", name), connectionTo(parking)],
    ]),
  );
}
