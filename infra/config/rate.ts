/** `rate`, and what follows from it. */
import ms from "ms";
import {
  intervalOf,
  MAX_PERMIT_WAIT_MS,
  problemWithRate,
  type Rate,
  RATE_ADVICE,
  RATE_PATTERN,
  rateText,
  readRate,
} from "../../functions/contract/rate";
import { Advice, field, type Report, textOf } from "./fields";

// By default, there are slots enough to reach the rate with a handler that takes this long.
const USUAL_HANDLING_MS = 1_000;
// By default, an instance takes no more items than it can start in this time.
const USUAL_WAIT_MS = 60_000;

export const rate = field<Rate>(
  RATE_ADVICE,
  (value) => {
    const given = readRate(textOf(value) ?? "");
    if (!given) return undefined;
    const problem = given.count === 0 ? "To stop an app, use paused." : problemWithRate(given);
    if (problem) throw new Advice(problem);
    return given;
  },
  { metadata: { type: "string", pattern: RATE_PATTERN.source } },
);

export interface Size {
  readonly maxInstances: number;
  readonly concurrency: number;
}

/** The scaler knows nothing of a rate, and an instance that only waits is billed. So the defaults shrink to fit it. */
export function sizeFor(given: Partial<Size> & { rate: Rate; alwaysReady?: number }, usual: Size): Size {
  const startsIn = (lengthMs: number): number => lengthMs / intervalOf(given.rate);
  const concurrency = given.concurrency ?? Math.min(usual.concurrency, Math.ceil(startsIn(USUAL_WAIT_MS)));
  const needed = Math.min(usual.maxInstances, Math.ceil(startsIn(USUAL_HANDLING_MS) / concurrency));
  return { concurrency, maxInstances: given.maxInstances ?? Math.max(needed, given.alwaysReady ?? 0) };
}

/** `held` items can be waiting for permits at once. `why` says what makes them so many, and `remedy` how to have fewer. */
export function checkWait(
  given: Rate,
  { held, why, remedy }: { held: number; why: string; remedy: string },
  report: Report,
): void {
  const waitMs = held * intervalOf(given);
  if (waitMs <= MAX_PERMIT_WAIT_MS) return;
  const fits = Math.floor(MAX_PERMIT_WAIT_MS / intervalOf(given));
  report(
    ["rate"],
    `is ${rateText(given)}, and ${why} hold ${held} at once. The last would wait ${Math.ceil(waitMs / 60_000)}m for its turn, ` +
      `and an invocation times out after a wait of ${ms(MAX_PERMIT_WAIT_MS)}. ${remedy} so that they hold at most ${fits}, or raise the rate.`,
  );
}
