/** A key on its way through the runtime. What keys do for a tier is in tests/simulator/scenarios/keys-defaults.slow.test.ts. */
import { RESERVED } from "../../../functions/contract/routing";
import { deliveryOf, parkedRecordOf } from "../../../functions/runtime/item/records";
import { messageDelivery, reservedProperties } from "../../../functions/runtime/queue/message";
import { promote } from "../../../functions/runtime/watcher/aging";
import { reader, waitingInTier } from "../../../functions/runtime/watcher/backlog";
import { ByHand } from "../../simulator/by-hand";
import { fedTier, startFeeders } from "../../simulator/fed-tier";
import { lineRecord } from "../../simulator/items";
import { holdKey, pauseKey, putRecord } from "../../simulator/parking";
import { HOUR, START } from "../../simulator/time";

function received(properties) {
  const message = { messageId: "m1", sequenceNumber: "1", arrivedAt: new Date(START), headers: {} };
  return messageDelivery({ ...message, bytes: Buffer.from("{}"), properties }, { tier: "high" });
}

async function run(properties, settings = {}) {
  const app = new ByHand("tier", settings);
  const handler = jest.fn();
  app.start(handler).deliver(received(properties));
  await app.advance(1_000);
  return { app, seen: handler.mock.calls.map(([{ key }]) => key) };
}

test.each([
  [{ switchyardkey: "acme" }, "acme"],
  [{ SwitchyardKey: "😀".repeat(128) }, "😀".repeat(128)],
  [{ SwitchyardKey: "acme", Tenant: "other" }, "acme"],
  [{ tenant: "acme" }, "acme"],
  [{ Tenant: 42 }, "42"],
  [{ SwitchyardKey: "", Tenant: null }, undefined],
])("the properties %j give the key %j", async (properties, key) => {
  expect((await run(properties, { perKey: { by: "Tenant" } })).seen).toEqual([key]);
});

test.each([
  [{ SwitchyardKey: 42 }, "its key, in the property SwitchyardKey, must be text, and is the number 42"],
  [{ SwitchyardKey: "x".repeat(129) }, "may have 128 characters, and has 129"],
  [{ Tenant: true }, "its key, in the property Tenant, must be text, and is the boolean true"],
])("the properties %j are poisoned unrun, and their redrive runs", async (properties, message) => {
  const settings = { perKey: { by: "Tenant" } };
  const { app, seen } = await run(properties, settings);
  expect(seen).toEqual([]);
  const [record] = app.poisoned;
  expect(record.error).toMatchObject({ name: "BadKey", message: expect.stringContaining(message) });
  const redriven = { ...record.properties, ...reservedProperties(deliveryOf(record), "high") };
  expect((await run(redriven, settings)).seen).toEqual([undefined]);
});

test("a key outlasts a store and a promotion, and a turn stays in its tier", async () => {
  const stored = await parkedRecordOf(received({ [RESERVED.key]: "acme" }), { wait: { kind: "ready" } }, START);
  const turn = { kind: "turn", parkedAt: START, receipt: 1_000 * START + 7, expectedMs: 250 };
  const sentTo = (tier) => received(reservedProperties({ ...deliveryOf(stored), turn }, tier));
  expect(sentTo("high")).toMatchObject({ key: "acme", turn });
  expect(sentTo("urgent")).toMatchObject({ key: "acme", turn: undefined });
});

test("a tier whose messages have no keys makes no call for them", async () => {
  const { app } = await run({}, { perKey: { concurrency: 1 } });
  expect(app.azure.usageOf(app.storesOf("high").table)).toMatchObject({ reads: 0, writes: 0 });
});

describe("with a key that waits for its turn, one that is held and one that is paused", () => {
  let app, store;
  beforeEach(async () => {
    app = new ByHand("tier", { tiers: { low: {} } });
    store = app.storesOf("low").parking;
    for (const [n, key] of ["waits", "waits", "held", "paused"].entries())
      await putRecord(app, lineRecord(n, key), "low");
    await holdKey(app, "held", START + HOUR, "low");
    await pauseKey(app, "paused", "low");
    await app.advance(60_000);
  });

  test("only the first is backlog", async () => {
    const ports = {
      counts: Promise.resolve({ active: 0, deadLetters: 0 }),
      source: { peek: async () => [] },
      read: reader(app.cloud.clock, () => {}),
    };
    const waiting = await waitingInTier({ tier: "low" }, { ...ports, parking: store }, app.now);
    expect(waiting).toMatchObject({ waiting: 2, parked: 2, oldestMs: 60_000, heldKeys: 1 });
  });

  test.each([
    ["only the first is promoted", () => {}, ["waits high", "waits high"]],
    ["nor is that, if it is paused in the tier above", () => pauseKey(app, "waits", "high"), []],
  ])("%s", async (_name, prepare, moved) => {
    await prepare();
    const [upper, lower] = ["high", "low"].map((tier) => ({
      ...{ tier, promotedAtOnce: 10, promoteAfterMs: 60_000, table: app.table },
      ...{ parking: app.storesOf(tier).parking, source: app.subscriptionOf(tier).seenBy(app.process) },
    }));
    const resend = jest.fn();
    await Promise.all([promote(lower, upper, { ...app.cloud, emit() {}, resend }), app.advance(1_000)]);
    expect(resend.mock.calls.map(([{ key }, tier]) => `${key} ${tier}`)).toEqual(moved);
    expect(await store.count()).toEqual({ parked: 4 - moved.length, retrying: 0 });
  });

  test("only the first is sent back, and the others keep no watcher awake", async () => {
    const tier = fedTier(app.cloud, "low");
    const [{ runsMs }] = startFeeders(app.cloud, [tier]);
    await app.advance(60_000);
    expect(tier.sent.map(({ key }) => key)).toEqual(["waits", "waits"]);
    expect(runsMs[0]).toBeLessThan(5_000);
    expect(new Set(runsMs.slice(1))).toEqual(new Set([0]));
  });
});

test("more lines than one search finds all get their turns, although each must wait for its rate", async () => {
  const { cloud } = new ByHand("tier");
  const tier = fedTier(cloud, "high", { perKey: { rate: { count: 1, perMs: HOUR } } });
  for (let n = 0; n < 1_200; n++) await tier.store.put(lineRecord(n, `key-${n % 600}`));
  startFeeders(cloud, [tier]);
  await cloud.clock.advance(60_000);
  expect(tier.sent).toHaveLength(600);
  expect(new Set(tier.sent.map(({ key }) => key)).size).toBe(600);
});
