/** The log lines that alerts and people read. Each is one JSON object; none holds a body or a secret. */
export type Signal =
  | { readonly signal: "failed"; readonly id: string; readonly kind: string; readonly error: string }
  | { readonly signal: "set-aside"; readonly id: string; readonly reason: string; readonly error: string }
  | { readonly signal: "expired"; readonly partitionId: string; readonly first: number; readonly count: number }
  | { readonly signal: "breaker"; readonly state: string; readonly reason: string }
  | { readonly signal: "nudged"; readonly why: string }
  | { readonly signal: "unreachable"; readonly what: string; readonly error: string };

export const SIGNAL_PREFIX = "switchyard ";

export function signalLine(app: string, signal: Signal): string {
  return SIGNAL_PREFIX + JSON.stringify({ app, ...signal });
}
