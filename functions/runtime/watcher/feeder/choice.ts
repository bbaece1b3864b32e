/** Which lines send in one step of the feeder, and how many. Nothing here does I/O or reads a clock. */
import { FEED_STEP_MS, KEY_PATIENCE_MS } from "../../../contract/timing";
import type { Limits } from "../../admission/limiter/limiter";

/** A line that may send. */
export interface Contender {
  /** How much of the slots' time it has had. */
  readonly usedMs: number;
  /** For how long its next message is expected to keep a slot, and each after that. */
  readonly firstMs: number;
  readonly furtherMs: number;
  /** The most that it can send now. */
  readonly most: number;
}

/** The tier, as its instances report it. */
export interface Load {
  readonly slots: number;
  readonly idle: number;
  /** Its app has fewer instances than it may. */
  readonly canGrow: boolean;
  /** The expected lengths of the messages that were sent and have yet to be taken. */
  readonly queuedMs: readonly number[];
}

export interface Choice<Line> {
  /** In the order of sending. */
  readonly picks: { readonly line: Line; readonly lengthMs: number }[];
  /** What is left of `shareMs`. */
  readonly shareMs: number;
}

/** How much work each slot has waiting for it in the broker. It is also what a message of unknown length is taken for. */
export const WORK_AHEAD_MS = 1_000;

/** What the lines get of the tier's time behind a backlog of other messages, and the held keys of its slots. */
export const SHARE_OF_TIER = 1 / 4;

/** A paced message is booked a little past the next step, so that a late step leaves no gap. */
const BOOK_AHEAD_MS = 1.5 * FEED_STEP_MS;

// A little slower than a rate allows, or the wait for it in the slots would only ever grow.
const RATE_SLACK = 1.01;

/**
 * Each next message comes from the line that would then have had the least of the slots' time. It stops at `budget`, or
 * when the broker has a second's work. But free slots get a message each and a few more, and while the app can grow its scaler is shown
 * as many waiting as it has slots. `shareMs` is the work that the lines are owed even if nothing of theirs is taken.
 */
export function choose<Line extends Contender>(
  contenders: readonly Line[],
  { slots, idle, canGrow, queuedMs }: Load,
  allowed: { readonly budget: number; readonly shareMs: number },
): Choice<Line> {
  const windowMs = slots * WORK_AHEAD_MS;
  // So that two can always be waiting, however long they are.
  const workOf = (lengthMs: number): number => Math.min(lengthMs, windowMs / 2);
  // Idle slots suggest that the jobs are shorter than expected, so a few more go for the slots that will be free next.
  const forIdle = idle + Math.min(idle, Math.floor(SHARE_OF_TIER * slots));
  const atLeast = Math.max(forIdle, canGrow ? slots : 0) - queuedMs.length;
  let roomMs = queuedMs.reduce((left, lengthMs) => left - workOf(lengthMs), windowMs);
  let { shareMs } = allowed;
  const ranked = contenders
    .map((line) => ({ line, left: line.most, lengthMs: line.firstMs, rank: line.usedMs + line.firstMs }))
    .sort((a, b) => a.rank - b.rank)
    .slice(0, allowed.budget);
  const picks: Choice<Line>["picks"] = [];
  for (let next = ranked.shift(); next && picks.length < allowed.budget; next = ranked.shift()) {
    const { line, left, lengthMs, rank } = next;
    const hasRoom = roomMs > 0 || picks.length < atLeast;
    if (!hasRoom && shareMs < lengthMs) return { picks, shareMs };
    shareMs = hasRoom ? 0 : shareMs - lengthMs;
    roomMs -= workOf(lengthMs);
    picks.push({ line, lengthMs });
    const again = { line, left: left - 1, lengthMs: line.furtherMs, rank: rank + line.furtherMs };
    const place = ranked.findIndex((each) => each.rank > again.rank);
    if (again.left > 0) ranked.splice(place < 0 ? ranked.length : place, 0, again);
  }
  // Lines that have sent all they have are owed nothing.
  return { picks, shareMs: 0 };
}

/** A key's line, as far as its limits go. */
export interface Paced {
  readonly lengthMs: number;
  /** Its messages that were sent, and are not known to have ended. */
  readonly out: number;
  /** For how long one of them waits to be taken. */
  readonly queuedForMs: number;
  /** How long ago its last message was sent or started. Negative if that is still to come. */
  readonly sinceLastMs: number;
}

/** How many messages a key's limits let it send in this step, and how far apart. What is only queued takes none of its slots. */
export function paceOf({ slots, intervalMs = 0 }: Limits, line: Paced): { most: number; gapMs: number } {
  const { lengthMs, out, queuedForMs, sinceLastMs } = line;
  let most = (slots ?? Infinity) - out;
  let gapMs = RATE_SLACK * intervalMs;
  if (slots !== undefined && most <= 0) {
    most += Math.floor((slots * (queuedForMs + KEY_PATIENCE_MS / 2)) / lengthMs);
    gapMs = Math.max(gapMs, lengthMs / slots);
  }
  if (gapMs > 0) most = Math.min(most, Math.floor((Math.min(sinceLastMs, gapMs) + BOOK_AHEAD_MS) / gapMs));
  return { most, gapMs };
}
