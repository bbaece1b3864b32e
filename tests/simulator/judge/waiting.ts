/** How long a message may wait: the promises Busy, Fair and Cheap. Each applies only while Azure behaves. */
import { groupBy, most, seconds, succeeded, sum, UNSERVED } from "./facts";
import {
  BREAKER_MS,
  budgetsOf,
  GRACE_MS,
  KEY_COST,
  KEYS,
  millisecondsOf,
  perSecondOf,
  SECOND,
  WATCHER_MS,
} from "./manual";

export function judgeWaiting(facts, verdict) {
  for (const { name } of facts.queue.tiers) judgeBusy(name, facts, verdict);
  for (const item of facts.items) if (item.isQuiet) judgeQuietKey(item, facts, verdict);
  for (const peers of facts.byKey.values()) if (peers[0].key) judgeRecovery(peers, facts, verdict);
}

/** The watcher or the broker was at its limit, or nearly. */
function wasAtBudget(facts, from, to, tier = undefined) {
  return facts.startsIn(from, to, tier) >= (0.7 * budgetsOf(facts.queue).feeds * (to - from)) / SECOND;
}

function wasThrottled({ run }, from, to) {
  const start = run.stack.now - run.now;
  return run.stack.azure.refusals.some((at) => at - start >= from - 15 * SECOND && at - start <= to);
}

function judgeBusy(name, facts, verdict) {
  const tier = facts.tierOf(name);
  if (tier.rate || tier.perKey) return;
  const samples = facts.run.samples.get(tier.app);
  const span = WATCHER_MS.feeds / SECOND + 1;
  // A message that has been promoted waits for the other tier's slots.
  const isInTier = ({ tier, calls }) => tier === name && (calls[0]?.tier ?? name) === name;
  const waiting = facts.items.filter(
    (item) => isInTier(item) && facts.isPlain(item) && facts.startOf(item) - item.dueAt > span * SECOND,
  );
  if (waiting.length === 0) return;
  for (let second = 0, idleFor = 0; second < samples.length; second++) {
    idleFor = samples[second].busy < samples[second].slots ? idleFor + 1 : 0;
    const from = (second + 1 - span) * SECOND;
    const to = (second + 1) * SECOND;
    const isKeyFree = (item) => !facts.wasKeyTroubled(item, to) || wasOnlyRefused(item, from, to, facts);
    const mayRun = (item) => item.dueAt <= from && facts.startOf(item) >= to && isKeyFree(item);
    const item = waiting.find(mayRun);
    if (!item) continue;
    if (idleFor < span) verdict.expect("Busy: idle slots", true);
    else if (
      facts.isCalm(tier.app, from, to) &&
      !facts.wasShut(name, from, to) &&
      !wasAtBudget(facts, from, to) &&
      // The watcher has woken in time, and only its budget leaves slots idle since.
      !wasAtBudget(facts, to - 2 * SECOND, to) &&
      !wasThrottled(facts, from, to) &&
      !hadDeadWork(facts, name, from) &&
      !hadSuspect(facts, tier.app, from, to)
    )
      return verdict.expect(
        "Busy: idle slots",
        false,
        () => `from ${seconds(from)} to ${seconds(to)} a slot of ${name} was idle while ${item.id} waited`,
      );
  }
}

/** docs/keys.md: too few of its key's messages were refused for a hold, and after a Retry-After a key simply goes on. */
function wasOnlyRefused(item, from, to, facts) {
  if (facts.run.pauses.some(({ tier, key }) => tier === item.tier && key === item.key)) return false;
  const peers = facts.peersOf(item);
  peers.unserved ??= peers.flatMap(({ calls }) =>
    calls.filter(({ result }) => [...UNSERVED, "killed"].includes(result)),
  );
  const unserved = [...peers.unserved, ...facts.unservedAfterPromotion(item)].filter(({ start }) => start <= to);
  const isOver = ({ result, end, waitMs = 0 }) => result === "throttled" && end + waitMs <= from;
  return unserved.length < KEYS.failuresToHold && unserved.every(isOver);
}

/** docs/reliability.md: a message that may have killed a process waits for an instance to be empty, and runs alone. */
function hadSuspect(facts, app, from, to) {
  facts.suspects ??= facts.items.filter(({ calls }) =>
    calls.some(({ result }) => result === "killed" || result === "deadly"),
  );
  // One that was waiting for its store when its process died looks the same to the next process.
  facts.uncalledSuspects ??= facts.items.filter(({ dueAt, calls: [first] }) => {
    if (!first || !facts.hadFault(dueAt, first.start, ["killInstance"], 0)) return false;
    if (!facts.wasCutOff(dueAt, first.start)) return false;
    const isBeside = (call) => call.process === first.process && call.start < first.end && call.end > first.start;
    return facts.calls.every((call) => call === first || !isBeside(call));
  });
  const isAloneThen = ({ tier, calls: [first] }) =>
    facts.tierOf(tier).app === app && first.start <= to && first.end >= from;
  if (facts.uncalledSuspects.some(isAloneThen)) return true;
  return facts.suspects.some(({ tier, calls }) => {
    const last = calls.findLastIndex(({ result }) => result === "killed" || result === "deadly");
    // One that runs again after a success has lost another process, just after its call.
    const [, ...repeats] = calls.filter(succeeded);
    const endedAt = most([calls[last + 1] ?? calls[last], ...repeats].map(({ end }) => end));
    return facts.tierOf(tier).app === app && calls[0].start <= to && endedAt >= from;
  });
}

/**
 * docs/rates.md: three refusals in a row pause a tier's rate for the last one's Retry-After. With several instances,
 * others' successes may lie between.
 */
function wasRatePaused({ calls }, tier, from, to) {
  const ended = calls.filter((call) => call.tier === tier && call.end <= to).sort((a, b) => a.end - b.end);
  const isRefusal = (call) => call?.result === "throttled";
  const isInForce = (call) => isRefusal(call) && call.end + call.waitMs >= from;
  // Only an answer that is served ends a row, and each instance sees only its own.
  const answers = ended.filter((call) => isRefusal(call) || succeeded(call) || call.result === "later");
  const hasThreeInARow = (own) =>
    own.some((call, index) => isInForce(call) && isRefusal(own[index - 1]) && isRefusal(own[index - 2]));
  const rows = [answers, ...groupBy(answers, ({ process }) => process).values()];
  return ended.filter(isInForce).length >= 3 || rows.some(hasThreeInARow);
}

/** Messages that are cancelled, replaced or expired use up the watcher's budget unseen. */
function hadDeadWork(facts, tier, time) {
  const mayBeDead = (item) => item.replace || item.ttlMs || item.cancelAskedAt !== undefined;
  return (
    facts.items.filter((item) => item.tier === tier && item.sentAt <= time && mayBeDead(item)).length >
    budgetsOf(facts.queue).feeds
  );
}

/**
 * Guarantee 9. It waits for the backlog ahead to be parked, for a slot, and for about one message of each busy key on
 * each instance. Messages with no key are simply run. Undefined if the guarantee does not apply.
 */
function fairWaitMs(item, from, to, facts) {
  const { queue, items, calls } = facts;
  const tier = facts.tierOf(item.tier);
  // In a pool it also waits for other tiers, and what is promoted goes ahead of it.
  const isAlone = items.every((each) => each.tier === item.tier || !each.source);
  const isFirst = queue.tiers[0].name === item.tier;
  if (queue.pool && !isAlone && !(isFirst && queue.scheduling === "strict")) return undefined;
  if (isFirst && !isAlone && queue.tiers.some(({ promoteAfter }) => promoteAfter)) return undefined;
  if (!facts.isCalm(tier.app, from, to) || facts.wasShut(item.tier, from, to) || wasThrottled(facts, from, to))
    return undefined;
  if (hadSuspect(facts, tier.app, from, to)) return undefined;
  // A tier that runs its backlog faster than it could be sent back simply runs it.
  if (wasAtBudget(facts, from, to, item.tier) || wasAtBudget(facts, from - 5 * SECOND, from + 5 * SECOND, item.tier))
    return undefined;
  if (tier.rate && wasRatePaused(facts, item.tier, from, to)) return undefined;
  const samples = facts.samplesOf(tier.app, from, to);
  const instances = Math.max(1, most(samples.map((sample) => sample.instances)));
  const slots = Math.max(tier.concurrency, Math.min(...samples.map((sample) => sample.slots)));
  const running = calls.filter(
    (call) => call.start <= to && call.end >= from && facts.tierOf(call.tier).app === tier.app,
  );
  const leastMs = (SECOND * slots) / perSecondOf(tier.rate);
  const lengthOf = ({ start, end, item }) =>
    Math.max(leastMs, Math.min(end - start, facts.tierOf(item.tier).timeoutMs + GRACE_MS));
  // A failing message keeps its slot for 2 s more if it has a key, and for all its attempts and waits if it has none.
  const slotMsOf = (call) =>
    lengthOf(call) + (succeeded(call) ? 0 : call.item.key ? KEYS.lateMs : Math.max(SECOND, call.waitMs ?? 0));
  const longestMs = most(running.map(slotMsOf)) * (running.some((call) => !call.item.key && !succeeded(call)) ? 3 : 1);
  const workMs = sum(
    [...groupBy(running, (call) => call.item.key)].map(([key, own]) =>
      key === undefined
        ? sum(own.map((call) => slotMsOf(call) + 100))
        : Math.min(own.length, instances) * (most(own.map(slotMsOf)) + 100),
    ),
  );
  const isAhead = (each) =>
    each.tier === item.tier && each.dueAt <= from && !each.calls.some((call) => succeeded(call) && call.end < from);
  const parksPerSecond = Math.min(budgetsOf(queue).parks / queue.tiers.length, 6 * slots);
  const parkingMs = (SECOND * items.filter(isAhead).length) / parksPerSecond;
  return KEYS.lateMs + parkingMs + 2 * longestMs + (4 / 3) * (workMs / slots) + WATCHER_MS.feeds;
}

function judgeQuietKey(item, facts, verdict) {
  const { sentAt } = item;
  const start = facts.startOf(item);
  if (start - sentAt < KEYS.lateMs || !item.isAccepted || facts.wasKeyTroubled(item, start)) return;
  if (facts.peersOf(item).some((each) => each.order < item.order && facts.startOf(each) > sentAt)) return;
  const boundMs = fairWaitMs(item, sentAt, start, facts);
  if (boundMs !== undefined)
    verdict.expect(
      "Fair: a quiet key",
      start - sentAt <= boundMs,
      () =>
        `${item.id} came at ${seconds(sentAt)} and waited ${seconds(start - sentAt)}, where ${seconds(boundMs)} would do`,
    );
}

/** A key whose server is back resumes within 5 minutes and a round of the held keys. After a Retry-After, it simply goes on. */
function judgeRecovery(peers, facts, verdict) {
  const { run } = facts;
  const [{ tier: name, key }] = peers;
  const tier = facts.tierOf(name);
  const calls = peers.flatMap((item) => item.calls);
  const refused = calls.filter(({ result }) => UNSERVED.includes(result));
  const troubles = run.troublesOf(peers[0]);
  if (refused.length === 0 || peers.some(({ nature }) => nature?.kind === "unreachable") || tier.promoteAfter) return;
  const backAt = most([
    ...troubles.map(({ at, forMs }) => at + forMs),
    ...refused.map(({ end, waitMs = 0 }) => end + waitMs),
  ]);
  const mayBeHeld = new Set(refused.map(({ item }) => item)).size >= KEYS.failuresToHold;
  const hanging = new Set(
    facts.calls.filter((call) => call.tier === name && call.result === "timeout").map(({ item }) => item.key),
  );
  const roundMs = (hanging.size * (tier.timeoutMs + GRACE_MS)) / Math.max(1, KEYS.heldShare * tier.concurrency);
  // docs/limits.md: the time for which its calls hung is its share, until each other key has had as much.
  const hungMs = sum(refused.filter(({ result }) => result === "timeout").map(({ start, end }) => end - start));
  const others = facts.calls.filter(({ item, end }) => item.tier === name && item.key !== key && end > backAt);
  const workByKey = [...groupBy(others, ({ item }) => item.key).values()].map((own) =>
    sum(own.map(({ start, end }) => end - start)),
  );
  const catchUpMs = sum(workByKey.map((ms) => Math.min(ms, hungMs))) / tier.concurrency;
  const resumesAt = backAt + (mayBeHeld ? KEYS.resumesMs + roundMs : WATCHER_MS.feeds + catchUpMs);
  const isLive = (item) =>
    item.isAccepted &&
    !item.after &&
    item.cancelAskedAt === undefined &&
    item.droppedAt === undefined &&
    !facts.isReplaced(item);
  const untried = peers.filter((item) => isLive(item) && facts.startOf(item) > backAt);
  for (const item of new Set([untried[0], untried.at(-1)].filter(Boolean))) {
    const since = Math.max(item.dueAt, backAt);
    const from = Math.max(item.dueAt, resumesAt);
    const nextAt = Math.min(run.endedAt, ...calls.filter(({ start }) => start >= since).map(({ start }) => start));
    const until = Math.min(nextAt, item.dueAt + (item.ttlMs ?? Infinity));
    if (since >= run.endedAt || !facts.isCalm(tier.app, since, until) || facts.wasShut(name, since, until)) continue;
    // It is fed in its turn among the lines, and then waits as a quiet key's message does. Its limits come on top.
    const waitMs = until > from ? fairWaitMs(item, from, until, facts) : 0;
    const limitsMs = tier.perKey ? most(calls.map(({ start, end }) => end - start)) + 2 * SECOND : 0;
    if (waitMs !== undefined)
      verdict.expect(
        mayBeHeld ? "Fair: a held key resumes" : "Fair: a refused key goes on",
        until <= from + 2 * waitMs + limitsMs,
        () => `${key} was back at ${seconds(backAt)}, and ${item.id} waited until ${seconds(until)}`,
      );
  }
}

/** Whether guarantee 10 applies, so that the scenario is worth playing again with no keys. */
export function hasTwin({ queue, traffic, troubles }) {
  if (!queue || traffic.every(({ keys }) => keys.kind === "none")) return false;
  const isHealthy = ({ natures, options }) =>
    natures.every(({ kind }) => kind === "throttled" || kind === "parent") &&
    !options.names &&
    !options.ttlMs &&
    !options.cancelShare &&
    !options.afterShare;
  const isFree = ({ perKey, window, promoteAfter, retryFor }) => !perKey && !window && !promoteAfter && !retryFor;
  return (
    traffic.every(isHealthy) &&
    queue.tiers.every(isFree) &&
    troubles.every(({ kind }) => kind === "outage" || kind === "redrive")
  );
}

export function judgeCost(facts, twin, verdict) {
  const { traffic, troubles } = facts.scenario;
  const outage = troubles.find(({ kind }) => kind === "outage");
  const beganAt = Math.min(...traffic.map(({ at }) => at));
  const lengthOf = ({ items, endedAt }) =>
    most(items.filter(({ source }) => source).map(({ calls }) => calls.find(succeeded)?.end ?? endedAt)) - beganAt;
  const retryAftersMs = sum(facts.calls.map(({ waitMs = 0 }) => waitMs));
  // Either may just miss a trial.
  const trialMs = outage ? BREAKER_MS.trial + Math.min(2 * outage.forMs, millisecondsOf("1h")) : 0;
  const boundMs = KEY_COST.factor * lengthOf(twin) + KEY_COST.extraMs + retryAftersMs + trialMs;
  const tell = () => `all was done in ${seconds(lengthOf(facts.run))}, and with no keys in ${seconds(lengthOf(twin))}`;
  verdict.expect(outage ? "Fair: catching up" : "Cheap: time", lengthOf(facts.run) <= boundMs, tell);
  // docs/limits.md: keys leave two fifths of the credits to producers.
  const credits =
    (1 + facts.run.stack.queue.topic.rules) * sum(traffic.map(({ everyMs }) => (everyMs ? SECOND / everyMs : 0)));
  const { refusals } = facts.run.stack.azure;
  if (twin.stack.azure.refusals.length === 0 && credits <= 400)
    verdict.expect(
      "Cheap: throttling",
      refusals.length === 0,
      () => `the broker refused ${refusals.length} calls, and none with no keys`,
    );
}
