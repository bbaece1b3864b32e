/** What must never happen to a message: the promises Kept, Obeyed and True. */
import { FAILED, groupBy, most, overRate, seconds, succeeded } from "./facts";
import { CANCEL_MS, HOUR, KEYS, MINUTE, perSecondOf, REACHES_ALL_MS, SECOND } from "./manual";

export function judgeSafety(facts, verdict) {
  for (const item of facts.items) {
    judgeKept(item, facts, verdict);
    judgeTimes(item, facts, verdict);
    judgeEnding(item, facts, verdict);
    if (item.after) judgeFollowUp(item, facts, verdict);
    if (item.state) judgeState(item, facts, verdict);
  }
  judgeKeyStops(facts, verdict);
  judgeLimits(facts, verdict);
  for (const sends of facts.byName.values()) judgeName(sends, facts, verdict);
}

function judgeKept(item, facts, verdict) {
  const { run } = facts;
  const { id, calls } = item;
  const [first, second] = calls.filter(succeeded);
  const isExcused = item.cancelAskedAt !== undefined || item.droppedAt !== undefined || facts.isReplaced(item);
  const isParked = facts.placesOf(item, "parked").length > 0;
  const isWaiting = isParked || facts.placesOf(item, "tier").length > 0;
  const isYoung = item.sentAt > run.settledAt - MINUTE;
  const isRunning = calls.at(-1)?.end === Infinity;
  if (item.isAccepted)
    verdict.expect("Kept: lost", first || isExcused || isRunning || run.places.has(id), () => `${id} is nowhere`);
  const { app } = facts.tierOf(item.tier);
  // A breaker that is open waits for a reason of its own, which "Told" judges.
  const isStopped = facts.samplesOf(app, run.endedAt - MINUTE, run.endedAt).some(({ state }) => state !== "closed");
  // A repeat that was retrying finds out that its id is done when it is next due.
  const isSpareCopy = first && item.repeatedAt !== undefined;
  const hasJustStarted = isRunning && calls.at(-1).start > run.endedAt - MINUTE;
  if (isWaiting && !isYoung && !hasJustStarted && !isStopped && !isBackingOff(item, run.endedAt) && !isSpareCopy)
    verdict.expect(
      "Kept: waits for no reason",
      run.reasonToWait(item),
      () => `${id} is still ${isParked ? "parked" : "in its tier"}`,
    );
  if (
    first &&
    isParked &&
    !item.repeatedAt &&
    !facts.hadFault(item.sentAt, first.end + MINUTE) &&
    !facts.hadBreaker(app, 0, first.end + MINUTE)
  )
    verdict.expect(
      "Kept: parked after its end",
      false,
      () => `${id} succeeded at ${seconds(first.end)}, and is parked`,
    );
  if (item.ttlMs && isParked && !isStopped)
    verdict.expect(
      "Kept: parked after its end",
      item.dueAt + item.ttlMs > run.endedAt - 3 * MINUTE || item.redrivenAt || item.repeatedAt,
      () => `${id} has expired, and is parked`,
    );
  if (second) {
    const isAfterFault = facts.hadFault(item.sentAt, second.start) || facts.hadBreaker(app, first.start, second.start);
    verdict.expect(
      "Kept: ran twice",
      isAfterFault || facts.wasShut(item.tier, first.start, second.start),
      () => `${id} succeeded at ${seconds(first.end)} and ${seconds(second.end)}`,
    );
  }
}

/** A follow-up waits through the backoff of each of its ids. */
function isBackingOff({ calls, after = [] }, now) {
  const last = calls.at(-1);
  if (!last) return after.some((member) => isBackingOff(member, now));
  return FAILED.includes(last.result) && now - last.end <= backoffBoundMs(calls) + MINUTE;
}

/** docs/reliability.md: a retry waits twice as long as it has been failing, and an hour at most. */
function backoffBoundMs(calls) {
  return Math.min(HOUR, 2 * (calls.at(-1).end - calls.find(({ result }) => FAILED.includes(result)).end));
}

function judgeTimes(item, facts, verdict) {
  const { id, calls, dueAt, cancelledAt, ttlMs } = item;
  const hasCopies = item.repeatedAt !== undefined;
  for (const [index, call] of calls.entries()) {
    const { start } = call;
    const before = calls[index - 1];
    if (item.delayMs) verdict.expect("Obeyed: delay", start >= dueAt, () => `${id} began at ${seconds(start)}`);
    // A process that dies before it has stored the message takes the time with it.
    if (
      before?.waitMs &&
      !hasCopies &&
      !facts.hadFault(item.sentAt, start) &&
      !facts.hadBreaker(facts.tierOf(call.tier).app, before.start, start) &&
      !facts.wasShut(call.tier, before.end, start)
    )
      verdict.expect(
        "Obeyed: its own Retry-After",
        start >= before.end + before.waitMs,
        () =>
          `${id} was told to wait ${seconds(before.waitMs)} at ${seconds(before.end)}, and began at ${seconds(start)}`,
      );
    if (cancelledAt !== undefined && !facts.wasCutOff(cancelledAt, start))
      verdict.expect(
        "Obeyed: cancel",
        start <= cancelledAt + CANCEL_MS,
        () => `${id} was cancelled at ${seconds(cancelledAt)}, and began at ${seconds(start)}`,
      );
    if (facts.tierOf(call.tier).window && !facts.hadFault(start, start))
      verdict.expect(
        "Obeyed: window",
        start <= 120 * SECOND + CANCEL_MS || start >= 240 * SECOND,
        () => `${id} began at ${seconds(start)}`,
      );
    // The broker hands out nothing that has expired, but a message that it has handed out may wait for its turn.
    if (ttlMs && index === 0 && !facts.hadFault(dueAt, start))
      verdict.expect(
        "Obeyed: time to live",
        start <= dueAt + ttlMs + 10 * MINUTE,
        () => `${id} began at ${seconds(start)}`,
      );
  }
}

/** A key's Retry-After and its pause. What has been promoted before either began is another tier's. */
function judgeKeyStops(facts, verdict) {
  const refusals = facts.calls
    .filter(
      ({ result, waitMs, item, tier }) =>
        result === "throttled" && waitMs > REACHES_ALL_MS && item.key && tier === item.tier,
    )
    .filter(({ end }) => !facts.hadFault(end, end + REACHES_ALL_MS, undefined, 0))
    .map(({ item: { tier, key }, end, waitMs }) => {
      // docs/keys.md: to resume a key also ends its Retry-After.
      const resumes = facts.run.pauses.filter(
        (pause) => pause.tier === tier && pause.key === key && pause.to >= end - SECOND,
      );
      const to = Math.min(end + waitMs, ...resumes.map((pause) => pause.to));
      return { what: "Retry-After", tier, key, from: end, to };
    });
  const pauses = facts.run.pauses.map((pause) => ({ what: "pause", ...pause }));
  // docs/limits.md: beyond so many keys with a Retry-After, only the refused message itself waits.
  const hadRoom = (tier, time) =>
    new Set(refusals.filter((each) => each.tier === tier && each.from <= time && each.to > time).map(({ key }) => key))
      .size < KEYS.mostRefused;
  for (const [name, stops] of groupBy([...refusals, ...pauses], ({ tier, key }) => `${tier} ${key}`)) {
    const calls = (facts.byKey.get(name) ?? []).flatMap((item) => item.calls);
    for (const { what, key, tier, from, to } of stops.slice(0, 30)) {
      const since = from + REACHES_ALL_MS;
      const isBound = (call) =>
        call.start > since &&
        call.start < to &&
        !facts.wasCutOff(from, call.start) &&
        (what === "pause" || hadRoom(tier, from));
      const early = calls.find((call) => isBound(call) && call.tier === tier);
      const promoted = calls.find(
        (call) => isBound(call) && call.tier !== tier && call.item.sentAt > from - 10 * SECOND,
      );
      const tell = (call) => () =>
        `${key} had a ${what} from ${seconds(from)} to ${seconds(to)}, and ${call.item.id} began in ${call.tier} at ${seconds(call.start)}`;
      verdict.expect(`Obeyed: a key's ${what}`, !early, tell(early));
      if (facts.tierOf(tier).promoteAfter)
        verdict.expect(`Obeyed: promotion under a ${what}`, !promoted, tell(promoted));
    }
  }
}

function judgeLimits(facts, verdict) {
  // A process that is held up can bunch its starts, and can outlast its lease.
  const isSteady = ({ start }) => !facts.wasCutOff(start - MINUTE, start);
  for (const [app, calls] of groupBy(facts.calls, ({ tier }) => facts.tierOf(tier).app)) {
    const perSecond = perSecondOf(facts.tierOf(calls[0].tier).rate);
    const over = overRate(calls.filter(isSteady), (ms) => perSecond * (ms / SECOND + 0.55) + 1);
    if (perSecond < Infinity)
      verdict.expect("Obeyed: rate", !over, () => `${app} is over its rate at ${seconds(over.start)}`);
  }
  const keyed = facts.calls.filter(({ item, tier }) => item.key && facts.tierOf(tier).perKey);
  for (const [name, calls] of groupBy(keyed, ({ item, tier }) => `${tier} ${item.key}`)) {
    for (const { from, to, perSecond, concurrency, isOwn } of limitSpansOf(calls[0], facts)) {
      const own = calls.filter(({ start }) => start >= from && start < to);
      const whose = isOwn ? "a key's own" : "a key's";
      const over = overRate(own.filter(isSteady), (ms) => perSecond * (ms / SECOND + 0.25) + 1);
      if (perSecond < Infinity)
        verdict.expect(`Obeyed: ${whose} rate`, !over, () => `${name} is over its rate at ${seconds(over.start)}`);
      let running = [];
      const crowded = own.find((call) => {
        running = [...running.filter(({ end }) => end > call.start), call];
        return running.length > concurrency && !facts.wasCutOff(running[0].start, call.start);
      });
      if (concurrency < Infinity)
        verdict.expect(
          `Obeyed: ${whose} concurrency`,
          !crowded,
          () => `${name} has too many running at ${seconds(crowded.start)}`,
        );
    }
  }
}

/** docs/keys.md: a key's new limits hold within 5 s. Across a change, or several, the loosest of them does. */
function limitSpansOf({ tier, item }, facts) {
  const { perKey } = facts.tierOf(tier);
  const changes = facts.run.limitChanges.filter((each) => each.tier === tier && each.key === item.key);
  const periods = [{ limits: {}, from: -Infinity, to: -Infinity }, ...changes];
  return periods.flatMap(({ to: storedAt }, first) =>
    periods.slice(first).map((_, count) => {
      const spanned = periods.slice(first, first + count + 1).map(({ limits }) => limits);
      return {
        from: storedAt + REACHES_ALL_MS,
        to: periods[first + count + 1]?.from ?? Infinity,
        perSecond: most(spanned.map(({ rate }) => perSecondOf(rate ?? perKey.rate))),
        concurrency: most(spanned.map(({ concurrency }) => concurrency ?? perKey.concurrency ?? Infinity)),
        isOwn: first + count > 0,
      };
    }),
  );
}

function judgeEnding(item, facts, verdict) {
  const { id, calls, nature } = item;
  for (const { reason, error, at, tier } of facts.placesOf(item, "poisoned")) {
    const tell = () => `${id} was poisoned at ${seconds(at)} for ${reason}, with ${error}`;
    if (reason === "attempts") {
      verdict.expect(
        "True: lastAttempt",
        calls.some(({ lastAttempt, end }) => lastAttempt && end <= at),
        tell,
      );
      const isOver = at - item.dueAt >= facts.tierOf(tier).retryForMs || item.redrivenAt !== undefined;
      // A handler that ignores its signal has failed at its timeout, however its call then ends.
      const hasFailed = ({ result, start, end }) =>
        FAILED.includes(result) || end - start >= facts.tierOf(tier).timeoutMs;
      verdict.expect("Kept: poisoned too soon", isOver && calls.filter(hasFailed).length >= 3, tell);
    } else if (reason === "crash") {
      const isKilledOften =
        calls.filter(({ result }) => result === "killed").length >= 2 || facts.run.faults.length >= 3;
      verdict.expect("Kept: poisoned too soon", nature?.kind === "deadly" || isKilledOften, tell);
    } else {
      const isUnmet = error === "AfterUnmet" || (item.isLarge && item.ttlMs);
      verdict.expect("Kept: poisoned too soon", nature?.kind === "permanent" || isUnmet, tell);
    }
  }
}

function judgeName(sends, facts, verdict) {
  const calls = sends.flatMap((item) => item.calls).sort((a, b) => a.start - b.start);
  for (const [index, call] of calls.entries()) {
    const before = calls[index - 1];
    if (!before || before.item === call.item || facts.wasCutOff(before.start, call.start)) continue;
    const tell = () =>
      `${call.item.id} began at ${seconds(call.start)}, and ${before.item.id} at ${seconds(before.start)}`;
    verdict.expect("True: an earlier send started last", call.item.order > before.item.order, tell);
    if (
      before.item.nature?.kind !== "deaf" &&
      !facts.hadBreaker(facts.tierOf(call.tier).app, before.start, call.start) &&
      !facts.wasShut(call.tier, before.start, call.start)
    )
      verdict.expect("True: two sends of a name overlap", before.end <= call.start, tell);
  }
}

function judgeFollowUp(item, facts, verdict) {
  const call = item.calls[0];
  for (const member of call ? item.after : []) {
    const told = Object.keys(call.after).find((state) => call.after[state].includes(member.id));
    const hasSucceeded = member.calls.some((each) => succeeded(each) && each.end <= call.start);
    const hasFailed =
      member.calls.some(({ result, start }) => result !== "ok" && start <= call.start) || member.ttlMs !== undefined;
    // Work that is cut off before its outcome is written does not count as done.
    const isUndone =
      !hasSucceeded ||
      facts.hadFault(member.sentAt, call.start) ||
      member.redrivenAt ||
      member.repeatedAt ||
      facts.hadBreaker(facts.tierOf(member.tier).app, 0, call.start);
    const isTrue = {
      done: hasSucceeded,
      poisoned: hasFailed && isUndone,
      cancelled: (member.cancelAskedAt <= call.start || facts.isReplaced(member, call.start)) && isUndone,
      dropped: member.droppedAt <= call.start,
    }[told];
    verdict.expect(
      "True: a follow-up's endings",
      isTrue,
      () => `${item.id} was told at ${seconds(call.start)} that ${member.id} was ${told}`,
    );
  }
}

function judgeState(item, facts, verdict) {
  const { id, state, calls } = item;
  if (item.sentAt > facts.run.settledAt - MINUTE || !item.isAccepted || item.droppedAt !== undefined) return;
  const has = (place) => facts.placesOf(item, place).length > 0;
  const isWaiting = has("parked") || has("tier");
  const hasSucceeded = calls.some(succeeded);
  const mayBeStopped = item.cancelAskedAt !== undefined || facts.isReplaced(item);
  const wasCutShort =
    facts.hadFault(item.sentAt, facts.run.endedAt) ||
    facts.hadBreaker(facts.tierOf(item.tier).app, 0, facts.run.endedAt) ||
    facts.wasShut(item.tier, 0, facts.run.endedAt);
  const isUndone = !hasSucceeded || wasCutShort;
  const isTrue = {
    done: hasSucceeded,
    cancelled: mayBeStopped && isUndone,
    poisoned:
      (has("poisoned") || has("expired") || (item.ttlMs && isWaiting) || (mayBeStopped && calls.length > 0)) &&
      isUndone,
    parked: isWaiting,
    retrying: isWaiting,
    running: isWaiting,
    // Nothing records the end of a message that expires in its tier.
    unknown: isWaiting || has("expired"),
  }[state];
  verdict.expect(`True: state`, isTrue, () => `${id} is ${state}`);
}
