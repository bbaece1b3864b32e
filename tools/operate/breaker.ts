/** An operator's hand on a breaker. Each change is made in the row, and the workflow then makes the app agree. */
import { randomUUID } from "node:crypto";
import {
  BREAKER_PARTITION,
  BREAKER_ROW,
  breakerEvent,
  type BreakerRow,
  NOTICE_PARTITION,
  noticeKey,
} from "../../functions/contract/breaker";
import { Evidence } from "../../functions/runtime/breaker/evidence";
import { closed, opened } from "../../functions/runtime/breaker/transitions";
import type { Holder } from "./holders";
import type { Target } from "./target";

const BY_OPERATOR = "an operator opened it";

export function isOperators(row: BreakerRow | undefined, why = ""): boolean {
  return row?.state === "open" && row.reason.startsWith(BY_OPERATOR) && row.reason.includes(why);
}

/** It stays open until a person closes it. A `quiet` opening sends no notices, and leaves an earlier one its reason. */
export function openBreaker(
  target: Target,
  holder: Holder,
  why: string,
  { quiet = false } = {},
): Promise<BreakerRow | undefined> {
  return change(target, holder, async (row) => {
    const reason = [BY_OPERATOR, why].filter(Boolean).join(": ");
    if (row?.state === "open") return { ...row, resumeAt: "", reason: quiet ? row.reason : reason };
    const cause = { reason, evidence: new Evidence([], 0) };
    const retentionMs = holder.kind === "consumer" ? target.stream.retentionMs : undefined;
    const next = opened(
      undefined,
      cause,
      { breaker: { resumeAfterMs: "manual" }, retentionMs },
      Date.now(),
      randomUUID,
    );
    // A workflow sends only a notice that nobody has claimed.
    for (const kind of quiet ? (["opened", "recovered"] as const) : [])
      for (const channel of ["mail", "webhook"] as const)
        await target.table(holder).put(NOTICE_PARTITION, noticeKey(next.incident, kind, channel), {});
    return next;
  });
}

export function closeBreaker(target: Target, holder: Holder): Promise<BreakerRow | undefined> {
  return change(target, holder, (row) => (row && row.state !== "closed" ? closed(row, Date.now()) : undefined));
}

/** Brings an open breaker's next trial forward. One that an operator opened stays open. */
export function tryNow(target: Target, holder: Holder): Promise<BreakerRow | undefined> {
  return change(target, holder, (row) =>
    row?.state === "open" && !isOperators(row)
      ? { ...row, state: "half-open", resumedBy: "timer", changedAt: new Date().toISOString() }
      : undefined,
  );
}

/** `next` returns undefined to leave the row as it is. Resolves to the row as it then is. */
async function change(
  target: Target,
  holder: Holder,
  next: (row: BreakerRow | undefined) => BreakerRow | undefined | Promise<BreakerRow | undefined>,
): Promise<BreakerRow | undefined> {
  const table = target.table(holder);
  for (;;) {
    const stored = await table.get(BREAKER_PARTITION, BREAKER_ROW);
    const before = stored?.columns as BreakerRow | undefined;
    const after = await next(before);
    if (after && !(await table.swap(BREAKER_PARTITION, BREAKER_ROW, after, stored?.etag))) continue;
    await target.publish(breakerEvent(holder.key, after ?? before, Date.now()));
    return after ?? before;
  }
}
