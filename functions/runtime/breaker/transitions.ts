import type { BreakerRow } from "../../contract/breaker";
import type { BreakerSettings } from "../../contract/settings";
import type { Evidence } from "./evidence";

const LONGEST_DOUBLING_MS = 30 * 60_000;

/** The row after opening. The workflows make the move from open to half-open. */
export function opened(
  row: BreakerRow | undefined,
  cause: { readonly reason: string; readonly evidence: Evidence },
  {
    breaker: { resumeAfterMs },
    retentionMs,
  }: { breaker: Pick<BreakerSettings, "resumeAfterMs">; retentionMs?: number },
  now: number,
  newId: () => string,
): BreakerRow {
  // A person whose restart failed must hear of it, so that starts a new incident with its own notice.
  const ongoing = row?.state === "half-open" && row.resumedBy === "timer" ? row : undefined;
  const trips = (ongoing?.trips ?? 0) + 1;
  const wait = (first: number): number => Math.max(first, Math.min(first * 2 ** (trips - 1), LONGEST_DOUBLING_MS));
  const oldest = Math.min(now, ...cause.evidence.failing.map((item) => item.enqueuedAt));
  return {
    version: 1,
    state: "open",
    changedAt: iso(now),
    incident: ongoing?.incident ?? newId(),
    token: ongoing?.token ?? newId(),
    openedAt: ongoing?.openedAt ?? iso(now),
    trips,
    resumeAt: resumeAfterMs === "manual" ? "" : iso(now + wait(resumeAfterMs)),
    resumedBy: "",
    reason: ongoing?.reason ?? cause.reason,
    errors: cause.evidence.lastErrors().join("\n"),
    keptUntil: retentionMs === undefined ? "" : iso(oldest + retentionMs),
  };
}

export function closed(row: BreakerRow, now: number): BreakerRow {
  return { ...row, state: "closed", changedAt: iso(now), token: "", resumeAt: "", keptUntil: "" };
}

function iso(time: number): string {
  return new Date(time).toISOString();
}
