import { BREAKER_PARTITION, BREAKER_ROW, type BreakerRow } from "../../contract/breaker";
import type { Row, Table } from "../ports";
import { unpack } from "../stored";
import type { Report } from "./evidence";

export const REPORT_PREFIX = "instance-";

/** The instances' reports among the rows of the breaker's partition. */
export function reportsIn(rows: readonly Row[]): Map<string, Report> {
  return new Map(
    rows.filter(({ key }) => key.startsWith(REPORT_PREFIX)).map((row) => [row.key, unpack(row) as Report]),
  );
}

/** Undefined if the breaker has never opened. */
export async function readBreaker(table: Table): Promise<BreakerRow | undefined> {
  return (await table.get(BREAKER_PARTITION, BREAKER_ROW))?.columns as BreakerRow | undefined;
}
