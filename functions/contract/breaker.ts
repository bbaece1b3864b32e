import type { Channel } from "./settings";

/** Stored and sent between apps, workflows and the watcher. A change needs a new version and a migration. */

export const BREAKER_PARTITION = "breaker";
export const BREAKER_ROW = "state";
export const NOTICE_PARTITION = "notices";

/** In the breaker's partition, so that it comes with the same read: an operator asks for this event to be set aside. */
export const SKIP_PREFIX = "skip-";

export function skipKey({ partitionId, sequenceNumber }: { partitionId: string; sequenceNumber: number }): string {
  return `${SKIP_PREFIX}${partitionId}-${sequenceNumber}`;
}

export type BreakerState = "closed" | "open" | "half-open";

/** The truth about one app. It is flat, with "" for none, because a workflow reads it. No row means closed. */
export type BreakerRow = Readonly<{
  version: 1;
  state: BreakerState;
  /** Failures from before this time no longer count. */
  changedAt: string;
  /** Lasts from the first opening until the breaker closes, or until a person's restart fails. */
  incident: string;
  /** The secret in this incident's restart link. */
  token: string;
  openedAt: string;
  /** Openings in this incident; each doubles the wait. */
  trips: number;
  resumeAt: string;
  /** Who made it half-open. */
  resumedBy: "" | "timer" | "person";
  reason: string;
  /** The last few, one a line. */
  errors: string;
  /** When the hub starts to drop events that were not read. */
  keptUntil: string;
}>;

export type NoticeKind = "opened" | "recovered";

/** The row that a workflow inserts to claim the sending of one notice. */
export function noticeKey(incident: string, kind: NoticeKind, channel: Channel): string {
  return `${incident}-${kind}-${channel}`;
}

export const BREAKER_EVENT = "Switchyard.Breaker.Changed";

/** Only a nudge: the workflow acts on the row, so a late or repeated event does no harm. */
export interface BreakerEvent {
  readonly id: string;
  readonly eventType: typeof BREAKER_EVENT;
  readonly subject: string;
  readonly eventTime: string;
  readonly dataVersion: "1";
  readonly data: { readonly app: string; readonly state: BreakerState; readonly incident: string };
}

export function breakerSubject(app: string): string {
  return `/apps/${app}/breaker`;
}

export function breakerEvent(app: string, row: BreakerRow | undefined, now: number): BreakerEvent {
  return {
    id: `${app}-${now}`,
    eventType: BREAKER_EVENT,
    subject: breakerSubject(app),
    eventTime: new Date(now).toISOString(),
    dataVersion: "1",
    data: { app, state: row?.state ?? "closed", incident: row?.incident ?? "" },
  };
}

export const ARM = "https://management.azure.com";

/** For reading, stopping and starting an app through Resource Manager. */
export const SITES_API_VERSION = "2024-04-01";
