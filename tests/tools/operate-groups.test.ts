/** How failures are grouped and searched, from the thrown error to the listing. */
import { PoisonStore } from "../../functions/azure/storage/poison-store";
import { describeError } from "../../functions/runtime/errors/describe";
import { withoutData } from "../../functions/runtime/errors/fingerprint";
import { poisonRecordOf } from "../../functions/runtime/item/records";
import { History } from "../../tools/console/history";
import { Operations } from "../../tools/console/operations";
import { routes } from "../../tools/console/routes";
import { Session } from "../../tools/console/session";
import { act } from "../../tools/operate/poison/actions";
import { groupsOf, pageOf } from "../../tools/operate/poison/reading";
import { criteriaOf } from "../../tools/operate/poison/selection";
import { ChangedError } from "../../tools/operate/target";
import { wordingsOf } from "../../tools/operate/words";
import { message } from "../simulator/items";

const word = (n) => n.toString(26).replace(/\d/g, (digit) => "qrstuvwxyz"[digit]);

/** With a stack as an app stores it. With no `line`, it has none. */
function thrown(text, line, name = "Error") {
  const frames = ["request (node_modules/stripe/index.js:9:1)", `async charge (src/pay.ts:${line}:7)`];
  const stack = line && [`${name}: ${text}`, ...frames.map((frame) => `    at ${frame}`)].join("\n");
  return Object.assign(new Error(text), { name, stack });
}

/** A consumer whose poison container has a record for each error, stored a second apart. */
async function stackWith(errors, fieldsOf = () => ({})) {
  const blobs = new Map();
  let stored = 0;
  const clock = { stepMs: 1000, now: 0 };
  const client = (name) => ({
    upload: async (_content, _length, { metadata }) => {
      blobs.set(name, { name, metadata, properties: { lastModified: new Date((clock.now += clock.stepMs)) } });
      stored++;
      return { etag: "1" };
    },
    getProperties: async () => ({ ...blobs.get(name), ...blobs.get(name).properties }),
    setMetadata: async (metadata) => (Object.assign(blobs.get(name), { metadata }), { etag: "2" }),
    delete: async () => ({ deleted: blobs.delete(name) }),
  });
  const listed = (prefix) => ({ value: { segment: { blobItems: prefix ? [] : [...blobs.values()] } } });
  const store = new PoisonStore({
    getBlobClient: client,
    getBlockBlobClient: client,
    listBlobsByHierarchy: (_, { prefix }) => ({ byPage: () => ({ next: async () => listed(prefix) }) }),
  });
  const add = async (error) => {
    const setAside = { app: "orders", reason: "permanent", error: describeError(error), attempts: 1 };
    await store.put(await poisonRecordOf({ ...message(stored), ...fieldsOf(stored) }, setAside, 0));
  };
  for (const error of errors) await add(error);
  const target = {
    outputs: { events: { consumers: { orders: {} } } },
    poison: () => store,
    parking: () => ({ list: () => [] }),
    redriveQueue: () => ({ sendMessage: async () => {} }),
    table: () => ({ get: async () => undefined }),
  };
  return { target, blobs, add, clock };
}

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n)).flat();
const counts = async (target, criteria = {}) => (await groupsOf(target, criteria)).map(({ count }) => count);

const WITH_DATA = (n) => [
  `No such customer: 'cus_${n % 2 ? `N${n}frFeUfNVH` : `NffrFeUfNVHib${word(n)}`}'`,
  `order ${(0xabcdef00 + 977 * n).toString(16)} of ${word(n)}@example.com from 10.0.${n}.1 has no lines`,
  `the total of ${(n * 101.39).toLocaleString("en-US")} is over the limit`,
];

test.each([
  ["three places", (index) => 10 + index],
  ["one place", () => 10],
  ["no stack", () => undefined],
])("300 failures of three errors with data in them, from %s, are three groups", async (_, lineOf) => {
  const { target } = await stackWith(times(100, (n) => WITH_DATA(n).map((text, index) => thrown(text, lineOf(index)))));
  expect(await counts(target)).toEqual([100, 100, 100]);
});

test("free text from one throw is one group, which names the place in the user's code", async () => {
  const errors = times(50, (n) => [thrown(`cannot ship to ${word(n)} Street`, 10), thrown(`${word(n)} has left`, 20)]);
  expect(await groupsOf((await stackWith(errors)).target, {})).toMatchObject([
    { count: 50, error: "Error: cannot ship to ...", place: "src/pay.ts:10", varied: true },
    { count: 50, error: "Error: ...", place: "src/pay.ts:20" },
  ]);
});

test.each([
  ["the place", [thrown("no", 1), thrown("no", 2)]],
  ["the type", [thrown("no", 1), thrown("no", 1, "TypeError")]],
  ["the place of the cause", [1, 2].map((line) => Object.assign(thrown("no"), { cause: thrown("why", line) }))],
  ["the status", [400, 401, 403, 404, 409, 422, 500].map((status) => thrown(`billing: ${status}`, 1))],
  ["a few words", ["declined", "expired", "stolen"].map((why) => thrown(`the card was ${why}`, 1))],
  [
    "the end of a long text",
    ["declined", "expired"].map((why) => thrown(`${"the bank said so ".repeat(20)}${why}`, 1)),
  ],
])("errors that differ in %s are apart, and a drop of one group leaves the others", async (_, errors) => {
  const { target } = await stackWith([...errors, ...errors]);
  const groups = await groupsOf(target, {});
  expect(groups.map(({ count }) => count)).toEqual(errors.map(() => 2));
  await act(target, "drop", criteriaOf(groups[0]));
  expect(await counts(target)).toEqual(errors.slice(1).map(() => 2));
});

const CURRENCIES = ["EUR", "USD", "GBP", "JPY", "CHF", "SEK", "NOK"];

test("two errors that one shared function throws are two groups, each at its caller's line", async () => {
  const viaShared = (text, line) =>
    Object.assign(new Error(text), { stack: `    at refuse (src/errors.ts:3:9)\n    at pay (src/pay.ts:${line}:7)` });
  const errors = times(14, (n) => [
    viaShared(`Payment ${word(n)} of 12.50 ${CURRENCIES[n % 7]} was declined`, 10),
    viaShared(`Payment ${word(n)} of 9.10 ${CURRENCIES[n % 7]} is a duplicate of INV-${n}`, 20),
  ]);
  expect(await groupsOf((await stackWith(errors)).target, {})).toMatchObject([
    { count: 14, place: "src/errors.ts:3, called at src/pay.ts:10" },
    { count: 14, place: "src/errors.ts:3, called at src/pay.ts:20" },
  ]);
});

test.each([
  ["its currency", ["12.50 EUR", "9 USD", "3.20 gbp", "€7", "$ 8"].map((amount) => `${amount} was declined`)],
  ["a currency alone", ["EUR", "USD"].map((currency) => `${currency} is not supported`)],
  [
    "an id with no digit",
    ["pi_3Nx8", "pi_KqZpW", "INV-KQZP", "VStGXRZjdHiB", "ord_qwzrtkpa"].map((id) => `no ${id} here`),
  ],
  ["an amount like a status", [399, 400, 404].map((got) => `expected 250, got ${got}`)],
  ["a total like a status", [399, 400, 500].map((total) => `wrong total: ${total}`)],
  ["a number that is no error's code", [90210, 10115, 1062].map((code) => `no such postal code ${code}`)],
  ["a price like a status", [399, 400, 500].map((price) => `cannot pay (${price} EUR)`)],
])("one error is not split by %s", async (_, texts) => {
  expect(await counts((await stackWith(texts.map((text) => thrown(text, 1)))).target)).toEqual([texts.length]);
});

test.each([
  ["ORA-00001 raised", "ORA-01017 raised"],
  ["Ledger error 1062", "Ledger error 1213"],
  ["query failed, SQLSTATE 23505", "query failed, SQLSTATE 40P01"],
])("%s and %s are told apart by their codes", async (...texts) => {
  expect(await counts((await stackWith(texts.map((text) => thrown(text, 1)))).target)).toEqual([1, 1]);
});

test.each(["card_declined", "customerAccountId", "getHTTPResponse", "ECONNRESET", "X-Request-Id"])(
  "%s is a word, and no data",
  (text) => expect(withoutData(`it said ${text}`)).toBe(`it said ${text}`),
);

test("a group has a line for each wording that a drop would take, and they add up", async () => {
  const errors = [
    ...times(5, (n) => thrown(`order ${n} is late`, 1)),
    ...times(22, (n) => thrown(`order ${word(n)} left`, 1)),
  ];
  const [group] = await groupsOf((await stackWith(errors)).target, {});
  const lines = wordingsOf(group);
  expect(lines[0]).toBe("5 × Error: order # is late");
  expect(lines.at(-1)).toBe("3 with other wordings");
});

test("by key, the largest of 231 is listed first although it failed last, and the smallest are the others", async () => {
  const keyOf = (n) => ({ key: n < 230 ? `customer-${n}` : "largest" });
  const { target } = await stackWith(
    times(270, () => thrown("no", 1)),
    keyOf,
  );
  const groups = await groupsOf(target, { by: "key" });
  expect(groups.slice(0, 2)).toMatchObject([
    { key: "largest", count: 40 },
    { error: "(other keys)", count: 31 },
  ]);
  expect((await pageOf(target, criteriaOf(groups[1]))).entries).toHaveLength(31);
});

test("records of 0.4.0 are grouped by the labels that it stored, together with later ones from the same line", async () => {
  const { target, blobs } = await stackWith(times(3, (n) => thrown(`no customer ${n}`, 10)));
  const labels = { fingerprint: "545fea6caf.677836155c.afdbacda0d", place: "src/pay.ts:10" };
  for (const { metadata } of [...blobs.values()].slice(1)) metadata.labels = encodeURIComponent(JSON.stringify(labels));
  expect(await groupsOf(target, {})).toMatchObject([{ count: 3, place: "src/pay.ts:10" }]);
});

test("records of 0.2.0 and 0.3.0, whose listing has only the start of the error, are grouped by that", async () => {
  const texts = times(20, WITH_DATA);
  const { target, blobs } = await stackWith(texts.map((text) => thrown(text, 1)));
  for (const [index, blob] of [...blobs.values()].entries())
    blob.metadata = { version: "1", error: encodeURIComponent(`Error: ${texts[index]}`) };
  expect(await counts(target)).toEqual([20, 20, 20]);
});

test("failures are searched, and filtered and grouped by job and by key", async () => {
  const fieldsOf = (n) => ({ headers: { subject: n < 4 ? "reindex" : undefined }, key: n % 3 ? "Ærø/1" : "acme" });
  const { target } = await stackWith(
    times(6, (n) => thrown(`no customer ${n}`, 1)),
    fieldsOf,
  );
  const ids = async (criteria) => (await pageOf(target, criteria)).entries.map(({ id }) => id);
  expect(await ids({ search: "Customer 4" })).toEqual(["m4"]);
  expect(await ids({ search: " m5 " })).toEqual(["m5"]);
  expect(await ids({ search: '"m5",' })).toEqual(["m5"]);
  expect(await ids({ search: "ACME" })).toEqual(["m0", "m3"]);
  expect(await ids({ subject: "reindex", key: "Ærø/1" })).toEqual(["m1", "m2"]);
  expect(await groupsOf(target, { by: "subject" })).toMatchObject([
    { count: 4, subject: "reindex" },
    { count: 2, subject: undefined },
  ]);

  const filter = { by: "key", subject: "reindex" };
  const groups = await groupsOf(target, filter);
  await act(target, "drop", criteriaOf(groups.find(({ key }) => key === "Ærø/1")));
  expect(await ids({})).toEqual(["m0", "m3", "m4", "m5"]);
});

test("a redriven event is listed as such, and a redrive of nothing is no success", async () => {
  const { target } = await stackWith([thrown("no", 1)]);
  expect(await act(target, "redrive", {})).not.toHaveProperty("unmet");
  expect(await groupsOf(target, {})).toMatchObject([{ count: 1, queued: 1 }]);
  expect(await act(target, "redrive", {})).toMatchObject({ done: 0, unmet: true });
});

function openConsole(target) {
  const session = new Session(target, 0, new History(1_000));
  const operations = new Operations();
  const api = routes({ connection: { session: async () => session, operations }, writable: true });
  api.onError((error) => new Response(null, { status: error instanceof ChangedError ? 409 : 500 }));
  const shown = async () => (await (await api.request("/failures")).json())[0].groups.value[0];
  const actOn = (group, verb = "drop") =>
    api.request("/failures/group", { method: "POST", body: JSON.stringify({ verb, group }) });
  return { session, operations, shown, actOn };
}

test("the console drops a group as it was shown: without later failures, and not if some have gone", async () => {
  const { target, blobs, add } = await stackWith(times(3, () => thrown("no", 1)));
  const { session, operations, shown, actOn } = openConsole(target);

  const stale = await shown();
  blobs.delete([...blobs.keys()][0]);
  session.expire();
  expect((await actOn(stale)).status).toBe(409);

  const group = await shown();
  await add(thrown("no", 1));
  expect((await actOn(group)).status).toBe(200);
  await operations.ended();
  expect(blobs.size).toBe(1);
});

// A blob's time is in whole seconds, and one that is slow to be written can appear after a later one.
test.each([
  ["drop", 0, "3 dropped."],
  ["drop", -1000, "3 dropped."],
  ["redrive", 0, "3 redriven."],
])("the console's %s leaves failures that arrive %d ms after the newest that it showed", async (verb, stepMs, said) => {
  const { target, add, clock } = await stackWith(times(3, () => thrown("no", 1)));
  const { session, operations, shown, actOn } = openConsole(target);
  const group = await shown();
  clock.stepMs = stepMs;
  await add(thrown("no", 1));
  await add(thrown("no", 1));
  clock.stepMs = 5000;
  await add(thrown("no", 1));
  session.expire();
  await actOn(group, verb);
  await operations.ended();
  expect(operations.list()[0]?.outcome.summary).toContain(said);
});

test("a drop takes all of a group that was merged from many while it was counted", async () => {
  const { target, blobs } = await stackWith(times(50, (n) => thrown(`${word(n)} has left`, 20)));
  const { operations, shown, actOn } = openConsole(target);
  await actOn(await shown());
  await operations.ended();
  expect(blobs.size).toBe(0);
});
