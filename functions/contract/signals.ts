/** The log lines that alerts and people read. Each is one JSON object; none holds a body or a secret. */
export type Signal =
  | { readonly signal: "failed"; readonly id: string; readonly kind: string; readonly error: string }
  | { readonly signal: "set-aside"; readonly id: string; readonly reason: string; readonly error: string }
  | { readonly signal: "expired"; readonly partitionId: string; readonly first: number; readonly count: number }
  | { readonly signal: "breaker"; readonly state: string; readonly reason: string }
  | ({ readonly signal: "timings"; readonly tier: string } & Timings)
  | { readonly signal: "promoted"; readonly from: string; readonly to: string; readonly count: number }
  | { readonly signal: "tickets"; readonly missing: number }
  | { readonly signal: "nudged"; readonly why: string }
  | { readonly signal: "unreachable"; readonly what: string; readonly error: string };

/** One tier on one instance, over a few seconds. Sums, so that lines can be added up. */
export interface Timings {
  started: number;
  /** From arriving in the tier to the first attempt. */
  waitMs: number;
  longestWaitMs: number;
  /** Those that waited longer than `target`. */
  missed: number;
  handled: number;
  /** Of the attempt that succeeded, less any time that it was suspended. */
  handlingMs: number;
  longestHandlingMs: number;
}

export const SIGNAL_PREFIX = "switchyard ";

export function signalLine(app: string, signal: Signal): string {
  return SIGNAL_PREFIX + JSON.stringify({ app, ...signal });
}
