/** What the commands that operate a stack share. */
import { subscribe } from "node:diagnostics_channel";
import type { Socket } from "node:net";
import { rethrowExplained } from "../operate/explain";
import { locate, type Location } from "../operate/locate";
import { adviceOn, type Report } from "../operate/remedy";
import type { Target } from "../operate/target";
import { describeUnmoved } from "../operate/words";
import { type Workload, workloadsOf } from "../operate/workloads";
import { print } from "./terminal";

export interface OperatorOptions extends Location {
  readonly json?: boolean;
  readonly yes?: boolean;
}

export async function operating(
  options: OperatorOptions,
  work: (target: Target) => Promise<void>,
  secrets = false,
): Promise<void> {
  // The brokers' SDKs leave Nagle's algorithm on, which holds up each link and each peek by 40 ms.
  subscribe("net.client.socket", (message) => (message as { socket: Socket }).socket.setNoDelay());
  const target = await locate(options, { secrets }).catch(rethrowExplained);
  await work(target)
    .catch(rethrowExplained)
    .finally(() => target.close());
}

/** For a command that lists what is parked, or acts on such a list. It first says what that list will leave out. */
export function operatingOnParked(options: OperatorOptions, work: (target: Target) => Promise<void>): Promise<void> {
  return operating(options, async (target) => {
    const warnOf = async (workload: Workload): Promise<void> => {
      if (!(await target.parking(workload).old.isEmpty())) console.error(describeUnmoved(workload.label));
    };
    // A store that cannot be read is reported by the command's own listing.
    await Promise.allSettled(workloadsOf(target.outputs).map(warnOf));
    await work(target);
  });
}

/** For a command that only runs one operation and prints its report. */
export function reporting(options: OperatorOptions, operation: (target: Target) => Promise<Report>): Promise<void> {
  return operating(options, async (target) => printReport(options, await operation(target)));
}

/** With `--json`, the report's fields follow those of `more`. */
export function printReport(options: OperatorOptions, report: Report, more?: object): void {
  print(options, { ...more, ...report }, () => describeReport(report));
}

/** What happened, and then the commands for what is still in the way. */
export function describeReport({ summary, remedies }: Report): string {
  return [summary, ...remedies.map(adviceOn)].join("\n");
}
