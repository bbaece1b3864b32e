import fc from "fast-check";
import { choose, paceOf } from "../../../functions/runtime/watcher/feeder/choice";

const line = (name, lengthMs, more = {}) => ({
  name,
  usedMs: 0,
  firstMs: lengthMs,
  furtherMs: lengthMs,
  most: 1_000,
  ...more,
});

/** On a tier of four busy slots, with nothing queued. `order` has the name of each pick's line. */
function chosen(lines, { budget = 1_000, shareMs = 0, ...load } = {}) {
  const choice = choose(lines, { slots: 4, idle: 0, canGrow: false, queuedMs: [], ...load }, { budget, shareMs });
  return { ...choice, order: choice.picks.map((pick) => pick.line.name).join("") };
}

describe("choose", () => {
  test.each([
    ["equal lines take turns", [line("a", 500), line("b", 500)], "abababab"],
    ["turns go by time, and not by count", [line("a", 1_000), line("b", 250)], "bbbabbbbab"],
    ["a line that has had more waits for the other", [line("a", 500, { usedMs: 1_750 }), line("b", 500)], "bbbbabab"],
    ["a line that runs out leaves the rest to the other", [line("a", 500, { most: 2 }), line("b", 500)], "ababbbbb"],
    [
      "a line of unknown length sends one, and then waits",
      [line("a", 100, { furtherMs: 5_000 }), line("b", 1_000)],
      "abbbb",
    ],
  ])("%s", (_name, lines, order) => {
    expect(chosen(lines).order).toBe(order);
  });

  test.each([
    ["a second's work for each slot", 100, {}, 40],
    ["less what is queued", 100, { queuedMs: [1_500, 1_500] }, 10],
    ["no more than the budget", 100, { budget: 7 }, 7],
    ["nothing with no budget", 100, { budget: 0, idle: 4 }, 0],
    ["two, however long they are", 60_000, {}, 2],
    ["one for each free slot, and a quarter of its slots more", 60_000, { idle: 4 }, 5],
    ["but at most as many more as are free", 60_000, { slots: 16, idle: 3 }, 6],
    ["and none for a slot that a queued message will fill", 60_000, { idle: 4, queuedMs: [60_000] }, 4],
    ["as many as it has slots while its app can grow", 60_000, { slots: 16, canGrow: true }, 16],
  ])("a tier is sent %s", (_name, lengthMs, load, count) => {
    expect(chosen([line("a", lengthMs)], load).picks).toHaveLength(count);
  });

  test("behind a full broker, the lines send what they are owed and keep the rest", () => {
    const { picks, shareMs } = chosen([line("a", 400)], { queuedMs: [2_000, 2_000], shareMs: 1_000 });
    expect(picks).toHaveLength(2);
    expect(shareMs).toBe(200);
  });

  test.each([
    ["have sent all they have", [line("a", 400, { most: 1 })], [2_000, 2_000]],
    ["have found room", [line("a", 400)], []],
  ])("lines that %s are owed nothing", (_name, lines, queuedMs) => {
    expect(chosen(lines, { queuedMs, shareMs: 1_000 }).shareMs).toBe(0);
  });

  test("no line goes over its most, nor sends while another would then have had less", () => {
    const ms = fc.integer({ min: 1, max: 3_000 });
    const anyLine = fc.record({
      usedMs: fc.nat(5_000),
      firstMs: ms,
      furtherMs: ms,
      most: fc.integer({ min: 1, max: 9 }),
    });
    const property = fc.property(fc.array(anyLine, { minLength: 1 }), fc.nat(30), (lines, budget) => {
      const { picks } = chosen(lines, { budget, slots: 16 });
      const sent = new Map(lines.map((each) => [each, 0]));
      const afterNext = (each) => each.usedMs + each.firstMs + sent.get(each) * each.furtherMs;
      for (const pick of picks) {
        const able = lines.filter((each) => sent.get(each) < each.most);
        expect(able).toContain(pick.line);
        expect(afterNext(pick.line)).toBe(Math.min(...able.map(afterNext)));
        sent.set(pick.line, sent.get(pick.line) + 1);
      }
      expect(picks.length).toBeLessThanOrEqual(budget);
      expect(picks.length).toBeGreaterThanOrEqual(Math.min(1, budget));
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });
});

describe("paceOf", () => {
  test.each([
    ["with no limits, all at once", {}, {}, { most: Infinity, gapMs: 0 }],
    ["one for each of its free slots, at once", { slots: 4 }, { out: 1 }, { most: 3, gapMs: 0 }],
    ["nothing while long jobs fill its slots", { slots: 4 }, { out: 4, lengthMs: 60_000 }, { most: 0 }],
    ["the next for slots that are about to be free, spaced", { slots: 4 }, { out: 4 }, { most: 2, gapMs: 250 }],
    ["no more once those are on their way", { slots: 4 }, { out: 6 }, { most: 0 }],
    ["at its slots' pace behind a backlog", { slots: 4 }, { out: 100, queuedForMs: 60_000 }, { most: 2, gapMs: 250 }],
    ["a step's worth of its rate, a little slower", { intervalMs: 100 }, { sinceLastMs: 0 }, { most: 3, gapMs: 101 }],
    ["only one more after a long rest", { intervalMs: 100 }, {}, { most: 4 }],
    ["nothing while a step's worth is booked", { intervalMs: 100 }, { sinceLastMs: -300 }, { most: 0 }],
    ["nothing before a slow rate is nearly due", { intervalMs: 60_000 }, { sinceLastMs: 60_000 }, { most: 0 }],
    ["one once it is", { intervalMs: 60_000 }, { sinceLastMs: 60_300 }, { most: 1 }],
    ["by the tighter of both limits", { slots: 2, intervalMs: 100 }, {}, { most: 2, gapMs: 101 }],
  ])("a line sends %s", (_name, limits, paced, expected) => {
    const rested = { lengthMs: 1_000, out: 0, queuedForMs: 0, sinceLastMs: 3_600_000 };
    expect(paceOf(limits, { ...rested, ...paced })).toMatchObject(expected);
  });
});
