import { BREAKER_PARTITION, BREAKER_ROW, type BreakerRow } from "../../contract/breaker";
import type { Table } from "../ports";

/** Undefined if the breaker has never opened. */
export async function readBreaker(table: Table): Promise<BreakerRow | undefined> {
  return (await table.get(BREAKER_PARTITION, BREAKER_ROW))?.columns as BreakerRow | undefined;
}
