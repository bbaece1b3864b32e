/** The operations do only what was meant and say only what is so, on stacks in memory. */
import { randomUUID } from "node:crypto";
import { signalLine } from "../../functions/contract/signals";
import { readBreaker } from "../../functions/runtime/breaker/state";
import { poisonRecordOf } from "../../functions/runtime/item/records";
import { recordKeyOf } from "../../functions/runtime/remember/outcome";
import { QUERIES } from "../../infra/monitoring/queries";
import { property } from "../../tools/cli/arguments";
import { detailOf } from "../../tools/console/present";
import { Sends } from "../../tools/console/sends";
import { Telemetry } from "../../tools/local/insights/telemetry";
import { close, open } from "../../tools/operate/breaker-commands";
import { destinationOf } from "../../tools/operate/destination";
import { find } from "../../tools/operate/find/find";
import { needsIn } from "../../tools/operate/needs";
import { peek } from "../../tools/operate/peek";
import { withLineEndsOf } from "../../tools/operate/poison/edit";
import { keyText, perSecondText } from "../../tools/operate/words";
import { ItemStores, MemoryTable } from "../../tools/testing/storage";
import { lineRecord, message } from "../simulator/items";

jest.mock("../../tools/operate/destination");

const ERROR = { name: "Error", message: "no" };

test("a close ends only the stop that its user saw, and the answer has no resource's name", async () => {
  const table = new MemoryTable();
  const target = {
    outputs: { events: { consumers: { orders: { key: "events-consumer-orders" } } } },
    stream: { retentionMs: 1_000 },
    table: () => table,
    publish: async () => {},
  };
  const [first] = (await open(target, "orders", "a test")).remedies;
  const [second] = (await open(target, "orders", "maintenance")).remedies;
  await expect(close(target, "orders", first.seen)).rejects.toThrow(/has changed since you saw it.*maintenance/);
  expect((await readBreaker(table)).kind).toBe("stopped");
  expect((await close(target, "orders", second.seen)).summary).toMatch(/^The breaker of orders is closed/);
  expect(await close(target, "orders", second.seen)).toMatchObject({ changed: false, unmet: true });
});

test("a pool's breaker is one need", () => {
  const breaker = { state: "open", reason: "it failed", openedBy: "failures", errors: [] };
  const tier = (name) => ({ name, label: name, app: "pool", breaker, atLeast: [], warnings: [], oldestMs: null });
  expect(needsIn({ tiers: ["a", "b", "c"].map(tier), consumers: [], unrouted: null, unknown: [] })).toMatchObject([
    { app: "a", text: "a, b, c: their pool's breaker is open (it failed)." },
  ]);
});

test.each([
  ["version=1.10", { version: "1.10" }],
  ["size=1.5", { size: 1.5 }],
  ["zip=01234", { zip: "01234" }],
  ["n=-0", { n: "-0" }],
  ["n=0.12345678901234567890", { n: "0.12345678901234567890" }],
  ["region = eu \r", { region: "eu" }],
  ['pad=" a "', { pad: " a " }],
])("the property %j is %j", (text, expected) => {
  expect(property(text)).toEqual(expected);
});

test.each([
  ["a\r\nb\r\n", "a\nc\n", "a\r\nc\r\n"],
  ["a\r\nb", "a\nb\nc", "a\r\nb\r\nc"],
  ["a\r\nb\nc", "x\nb\nc", "x\r\nb\nc"],
  ["a", "a\r\nb", "a\nb"],
])("an edit of %j to %j keeps its line ends", (original, typed, expected) => {
  expect(withLineEndsOf(original, typed)).toBe(expected);
});

describe("the console's Send", () => {
  const request = { requestId: "1", to: "high", body: "{}", count: 1, raw: false, properties: [] };
  const sendWith = (send) => {
    const close = async () => {};
    destinationOf.mockReturnValue({ kind: "tier", receivers: [], maxBytes: async () => 9_999, send, close });
    const sends = new Sends();
    return (more) => sends.send({}, { ...request, ...more });
  };

  test("sends a repeated request once, with its id trimmed", async () => {
    const accept = jest.fn(async (items) => items.map(({ id }) => id));
    const send = sendWith(accept);
    const answers = [...(await Promise.all([send({ id: " job-7 " }), send()])), await send()];
    expect(answers.map(({ id }) => id)).toEqual(["job-7", "job-7", "job-7"]);
    expect(accept).toHaveBeenCalledTimes(1);
    await send({ requestId: "2" });
    expect(accept).toHaveBeenCalledTimes(2);
  });

  test("refuses a repeated name, and does not call a lost answer unsent", async () => {
    const send = sendWith(() => Promise.reject(Object.assign(new Error("reset"), { code: "ECONNRESET" })));
    await expect(send({ properties: ["tag=a", "Tag=b"] })).rejects.toThrow("Tag is given twice");
    expect(await send()).toMatchObject({ unmet: true, summary: expect.stringContaining("perhaps") });
  });
});

test("an error with a cause has both stacks", () => {
  const cause = { name: "TypeError", message: "why", stack: "TypeError: why\n    at b (b.ts:2:1)" };
  const error = { name: "Error", message: "no: why", stack: "Error: no\n    at a (a.ts:1:1)", causes: [cause] };
  expect(detailOf({ error, body: "", headers: {} }).stack).toBe(
    "Error: no: why\n    at a (a.ts:1:1)\nCaused by TypeError: why\n    at b (b.ts:2:1)",
  );
});

test("a slow rate is not 0, and under dev an item counts at once and only once", () => {
  expect(perSecondText(1 / 300)).toBe("0.003");
  const telemetry = new Telemetry();
  const rows = () => telemetry.answer(QUERIES.handled).body.tables[0].rows;
  telemetry.record(signalLine("tier", { signal: "handled", id: "a", place: "high" }));
  telemetry.record(signalLine("consumer", { signal: "handled", id: "b", place: "0" }));
  telemetry.record(signalLine("tier", { signal: "timings", tier: "high", handled: 1 }));
  expect(rows()).toEqual([
    ["high", 1],
    ["consumer", 1],
  ]);
});

/** The tier `high` with `remember`, and with `events` the consumer `orders`. Blobs are listed as the store lists them. */
function stackWith({ outcome, poisoned = [], events, delayed = [] }) {
  const { parking } = new ItemStores({ clock: Date, newId: randomUUID });
  const storeOf = (records) => ({
    async *list(prefix = "") {
      for (const [name, { id }] of records) if (name.startsWith(prefix)) yield { name, id, stage: { kind: "waiting" } };
    },
    get: async (name) => ({ record: new Map(records).get(name) }),
  });
  return {
    outputs: {
      messages: { order: ["high"], tiers: { high: {} }, outcomes: "table" },
      events: events && { consumers: { orders: {} } },
    },
    marks: { outcomeOf: async () => outcome, stopOf: async () => undefined },
    poison: ({ kind }) => storeOf(kind === "tier" ? poisoned : events),
    parking: () => parking,
    subscription: () => ({ browse: async () => [] }),
    delayed: { list: (from = 0n) => delayed.filter(({ sequenceNumber }) => sequenceNumber >= from) },
    hub: { partitions: async () => [] },
    table: () => new MemoryTable(),
  };
}

async function poisonedAs(delivery) {
  const record = await poisonRecordOf(delivery, { app: "high", reason: "permanent", error: ERROR, attempts: 1 }, 0);
  return [`${recordKeyOf(delivery)}.json`, record];
}

describe("find", () => {
  const done = { state: "done", tier: "high", at: new Date(), result: { kind: "none" }, recordKeys: [] };
  const readIn = ({ looked }) => looked.reduce((sum, { read }) => sum + read, 0);
  const many = () => Promise.all(Array.from({ length: 3_000 }, (_, n) => poisonedAs(message(10_000 + n))));

  test("goes from the id's row to its record, and done does not hide it", async () => {
    const outcome = { ...done, at: new Date(0), recordKeys: [recordKeyOf(message(12_999))] };
    const found = await find(stackWith({ outcome, poisoned: await many() }), "m12999");
    expect(found.sightings.map(({ state }) => state)).toEqual(["poisoned", "done"]);
    expect(found.complete).toBe(true);
    expect(readIn(found)).toBe(2);
  });

  test("calls an id done that succeeded after it was poisoned, and still names the record", async () => {
    const outcome = { ...done, recordKeys: [recordKeyOf(message(1))] };
    const found = await find(stackWith({ outcome, poisoned: [await poisonedAs(message(1))] }), "m1");
    expect(found.state).toBe("done");
    expect(found.summary).toContain("An earlier send is still poisoned");
  });

  test.each([
    ["will run", 1_000, /^It is delayed[^\n]*\)\.\nAn earlier send is done/],
    ["is a repeat", 7_200_000, /still be remembered as done/],
  ])(
    "sees a done id that was sent again with a delay and %s, without the earlier progress",
    async (_, keptMs, text) => {
      const outcome = { ...done, progress: "100", expiresAt: new Date(Date.now() + keptMs) };
      const delayed = [
        { tier: "high", sequenceNumber: 1n, delivery: message(1), dueAt: new Date(Date.now() + 3_600_000) },
      ];
      const found = await find(stackWith({ outcome, delayed }), "m1");
      expect(found).toMatchObject({ state: "delayed", summary: expect.stringMatching(text) });
      expect(found.progress).toBeUndefined();
    },
  );

  test.each([
    ['"m1"', "m1"],
    [" “m1”, ", "m1"],
    ["(m2)", "(m2)"],
    [" (m2)", "(m2)"],
  ])("takes the pasted %j for %j", async (pasted, id) => {
    const poisoned = await Promise.all([message(1), message(2), { ...message(3), id: "(m2)" }].map(poisonedAs));
    expect(await find(stackWith({ poisoned }), pasted)).toMatchObject({ id, state: "poisoned" });
  });

  test("with no row it lists only the start of a store and says so, until it is asked to look further", async () => {
    const target = stackWith({ poisoned: await many() });
    expect(await find(target, "m12999")).toMatchObject({ state: "unknown", complete: false });
    expect(await find(target, "m12999", { limit: 2_000 })).toMatchObject({ state: "poisoned" });
  });

  test("finds a message in its key's line by its row", async () => {
    const record = lineRecord(1, "acme");
    const recordKeys = [recordKeyOf({ ...message(1), key: "acme" })];
    const target = stackWith({ outcome: { ...done, state: "retrying", recordKeys } });
    await target.parking().put(record);
    expect((await find(target, "m1")).summary).toContain("with the other messages of");
  });

  test.each(["2027-01-0042", "1798725600000-1-42"])("shows the poisoned event %s before a done message", async (id) => {
    const target = stackWith({ outcome: done, events: [await poisonedAs({ ...message(1), id })] });
    expect(await find(target, id)).toMatchObject({ state: "poisoned", app: "orders" });
  });

  test("tells a delayed message's send from its due time", async () => {
    const [sentAt, enqueuedAt] = ["2027-01-01T09:00:00.000Z", "2027-01-01T10:00:00.000Z"].map((time) => new Date(time));
    const poisoned = [await poisonedAs({ ...message(1), enqueuedAt, sentAt: sentAt.toISOString() })];
    const { history } = await find(stackWith({ poisoned }), "m1");
    expect(history.filter(({ text }) => text === "It was sent.")).toEqual([{ at: sentAt, text: "It was sent." }]);
  });
});

test("peek does not call a tier empty while there is more to read, and takes a job and a key", async () => {
  const delayed = Array.from({ length: 603 }, (_, n) => ({
    tier: n < 600 ? "low" : "high",
    sequenceNumber: BigInt(n),
    delivery: { ...message(n), key: n === 602 ? "other" : "acme", headers: { subject: n > 600 ? "reindex" : "mail" } },
  }));
  const target = stackWith({ delayed });
  const first = await peek(target, "high");
  expect(first.summary).toContain("no delayed message among those that were read");
  const next = await peek(target, "high", { cursor: first.cursor, subject: "reindex", key: "acme" });
  expect(next.messages.map(({ id }) => id)).toEqual(["m601"]);
});

test("keys that differ by a space of any kind look different", () => {
  const keys = ["acme", "acme ", "ac me", "ac\u00a0me", "acme\u200b"];
  expect(keys.map(keyText)).toEqual(["acme", '"acme "', '"ac me"', '"ac\\u00a0me"', '"acme\\u200b"']);
});
