import fc from "fast-check";
import { shareOut } from "../../../functions/runtime/admission/limiter/shares";
import { advance, beginRamp } from "../../../functions/runtime/admission/ramp";
import { NEVER } from "../../../tools/testing/process";
import { refused, status } from "../items";
import { OneApp } from "../one-app";
import { HOUR, MINUTE, SECOND } from "../time";

/** An app whose breaker has just opened. From now on `errorOf` says what a call draws, given how many are open. */
async function afterOutage(shape, keys, errorOf, { backlog = 1000, workMs = 2 * SECOND } = {}) {
  const seen = { open: 0, max: 0, handled: new Set() };
  let down = true;
  const app = new OneApp(shape, { instances: 8, ...keys }, async (item, _context, process) => {
    const n = app.numberOf(item);
    const error = down ? refused() : errorOf(seen.open + 1, app.now, n);
    if (error) throw await app.sleep(2).then(() => error);
    seen.max = Math.max(seen.max, ++seen.open);
    await app.sleep(Number(workMs));
    seen.open--;
    if (!process.isAlive) return NEVER;
    seen.handled.add(n);
  });
  app.send(120);
  await app.until(() => app.isStopped, HOUR);
  down = false;
  app.send(backlog);
  const untilClosed = () => app.until(() => app.breakerRow.state === "closed", HOUR);
  return Object.assign(app, { seen, untilClosed });
}

describe.each([
  ["tier", {}],
  ["pool", {}],
  ["stream", { partitions: 32, order: "key" }],
])("on a %s", (shape, keys) => {
  test("four calls at once make the trial, and full speed comes within a minute", async () => {
    const app = await afterOutage(shape, keys, () => {}, { backlog: 2000 });
    await app.untilClosed();
    expect(app.seen.max).toBeLessThanOrEqual(4);
    await app.advance(3 * SECOND);
    expect(app.seen.max).toBeLessThanOrEqual(14);
    expect(await app.until(() => app.seen.max >= 90, HOUR)).toBeLessThan(MINUTE);
  });

  test.each([
    ["refuses calls", 503, 0],
    ["fails in a way that nobody knows", 500, 0],
    ["is down for 3 s", 503, 3 * SECOND],
  ])("a downstream that %s above 20 at once does not open the breaker again", async (_name, code, downMs) => {
    let downUntil = 0;
    const fragile = (open, now) => {
      if (open > 20 && now >= downUntil) downUntil = now + downMs;
      return (open > 20 || now < downUntil) && status(code);
    };
    const app = await afterOutage(shape, keys, fragile);
    await app.untilClosed();
    await app.advance(90 * SECOND);
    expect(app.stops).toBe(1);
    expect(app.breakerRow.trips).toBe(1);
    expect(app.poisonedNumbers).toEqual([]);
    // Of the 900 that it could bear.
    expect(app.seen.handled.size).toBeGreaterThan(250);
  });

  test("a real relapse opens it again", async () => {
    let down = false;
    const app = await afterOutage(shape, keys, () => down && refused());
    await app.untilClosed();
    await app.advance(10 * SECOND);
    down = true;
    // Each event counts once, and these partitions have fewer than `failures` keys. So a consumer's opens as a stall,
    // at the first failure after `stalledFor` that was not spent waiting for a slot.
    expect(await app.until(() => app.stops > 1, HOUR)).toBeLessThan(shape === "stream" ? 3 * MINUTE : MINUTE);
  });
});

test("failures that no load causes hold the limit down for five minutes at most", async () => {
  const app = await afterOutage("tier", {}, (_open, _now, n) => n % 2 === 0 && status(503), { backlog: 2000 });
  await app.untilClosed();
  expect(Math.round((await app.until(() => app.seen.max > 50, HOUR)) / MINUTE)).toBe(5);
});

test("the limit grows while long jobs run", async () => {
  let workMs = 20;
  const app = await afterOutage("tier", { timeout: "1h" }, () => {}, {
    backlog: 200,
    workMs: { valueOf: () => workMs },
  });
  await app.untilClosed();
  workMs = 30 * MINUTE;
  await app.advance(2 * MINUTE);
  expect(app.seen.open).toBeGreaterThanOrEqual(14);
});

test("a trial of long jobs does not keep to four until the first of them ends", async () => {
  const app = await afterOutage("tier", { timeout: "1h" }, () => {}, { backlog: 200, workMs: 30 * MINUTE });
  await app.until(() => app.seen.open > 0, HOUR);
  await app.advance(4 * MINUTE);
  expect(app.breakerRow.state).toBe("half-open");
  expect(app.seen.open).toBeGreaterThan(40);
});

test("a trial in which calls keep failing stays at four", async () => {
  let open = 0;
  let max = 0;
  let isHanging = false;
  const app = new OneApp("tier", {}, async () => {
    max = Math.max(max, ++open);
    await app.sleep(isHanging ? 20 * SECOND : 2);
    open--;
    throw refused();
  });
  app.send(120);
  await app.until(() => app.isStopped, HOUR);
  await app.advance(SECOND);
  max = 0;
  isHanging = true;
  app.send(200);
  await app.advance(5 * MINUTE);
  expect(max).toBe(4);
});

test("once it is over, the table is left alone", async () => {
  const app = await afterOutage("tier", {}, () => {}, { backlog: 100, workMs: 20 });
  await app.untilClosed();
  await app.advance(6 * MINUTE);
  const { writes } = app.azure.usageOf(app.table);
  app.send(500);
  await app.advance(SECOND);
  expect(app.seen.handled.size).toBe(720);
  expect(app.azure.usageOf(app.table).writes).toEqual(writes);
});

test("however instances report, they are never given more than the limit between them", () => {
  const timing = { flush: 1_000, roundTrip: 8_000, maxBackoff: 30_000, stalledForMs: 2 * MINUTE };
  const report = fc.record({ instance: fc.nat(11), demand: fc.nat(16), afterMs: fc.nat(900), lost: fc.nat(9) });
  fc.assert(
    fc.property(fc.array(report, { minLength: 100, maxLength: 200 }), (reports) => {
      let now = 1;
      let ramp = beginRamp("opening", now);
      for (const { instance, demand, afterMs, lost } of reports) {
        now += afterMs;
        const running = ramp.shares[instance]?.slots ?? 0;
        ramp = advance(ramp, { closedAt: 1, workedAt: now, overloadedAt: lost ? 0 : now }, now, timing);
        const need = { instance, demand, running, leaseMs: timing.roundTrip };
        const { shares, slots } = shareOut(ramp.shares, ramp.limit, need, now);
        ramp = { ...ramp, shares };
        const total = Object.values(shares).reduce((sum, share) => sum + share.slots, 0);
        if (slots > running) expect(total).toBeLessThanOrEqual(ramp.limit);
      }
    }),
    { seed: 3, numRuns: 100 },
  );
});
