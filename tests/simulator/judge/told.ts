/** The promise Told: nothing waits in silence, nobody is paged for nothing, and a stall that has ended is called over. */
import { FAILED, seconds, succeeded, UNSERVED } from "./facts";
import { HOUR, KEYS, MINUTE, SECOND, STALLED_FOR_MS, WATCHER_MS } from "./manual";

// Instances report now and then, and the watcher then has to look.
const NOTICE_MS = 3 * WATCHER_MS.looks;

export function judgeFalseAlarms(facts, verdict) {
  const { run, calls, notices } = facts;
  const isOpenedByHand = facts.scenario.troubles.some(({ kind }) => kind === "maintenance");
  const firstTrouble = calls.find(({ result }) => result !== "ok" && result !== "aborted" && result !== "permanent");
  const alarm = notices.find(({ at }) => !(firstTrouble?.start <= at) && !facts.hadFault(0, at));
  if (!isOpenedByHand)
    verdict.expect("Told: paged for nothing", !alarm, () => `"${alarm.kind}" at ${seconds(alarm.at)}: ${alarm.errors}`);
  // The hub here drops nothing.
  const loss = run.stack.signals.find(({ signal }) => signal === "expired");
  verdict.expect(
    "Told: paged for nothing",
    !loss,
    () => `${loss.count} events of partition ${loss.partitionId} are said to have expired`,
  );
  const from = run.endedAt - 2 * STALLED_FOR_MS - NOTICE_MS;
  // An event that asked to wait holds its partition, and is in no store.
  const isAnyWaiting =
    [...run.places.values()].flat().some(({ place }) => place === "parked") ||
    calls.some(({ result, end, waitMs }) => result === "later" && end + waitMs >= from);
  const isOver =
    !isAnyWaiting &&
    // A message is stalled until the try that succeeds, and not only until its last failure.
    calls.every(
      (call) => call.end < from || call.item.calls.every((each) => succeeded(each) || each.end === Infinity),
    ) &&
    !facts.hadFault(from, run.endedAt);
  // Only successes end a stall of keys.
  const lastCalls = new Map(calls.map((call) => [`${call.tier} ${call.item.key}`, call]));
  const hasFailingKeys = [...lastCalls.values()].some(({ item, result }) => item.key && UNSERVED.includes(result));
  for (const app of new Set(notices.map((notice) => notice.app)))
    if (isOver && !hasFailingKeys && !facts.hadBreaker(app, from + 5 * MINUTE, run.endedAt))
      verdict.expect(
        "Told: called over",
        !facts.isTold(app, run.endedAt),
        () => `${app} has been well since ${seconds(from)}`,
      );
}

export function judgeSilence(facts, verdict) {
  for (const item of facts.items) judgeFailingMessage(item, facts, verdict);
  for (const { name } of facts.queue.tiers) judgeFailingKeys(name, facts, verdict);
}

/** A key's own outages are judged below. */
function judgeFailingMessage(item, facts, verdict) {
  const { calls, id } = item;
  const first = calls.find(({ result }) => FAILED.includes(result));
  if (!first || !facts.isPlain(item) || item.repeatedAt || item.nature?.kind === "polls") return;
  const counts = ({ result }) => (item.key ? result === "failed" : FAILED.includes(result));
  const stalled = calls.find((call) => counts(call) && call.end >= first.end + STALLED_FOR_MS);
  if (!stalled) return;
  const { app } = facts.tierOf(stalled.tier);
  const by = stalled.end + NOTICE_MS;
  const hasMovedOn =
    calls.some(({ start }) => start > stalled.start && start <= by) ||
    facts.placesOf(item, "poisoned").length > 0 ||
    item.redrivenAt;
  const isPaused = facts.run.pauses.some(({ key }) => key === item.key);
  if (hasMovedOn || isPaused || by > facts.run.endedAt || facts.tierOf(item.tier).promoteAfter) return;
  if (
    facts.isCalm(app, first.start, by) &&
    !facts.wasShut(stalled.tier, first.start, by) &&
    !facts.hadBreaker(app, 0, by)
  )
    verdict.expect(
      "Told: a failing message",
      facts.isTold(app, by),
      () => `${id} has failed from ${seconds(first.end)} to ${seconds(stalled.end)}`,
    );
}

/** At least three keys, and a quarter of those that were last tried. It takes a third here, as instances report late. */
function judgeFailingKeys(name, facts, verdict) {
  const { app } = facts.tierOf(name);
  const ended = facts.calls.filter(
    ({ tier, item, result }) => tier === name && item.key && (result === "ok" || UNSERVED.includes(result)),
  );
  if (ended.every(succeeded)) return;
  ended.sort((a, b) => a.end - b.end);
  const latest = new Map();
  let since;
  for (let time = 0, next = 0; time < Math.min(facts.run.endedAt, HOUR); time += 5 * SECOND) {
    for (; ended[next]?.end <= time; next++) {
      latest.delete(ended[next].item.key);
      latest.set(ended[next].item.key, ended[next]);
    }
    const isStuck = (call) =>
      facts.placesOf(call.item, "parked").length > 0 ||
      facts.peersOf(call.item).some(({ calls }) => calls.at(-1)?.start > time);
    const recent = [...latest.values()].slice(-KEYS.recent);
    const failing = recent.filter((call) => !succeeded(call) && (time - call.end < KEYS.forgottenMs || isStuck(call)));
    const isPaused = facts.run.pauses.some(({ tier, from, to }) => tier === name && from <= time && to >= time);
    since =
      failing.length >= 3 && failing.length >= recent.length / 3 && failing.some(isStuck) && !isPaused
        ? (since ?? time)
        : undefined;
    if (time - since < STALLED_FOR_MS + NOTICE_MS || since === undefined) continue;
    if (!facts.isCalm(app, since, time) || facts.wasShut(name, since, time) || facts.hadBreaker(app, 0, time)) return;
    return verdict.expect(
      "Told: failing keys",
      facts.isTold(app, time),
      () =>
        `${failing.length} of ${recent.length} keys of ${name} have failed from ${seconds(since)} to ${seconds(time)}`,
    );
  }
}
