/** The commands on the parking and poison stores, beside other takers and with an operator's roles. */
import { setTimeout } from "node:timers/promises";
import { PoisonStore, runQueued } from "../../functions/azure/storage/poison-store";
import { OPERATOR_CLAIM_MS } from "../../functions/runtime/operator/claimed";
import { recordName } from "../../functions/runtime/shapes/poison";
import { clock } from "../../functions/azure/clock";
import { warner } from "../../functions/runtime/breaker/warnings";
import { historyProperties } from "../../functions/runtime/item/history";
import { dueAt, isParked } from "../../functions/runtime/item/records";
import { nameOf } from "../../functions/runtime/store/parking-rows";
import { ParkingStore } from "../../functions/runtime/store/parking";
import { History } from "../../tools/console/history";
import { routes } from "../../tools/console/routes";
import { Operations } from "../../tools/console/operations";
import { Session } from "../../tools/console/session";
import { DEVELOPER } from "../../tools/local/access";
import { raiseBeacon } from "../../tools/local/beacon";
import { operatorView } from "../../tools/local/operator-view";
import { LocalStack } from "../../tools/local/stack";
import { singleBody } from "../../tools/operate/bodies";
import { find } from "../../tools/operate/find/find";
import * as keys from "../../tools/operate/keys";
import { locate } from "../../tools/operate/locate";
import { peek } from "../../tools/operate/peek";
import { act } from "../../tools/operate/poison/actions";
import { redriveEdited } from "../../tools/operate/poison/edit";
import { groupsOf, pageOf, totalOf } from "../../tools/operate/poison/reading";
import { sendItems } from "../../tools/operate/send";
import { statusOf } from "../../tools/operate/status";
import { workloadsOf } from "../../tools/operate/workloads";
import { planStack } from "../../tools/plan/plan";
import { readStackFile } from "../../tools/plan/stack-file";
import { cli, eventually, stackFile, startCli } from "../helpers/project";

const HANDLER = `export default (item, { log }) => {
  const { leak } = item.json();
  const error = new Error("as " + process.env.DB_PASSWORD + " at https://db/?token=abc123def456 with " + item.text());
  if (leak === "poison") throw Object.assign(error, { name: "PermanentError" });
  if (leak === "retry") throw Object.assign(error, { status: 429, retryAfterInMs: 3600000 });
  log("ran", item.id, item.text());
};`;
const SECRETS = /swordfish|abc123def456|4111/;
const HOUR_MS = 3_600_000;

let stack, path, target, high, night, orders, audit;
let log = "";
let serial = 0;
const run = (...args) => cli(...args, "--local", "--config", path);
const iso = (fromNow = 0) => new Date(Date.now() + fromNow).toISOString();
const ran = (label) => [...log.matchAll(new RegExp(`ran (${label}-\\d+)`, "g"))].map(([, id]) => id);
const waitingInNight = () => stack.services.serviceBus.entity.subscription("nightPriority").size;
const queuedFor = async ({ redrive }) => {
  const { storage } = stack.services;
  return (await storage.queue(storage.find(redrive)).peekMessages({ numberOfMessages: 32 })).peekedMessageItems;
};
const count = async (criteria) => ({ ...criteria, counted: await groupsOf(target, criteria) });
const left = async (criteria) => totalOf(await groupsOf(target, criteria));

/** Its id begins with `label`, which is its error too. */
function poisoned(workload, label) {
  const n = ++serial;
  return {
    version: 2,
    app: workload.key,
    id: `${label}-${n}`,
    position:
      workload.kind === "tier"
        ? { kind: "message", tier: workload.name, sequenceNumber: String(n) }
        : { kind: "event", partitionId: "0", partitionKey: null, sequenceNumber: n, offset: String(n) },
    enqueuedAt: iso(-HOUR_MS),
    body: btoa("{}"),
    properties: {},
    headers: {},
    reason: "permanent",
    error: { name: "Error", message: label },
    attempts: 1,
    setAsideAt: iso(),
  };
}

function parked({ version, reason, attempts, ...item }, wait) {
  return { ...item, wait, history: {} };
}

function failed(record, error, dueInMs = HOUR_MS) {
  const now = Date.now();
  const retry = { failingSince: now - 1_000, failedAt: now, attempts: 1 };
  return {
    ...parked(record, dueAt(now + dueInMs)),
    error: { name: "Error", message: error },
    summary: `Error: ${error}`,
    setAsideAt: iso(),
    history: historyProperties({ redriven: record.position.kind === "event", retry }),
  };
}

async function fill(workload, label, { poison = 0, retrying = 0, dueInMs }) {
  const records = Array.from({ length: poison + retrying }, (_, index) =>
    index < poison ? poisoned(workload, label) : failed(poisoned(workload, label), label, dueInMs),
  );
  await Promise.all(
    records.map((record) => (isParked(record) ? target.parking(workload) : target.poison(workload)).put(record)),
  );
  return records;
}

/** The console's API, as a tab calls it. */
function openConsole() {
  const session = new Session(target, 0, new History(1_000));
  const operations = new Operations();
  const api = routes({ connection: { session: async () => session, operations }, writable: true });
  const call = async (name, body) =>
    (await api.request(`/${name}`, body && { method: "POST", body: JSON.stringify(body) })).json();
  const groups = (app) =>
    eventually(async () => {
      const [{ groups: reading }] = await call(`failures?app=${app}`);
      return reading.state === "ready" && reading.value;
    });
  return { call, groups, operations };
}

beforeAll(async () => {
  const app = { handler: "handler.ts", breaker: { stalledFor: "4s", resumeAfter: "manual" } };
  const consumers = [
    { name: "orders", ...app },
    { name: "audit", ...app, paused: true },
  ];
  path = stackFile(
    {
      tiers: [
        { name: "high", ...app, env: { DB_PASSWORD: "@Microsoft.KeyVault(VaultName=acme;SecretName=db)" } },
        { name: "night", ...app, paused: true },
      ],
      stream: { partitions: 1, consumers },
    },
    { "handler.ts": HANDLER },
  );
  stack = new LocalStack(await planStack(readStackFile(path)), {
    environment: (settings) => ({ ...settings, DB_PASSWORD: "swordfish" }),
  });
  await stack.on("line", (line) => (log += `${line}\n`)).start();
  raiseBeacon(path, operatorView(stack.services, DEVELOPER));
  target = await locate({ config: path, local: true });
  [high, night, orders, audit] = ["high", "night", "orders", "audit"].map((name) =>
    workloadsOf(target.outputs).find((each) => each.name === name),
  );
});

afterEach(() => jest.restoreAllMocks());

afterAll(async () => {
  await target.close();
  await stack.stop();
});

test("two redrives at once send each message once", async () => {
  await fill(night, "twice", { poison: 30, retrying: 90 });
  const criteria = await count({ error: "twice" });
  const before = waitingInNight();
  const [first, second] = await Promise.all([act(target, "redrive", criteria), act(target, "redrive", criteria)]);
  expect(waitingInNight() - before).toBe(120);
  expect(first.done + second.done).toBe(120);
  expect(await left({ error: "twice" })).toBe(0);
});

test("a second redrive of the same count leaves what the first has sent and has failed again", async () => {
  const records = await fill(night, "again", { retrying: 3 });
  const criteria = await count({ error: "again" });
  expect(await act(target, "redrive", criteria)).toMatchObject({ done: 3 });
  for (const record of records) await target.parking(night).put(failed(record, "again"));
  expect(await act(target, "redrive", criteria)).toMatchObject({ done: 0, gone: 3, unmet: true });
  await act(target, "drop", { error: "again" });
});

test("the console redrives one key's failures while another's are under way, and names each", async () => {
  for (const key of ["a", "b"]) await target.poison(night).put({ ...poisoned(night, "shared"), key });
  const { call, operations } = openConsole();
  const groupOf = async (key) => {
    const listed = () =>
      call(`failures?app=night&key=${key}`).then(([{ groups }]) => groups.state === "ready" && groups);
    return { ...(await eventually(listed)).value[0], key };
  };
  const groups = [await groupOf("a"), await groupOf("b")];
  await Promise.all(groups.map((group) => call("failures/group", { verb: "redrive", group })));
  await operations.ended();
  expect(
    operations
      .list()
      .map(({ title, done }) => `${done}: ${title}`)
      .sort(),
  ).toEqual([
    '1: Redrive 1 item of the key "a" in night: Error: shared',
    '1: Redrive 1 item of the key "b" in night: Error: shared',
  ]);
});

test("a key's drop accounts for all that it counted, and for what it could not count", async () => {
  const records = [1, 2, 3].map(() => ({ ...failed(poisoned(night, "rest"), "rest"), key: "rest" }));
  for (const record of records) await target.parking(night).put(record);
  const names = await keys.waitingOf(target, "night", "rest");
  await act(target, "redrive", { refs: [`night:retrying:${nameOf(records[0])}`] });
  await sendItems(target, "night", singleBody("{}"), { count: 4, key: "rest" });
  const { summary, unmet } = await keys.drop(target, "night", "rest", names);
  expect(summary).toMatch(/^Dropped 2 of 3 messages.*\n1 not dropped.*\nIt now has 0 parked or retrying and 5 waiting/);
  expect(unmet).toBe(true);
});

test("status names a key that floods, and counts its messages in one state", async () => {
  const before = (await statusOf(target)).tiers[1];
  for (const key of ["quiet", "loud", "loud"])
    await target.parking(night).put({ ...parked(poisoned(night, "busy"), { kind: "ready" }), key });
  const [, tier] = (await statusOf(target)).tiers;
  expect(tier).toMatchObject({ waiting: before.waiting, parked: 3, backlog: before.backlog + 3 });
  expect(tier.limits.join(" ")).toContain('2 busy keys: "loud" (2 parked), "quiet" (1 parked)');
  for (const key of ["quiet", "loud"])
    await keys.drop(target, "night", key, await keys.waitingOf(target, "night", key));
});

test("beside a redrive and the watcher, each item is either dropped or runs once", async () => {
  for (const workload of [high, orders]) await fill(workload, "raced", { poison: 10, retrying: 30, dueInMs: 500 });
  const criteria = await count({ error: "raced" });
  const [dropped] = await Promise.all(["drop", "redrive"].map((verb) => act(target, verb, criteria, { rate: 30 })));
  await eventually(async () => ran("raced").length >= 80 - dropped.done && (await left({ error: "raced" })) === 0);
  await setTimeout(1_000);
  expect(ran("raced")).toHaveLength(80 - dropped.done);
  expect(new Set(ran("raced")).size).toBe(80 - dropped.done);
});

test("a redriven event is queued once, cannot be edited meanwhile, and can still be dropped", async () => {
  await fill(audit, "queued", { poison: 5, retrying: 5 });
  const criteria = await count({ error: "queued" });
  await Promise.all([act(target, "redrive", criteria), act(target, "redrive", criteria)]);
  expect(await act(target, "redrive", await count({ error: "queued" }))).toMatchObject({ done: 0, queued: 10 });
  expect(await queuedFor(audit)).toHaveLength(10);
  for (const { example } of criteria.counted)
    await expect(redriveEdited(target, example, Buffer.from("{}"))).rejects.toThrow("on its way back");
  expect(await act(target, "drop", criteria)).toMatchObject({ done: 10 });
});

test("a poisoned event that is running is neither dropped nor run beside itself, unless its process has died", async () => {
  const [record] = await fill(audit, "running", { poison: 1 });
  const store = target.poison(audit);
  const name = recordName(record);
  const again = jest.fn();
  await runQueued(store, name, false, async () => {
    const dropping = act(target, "drop", { error: "running" }, { signal: AbortSignal.timeout(1_500) });
    expect(await dropping).toMatchObject({ done: 0, busy: 1 });
    await runQueued(store, name, false, again);
    expect(again).not.toHaveBeenCalled();
    await runQueued(store, name, true, again);
  });
  expect(again).toHaveBeenCalledWith(expect.objectContaining(record));
  expect(await left({ error: "running" })).toBe(0);
});

test("a redrive waits out the claims of a taker that has died", async () => {
  const [poison, retrying] = await fill(night, "orphan", { poison: 1, retrying: 1 });
  const criteria = await count({ error: "orphan" });
  const before = waitingInNight();
  const longAgo = jest.spyOn(Date, "now").mockReturnValue(Date.now() - OPERATOR_CLAIM_MS + 2_000);
  expect((await target.poison(night).claim(recordName(poison))).kind).toBe("claimed");
  longAgo.mockRestore();
  await target.parking(night).claim(nameOf(retrying), { forMs: 2_000 });
  expect(await act(target, "redrive", criteria)).toMatchObject({ done: 2, busy: 0, gone: 0 });
  expect(waitingInNight() - before).toBe(2);
});

test("a redrive that cannot send leaves its items free for the next", async () => {
  await fill(night, "unsent", { poison: 1, retrying: 1 });
  const { counted } = await count({ error: "unsent" });
  const down = jest.spyOn(target.topic, "sendMessages").mockRejectedValue(new Error("down"));
  for (const { example } of counted) await expect(act(target, "redrive", { refs: [example] })).rejects.toThrow("down");
  down.mockRestore();
  const next = act(target, "redrive", { error: "unsent" }, { signal: AbortSignal.timeout(20_000) });
  expect(await next).toMatchObject({ done: 2 });
});

test("the console's Drop takes the 30 that were shown, though they were tried again since, and no later one", async () => {
  const records = await fill(night, "shown", { retrying: 30 });
  const { call, groups, operations } = openConsole();
  const group = (await groups("night")).find(({ error }) => error === "Error: shown");
  expect(group).not.toHaveProperty("members");

  const store = target.parking(night);
  const [away, ...rest] = records;
  await Promise.all(rest.map((record, index) => store.put(failed(record, index < 5 ? "shown" : "changed"))));
  await (await store.claim(nameOf(away), { forMs: 1_000 })).claim.remove();
  const later = await fill(night, "shown", { retrying: 4 });
  await eventually(async () => (await groups("night")).some(({ error }) => error === "Error: changed"));
  await call("failures/group", { verb: "drop", group });
  await eventually(() => operations.list()[0].done === 29);
  await store.put(failed(away, "back"));
  await operations.ended();

  expect(operations.list()[0].outcome.summary).toBe("30 dropped.");
  expect((await pageOf(target, { app: "night" })).entries.map(({ id }) => id).sort()).toEqual(
    later.map(({ id }) => id).sort(),
  );
});

/** Runs a command, and says yes to its question once `meanwhile` is done. */
async function confirmed(args, meanwhile) {
  const command = startCli([...args, "--json", "--local", "--config", path]);
  await eventually(() => command.stderr.includes("[y/N]"));
  await meanwhile();
  command.child.stdin.end("y\n");
  await command.ended;
  return JSON.parse(command.stdout);
}

/** It is stored now, with a time that is already past: its app's clock is behind, or its write was slow. */
const late = (record) => ({ ...record, setAsideAt: iso(-HOUR_MS) });

test("poison drop takes the 3 that it asked about, and none that arrive meanwhile", async () => {
  await fill(night, "asked", { poison: 2, retrying: 1 });
  const arrive = async () => {
    const record = poisoned(night, "asked");
    await target.poison(night).put(record);
    // Only its metadata can give a blob the time of one that was counted.
    const blob = target.poison(night).container.getBlobClient(recordName(record));
    await blob.setMetadata({ ...(await blob.getProperties()).metadata, at: String(Date.now() - HOUR_MS) });
    await target.parking(night).put(late(failed(poisoned(night, "asked"), "asked")));
  };
  expect(await confirmed(["poison", "drop", "--error", "asked"], arrive)).toMatchObject({ total: 3, dropped: 3 });
  expect(await left({ error: "asked" })).toBe(2);
  await act(target, "drop", { error: "asked" });
});

test("a key's drop takes the 2 that it asked about, in the command and in the console", async () => {
  const arrive = () => target.parking(night).put(late({ ...failed(poisoned(night, "flood"), "flood"), key: "flood" }));
  await Promise.all([arrive(), arrive()]);
  expect(await confirmed(["keys", "drop", "night", "flood"], arrive)).toMatchObject({ dropped: 2 });

  await arrive();
  const { call, operations } = openConsole();
  const asked = await call("keys/count?tier=night&key=flood");
  await arrive();
  await call("keys/drop", { tier: "night", key: "flood", ...asked });
  await operations.ended();
  expect(operations.list()[0]).toMatchObject({ total: 2, done: 2 });
  expect(await left({ error: "flood" })).toBe(1);
  await act(target, "drop", { error: "flood" });
});

test("a drop reads only what it has counted, and a signal ends it within one round of items", async () => {
  await fill(night, "many", { retrying: 100 });
  const criteria = await count({ error: "many" });
  const stop = new AbortController();
  const listings = [ParkingStore, PoisonStore].map(({ prototype }) => jest.spyOn(prototype, "list"));
  const { done } = await act(target, "drop", criteria, { signal: stop.signal, onProgress: () => stop.abort() });
  for (const listing of listings) expect(listing).not.toHaveBeenCalled();
  expect(done).toBeLessThanOrEqual(16);
  expect(await left({ error: "many" })).toBe(100 - done);
});

test("a retrying event can be edited", async () => {
  const [record] = await fill(orders, "edited", { retrying: 1 });
  await redriveEdited(target, `orders:retrying:${nameOf(record)}`, Buffer.from('{"new":1}'));
  await eventually(async () => (await left({ app: "orders" })) + (await left({ originals: true })) === 0);
  expect(log.match(/ran edited.*/g)).toEqual([`ran ${record.id} {"new":1}`]);
});

describe("a key that has parked messages", () => {
  const key = 'Zoë "&" Sons/1\n\u001b[2J';
  const inLine = (owner) => ({ ...parked(poisoned(night, "lined"), { kind: "ready" }), key: owner });
  const listed = async () => JSON.parse((await run("keys", "night", "--json")).stdout).keys;
  let records;

  beforeAll(async () => {
    records = [inLine(key), inLine(key), inLine("other"), { ...failed(poisoned(night, "lined"), "lined"), key }];
    for (const record of records) await target.parking(night).put(record);
    const hold = { since: Date.now(), error: "Error: 503", nextTrialAt: Date.now() + HOUR_MS };
    await target.parking(night).keys.change([["other", (stop) => ({ ...stop, hold })]]);
  });

  test("is listed, and once it is paused, status and find say so", async () => {
    expect((await run("keys", "pause", "night", key)).code).toBe(0);
    expect(await listed()).toMatchObject([
      { tier: "night", key, parked: 2, retrying: 1, paused: true, held: false, error: null, nextTrialAt: null },
      { key: "other", parked: 1, paused: false, held: true, error: "Error: 503", nextTrialAt: expect.any(String) },
    ]);
    expect((await run("keys")).stdout).toContain(`${JSON.stringify(key)} │ 2      │ 1        │ paused`);
    const [, status] = (await statusOf(target)).tiers;
    expect(status).toMatchObject({ heldKeys: 1, pausedKeys: 1 });
    expect(status.limits.join(" ")).toContain('1 held key: "other" (Error: 503)');
    expect((await find(target, records[0].id)).summary).toContain("which is paused");
    expect((await find(target, records[2].id)).summary).toContain("which is held (Error: 503)");
  });

  test("has them shown by peek, page by page", async () => {
    const first = await peek(target, "night", { only: "parked", limit: 2 });
    const second = await peek(target, "night", { only: "parked", limit: 2, cursor: first.cursor });
    const messages = [...first.messages, ...second.messages];
    expect(messages.map((each) => each.key).sort()).toEqual([key, key, "other"]);
    expect(messages[0]).toMatchObject({ state: "parked", text: "{}", redriven: false });
    expect(second.cursor).toBeUndefined();
  });

  test("loses them, and no other key's, to a drop that is confirmed", async () => {
    const { code, stdout } = await run("keys", "drop", "night", key, "--yes", "--json");
    expect(JSON.parse(stdout)).toMatchObject({ dropped: 3, summary: expect.stringContaining("stays paused") });
    expect(code).toBe(0);
    expect((await run("keys", "drop", "night", key)).stdout).toMatch(/Nothing of.*\n.* waiting in night/);
    expect((await keys.resume(target, "night", key)).summary).toContain("Resumed");
    expect((await keys.resume(target, "night", key)).summary).toContain("neither paused nor held");
    expect((await keys.keysOf(target)).keys).toMatchObject([{ key: "other", parked: 1 }]);
    await keys.drop(target, "night", "other", await keys.waitingOf(target, "night", "other"));
    await keys.resume(target, "night", "other");
  });

  test.each([
    ["orders", "acme", "only a tier's messages have keys"],
    ["night", "", "A key cannot be empty"],
    ["night", "k".repeat(129), "A key may have 128 characters"],
  ])("pausing %s %j is refused", async (tier, given, error) => {
    await expect(keys.pause(target, tier, given)).rejects.toThrow(error);
  });
});

test("send gives each message the key in its field, and sends none if one is too long", async () => {
  const send = (tenant) =>
    sendItems(target, "night", singleBody(JSON.stringify({ tenant })), { count: 1, keyField: "tenant" });
  const before = waitingInNight();
  await expect(send("k".repeat(129))).rejects.toThrow("may have 128 characters");
  const { ids } = await send(42);
  expect(waitingInNight()).toBe(before + 1);
  const { messages } = await peek(target, "night", { only: "waiting", limit: before + 1 });
  expect(messages.at(-1)).toMatchObject({ id: ids[0], key: "42" });
});

test("a parked message is counted and found, but is no failure", async () => {
  const record = parked(poisoned(high, "parked"), dueAt(Date.now() + HOUR_MS));
  await target.parking(high).put(record);
  const { tiers, needs } = await statusOf(target);
  expect(tiers[0]).toMatchObject({ parked: 1, retrying: 0 });
  expect(needs.filter(({ app }) => app === "high")).toEqual([]);
  const found = await find(target, record.id);
  expect(found.state).toBe("parked");
  expect(found.ref).toBeUndefined();
  expect(found.error).toBeUndefined();
  expect(await left({ app: "high" })).toBe(0);
  expect((await act(target, "redrive", { refs: [`high:retrying:${nameOf(record)}`] })).done).toBe(0);
});

test("status gives a handler's warning, with what to look for", async () => {
  await warner({ table: target.table(night), clock, emit: () => {} })("unawaited", "Error: late");
  const { problems } = await statusOf(target);
  expect(problems).toContainEqual(expect.stringMatching(/^night, .* ago: .*missing await.* \(Error: late\)$/));
});

test("only an opened record shows the secrets in its error", async () => {
  const ids = ["poison", "retry", "old"];
  for (const leak of ids.slice(0, 2))
    await sendItems(target, "high", singleBody(JSON.stringify({ leak, card: "4111" })), { count: 1, id: leak });
  // As 0.3.0 stored it.
  const old = { ...poisoned(high, "https://db/?token=abc123def456"), id: "old" };
  const metadata = { error: encodeURIComponent(`Error: ${old.error.message}`), id: "old" };
  await target
    .poison(high)
    .container.getBlockBlobClient(recordName(old))
    .uploadData(Buffer.from(JSON.stringify(old)), { metadata });
  await eventually(async () => (await left({ app: "high" })) === 3);

  const { call, groups } = openConsole();
  const commands = [
    ["find", "poison"],
    ["poison", "list", "--app", "high", "--items"],
    ["poison", "drop", "--app", "high", "--dry-run"],
  ];
  const answers = [await groups("high"), ...(await Promise.all(ids.map((id) => call(`find?id=${id}`))))];
  for (const args of commands) answers.push(await run(...args));
  for (const answer of answers) {
    expect(JSON.stringify(answer)).toContain("[hidden");
    expect(JSON.stringify(answer)).not.toMatch(SECRETS);
  }
  expect((await run("poison", "show", (await find(target, "poison")).ref)).stdout).toContain("as swordfish");
});
