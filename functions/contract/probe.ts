/** `switchyard verify` sends items that carry `RESERVED.probe`. No handler sees one: its app notes it in its table. */
import type { PoisonRecord } from "./poison";

export const PROBE_PARTITION = "probes";

/** The item as it reached the runtime, so that the sender can see whether anything changed it on the way. */
export type ProbeReceipt = Pick<PoisonRecord, "id" | "position" | "enqueuedAt" | "body" | "properties"> & {
  readonly probe: string;
};
