/** `peek`, `find` and edited redrives, with an operator's roles. Each test takes the stack as the one before left it. */
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { EventHubProducerClient } from "@azure/event-hubs";
import { ServiceBusClient } from "@azure/service-bus";
import { singleBody } from "../../tools/operate/bodies";
import { close, open } from "../../tools/operate/breaker-commands";
import { find } from "../../tools/operate/find/find";
import { workloadsOf } from "../../tools/operate/workloads";
import { locate } from "../../tools/operate/locate";
import { peek } from "../../tools/operate/peek";
import { act } from "../../tools/operate/poison/actions";
import { redriveEdited } from "../../tools/operate/poison/edit";
import { itemOf, pageOf } from "../../tools/operate/poison/reading";
import { sendItems } from "../../tools/operate/send";
import { statusOf } from "../../tools/operate/status";
import { startDev } from "../helpers/dev";
import { cli, eventually, folderWith, stackFile } from "../helpers/project";

const BUSY = join(folderWith(), "busy");
const HANDLER = `
  import { existsSync } from "node:fs";
  import { setTimeout } from "node:timers/promises";
  export default async (item, { log }) => {
    const { n, bad, status, slow } = item.json();
    while (slow && existsSync(${JSON.stringify(BUSY)})) await setTimeout(50);
    if (bad) throw Object.assign(new Error("no customer " + bad), { name: "PermanentError" });
    if (status) throw Object.assign(new Error("busy"), { status, retryAfterInMs: 3600000 });
    log("saw", item.tier ?? "event", n, item.id);
    return { doubled: 2 * n };
  };`;

let dev, path, target, bus, hub;
const run = (...args) => cli(...args, "--local", "--config", path);
const lookFor = (id, options) => find(target, id, options);
const until = (id, state) => eventually(() => lookFor(id).then((found) => found.state === state && found));
const bytes = (body) => Buffer.from(JSON.stringify(body));
const bodyOf = async (ref) => JSON.parse(atob((await itemOf(target, { refs: [ref] })).body));
const originals = async () => (await pageOf(target, { originals: true })).entries.map(({ ref }) => ref);
const send = (Priority, messageId, body, more) =>
  bus.createSender("messages").sendMessages({ messageId, body, applicationProperties: { Priority }, ...more });

beforeAll(async () => {
  const app = { handler: "handler.ts", breaker: { stalledFor: "4s", resumeAfter: "manual" } };
  path = stackFile(
    {
      remember: "1h",
      tiers: [
        { name: "high", ...app },
        { name: "low", ...app, concurrency: 1, maxInstances: 1, promoteAfter: "1s" },
        { name: "night", ...app, paused: true, rate: "30/m" },
      ],
      schedules: [{ name: "leap-day", cron: "0 2 29 2 *", timeZone: "Asia/Tokyo", tier: "night" }],
      stream: {
        partitions: 1,
        consumers: [
          { name: "orders", ...app },
          { name: "audit", ...app, paused: true },
        ],
      },
    },
    { "handler.ts": HANDLER },
  );
  dev = await startDev(path);
  target = await locate({ config: path, local: true });
  bus = new ServiceBusClient(dev.addresses.serviceBus);
  hub = new EventHubProducerClient(dev.addresses.eventHubs, "events");
});

afterAll(async () => {
  await Promise.all([target, bus, hub].map((each) => each.close()));
  await dev.stop();
});

test("peek and status show waiting and delayed messages, and take none", async () => {
  const scheduledEnqueueTimeUtc = new Date(Date.now() + 86_400_000);
  for (const n of [1, 2, 3]) await send("Night", `w${n}`, { n, text: "\x9b" });
  await send("High", "other", {}, { scheduledEnqueueTimeUtc });
  await send("Night", "later", Buffer.from([0xff]), { scheduledEnqueueTimeUtc });

  const first = await peek(target, "night", { limit: 2 });
  const second = await peek(target, "night", { limit: 2, cursor: first.cursor });
  expect([first, second]).toMatchObject([
    {
      messages: [
        { id: "w1", state: "waiting" },
        { id: "w2" },
        { id: "later", state: "delayed", dueAt: scheduledEnqueueTimeUtc, body: "/w==" },
      ],
    },
    { messages: [{ id: "w3" }] },
  ]);
  expect(first.cursor).toEqual(expect.stringMatching(/^w\d+$/));
  expect(second.cursor).toEqual(undefined);
  expect((await run("peek", "night")).stdout).toMatch(
    /w1 +│ waiting .*"text":"\\u009b".*later │ delayed, due in .*1 byte, not text.*3 waiting messages, and 1 delayed message\.\nnight is paused/s,
  );
  expect((await statusOf(target)).tiers).toMatchObject([
    { delayed: 1 },
    { delayed: 0, nextDueAt: null },
    { backlog: 3, delayed: 1, nextDueAt: scheduledEnqueueTimeUtc.toISOString() },
  ]);
  await expect(peek(target, "orders")).rejects.toThrow("only a tier can be peeked");
  await expect(peek(target, "night", { cursor: "x" })).rejects.toThrow("not one that a peek gave");
});

test("status shows each tier's rate and each schedule's next firing", async () => {
  const { tiers, schedules } = await statusOf(target);
  expect(tiers.map(({ rates, slowStart }) => [rates, slowStart])).toEqual([
    [[], null],
    [[], null],
    [[{ text: "30/m", perSecond: 0.5, shared: false }], null],
  ]);
  expect(schedules).toMatchObject([{ name: "leap-day", tier: "night" }]);
  expect(schedules[0].next.toISOString()).toMatch(/-02-28T17:00:00.000Z$/);
  expect(schedules[0].next.getTime()).toBeGreaterThan(Date.now());
});

test("find gives a message's state, its error or result, and its history", async () => {
  await send("High", "good", { n: 21 });
  await send("High", "bad é", { bad: 7 });
  await send("High", "throttled", { status: 429 });
  await send("Nowhere", "lost", {});
  await Promise.all([until("good", "done"), until("throttled", "retrying")]);
  await eventually(async () => (await lookFor("bad é")).ref);

  expect(JSON.parse((await run("find", "good", "--json")).stdout)).toMatchObject({
    id: "good",
    state: "done",
    result: { doubled: 42 },
  });
  expect((await run("find", "bad é")).stdout).toMatch(
    /^bad é: poisoned\n.*\nError: PermanentError: no customer 7\nSee `switchyard poison show high:poison:.*\nHistory:\n.*It was sent\.\n.*high poisoned it after 1 attempt.*\nLooked at .*left none out/,
  );
  expect(await Promise.all(["throttled", "w3", "later", "lost", "never"].map((id) => lookFor(id)))).toMatchObject([
    { state: "retrying", app: "high", error: "Error: busy" },
    { state: "waiting", app: "night", summary: expect.stringMatching(/behind 2 messages\.\nnight is paused/) },
    { state: "delayed", app: "night" },
    { state: "poisoned", app: "unrouted", ref: expect.stringMatching(/^unrouted:unrouted:/) },
    { state: "unknown", complete: true },
  ]);
  const errors = async () => (await statusOf(target)).tiers[0].errors.map(({ text }) => text).sort();
  await eventually(async () => (await errors()).length === 2);
  expect(await errors()).toEqual(["Error: busy", "PermanentError: no customer 7"]);
});

test("find says where it stopped, and what it could not read", async () => {
  const short = await lookFor("w3", { limit: 2 });
  expect(short.state).toEqual("unknown");
  expect(short.looked.filter(({ complete }) => !complete)).toEqual([
    { place: "night: waiting messages", read: 2, complete: false },
  ]);
  const delayed = jest.spyOn(target.delayed, "list").mockImplementation(async function* () {
    yield Promise.reject(new Error("down"));
  });
  expect(await lookFor("w3")).toMatchObject({
    state: "waiting",
    complete: false,
    looked: expect.arrayContaining([{ place: "delayed messages", read: 0, complete: false, error: "down" }]),
  });
  delayed.mockRestore();
});

test("find opens a record whose listing has no id, as 0.2.0 stored it", async () => {
  const { container } = target.poison(workloadsOf(target.outputs)[2]);
  const record = { ...(await itemOf(target, { app: "high", error: "customer" })), id: "old", version: 1 };
  const blob = container.getBlockBlobClient("1-1.json");
  await blob.uploadData(bytes(record));
  expect(await lookFor("old")).toMatchObject({ state: "poisoned", ref: "night:poison:1-1" });
  await blob.delete();
});

test("an edited message keeps its id, and its first original until it is handled", async () => {
  const { ref } = await lookFor("bad é");
  await expect(redriveEdited(target, ref, Buffer.from("{"))).rejects.toThrow("is not JSON");
  await expect(redriveEdited(target, ref, bytes("x".repeat(300_000)))).rejects.toThrow("too large");
  await expect(redriveEdited(target, (await lookFor("lost")).ref, bytes({}))).rejects.toThrow("Only a poisoned or");
  expect(await bodyOf(ref)).toEqual({ bad: 7 });
  expect(await originals()).toEqual([]);

  const { original } = await redriveEdited(target, ref, Buffer.from('\uFEFF{"bad":8}'));
  const again = await eventually(() => itemOf(target, { error: "customer 8" }));
  expect(again.id).toEqual("bad é");
  expect(again.original).toEqual(original);
  expect(await bodyOf(original)).toEqual({ bad: 7 });
  expect(atob(again.body)).toBe('{"bad":8}');

  await open(target, "high");
  await eventually(() => /tier-high\] Stopped/.test(dev.stderr));
  expect((await run("poison", "redrive", again.ref, "--body", '{"n":9}')).stdout).toMatch(
    /new body.*\nAn operator has stopped high, so its work waits.*\n`switchyard breaker close high` resumes it/,
  );
  expect(await originals()).toEqual([original]);
  expect(await bodyOf(original)).toEqual({ bad: 7 });
  expect((await lookFor("bad é")).state).toEqual("waiting");
  expect(await close(target, "high")).toMatchObject({ changed: true, runs: true });
  expect((await until("bad é", "done")).result.json).toBe('{"doubled":18}');
  await eventually(async () => (await originals()).length === 0);
});

test("an original follows its message to another tier, also by promotion", async () => {
  await send("High", "moved", { bad: 1 });
  await redriveEdited(target, await eventually(async () => (await lookFor("moved")).ref), bytes({ bad: 2 }));
  const { ref } = await eventually(() => itemOf(target, { error: "customer 2" }));
  writeFileSync(BUSY, "");
  await send("Low", "slow", { slow: true });
  await eventually(async () => /running it now/.test((await lookFor("slow")).summary));
  expect((await redriveEdited(target, ref, bytes({ n: 3 }), { to: "low" })).original).toMatch(/^low:/);
  await eventually(() => dev.stderr.includes("saw high 3 moved"));
  rmSync(BUSY);
  await eventually(async () => (await originals()).length === 0);
});

test("a drop takes the original too, and ends the wait for a result; a done id is not edited", async () => {
  await redriveEdited(target, (await lookFor("throttled")).ref, bytes({ status: 429, n: 4 }));
  const { ref } = await eventually(() => lookFor("throttled").then((found) => found.ref && found));
  await eventually(async () => (await target.outcomes.get("throttled")).state === "retrying");
  expect(await act(target, "drop", { refs: [ref] })).toMatchObject({ done: 1 });
  expect(await originals()).toEqual([]);
  expect((await lookFor("throttled")).summary).toEqual(expect.stringContaining("dropped it"));

  await send("High", "good", { n: 22 });
  const reused = await eventually(() => itemOf(target, { error: "IdReused" }));
  await expect(redriveEdited(target, reused.ref, bytes({}))).rejects.toThrow("is done");
  expect((await lookFor("good")).sightings.map(({ state }) => state)).toEqual(["poisoned", "done"]);
});

test("an event is found by either id, for each consumer, and can be edited", async () => {
  await hub.sendBatch([{ body: { n: 1 } }, { body: { bad: 5 }, messageId: "order-5" }]);
  const [, id] = await eventually(() => /saw event 1 (\S+)/.exec(dev.stderr));
  const poisoned = await until("order-5", "poisoned");
  expect(poisoned.sightings).toMatchObject([
    { app: "orders", state: "poisoned", error: "PermanentError: no customer 5" },
    { app: "audit", state: "waiting", text: expect.stringContaining("behind 1 event") },
  ]);
  await eventually(
    async () =>
      (await lookFor(id)).sightings.map(({ app, state }) => `${app} ${state}`).join() === "audit waiting,orders done",
  );
  await eventually(async () => (await statusOf(target)).consumers.some(({ perSecond }) => perSecond > 0));
  expect((await lookFor(id.replace(/^\d+/, "1"))).state).toBe("unknown");

  await expect(redriveEdited(target, poisoned.ref, bytes({}), { to: "low" })).rejects.toThrow("to no tier");
  const queue = jest
    .spyOn(target, "redriveQueue")
    .mockReturnValueOnce({ sendMessage: () => Promise.reject(new Error("down")) });
  await expect(redriveEdited(target, poisoned.ref, bytes({ n: 50 }))).rejects.toThrow("down");
  expect(await bodyOf((await originals())[0])).toEqual({ bad: 5 });
  queue.mockRestore();
  await redriveEdited(target, poisoned.ref, bytes({ n: 55 }));
  await eventually(async () => dev.stderr.includes("saw event 55") && !(await lookFor("order-5")).ref);
  expect(await originals()).toEqual([]);
});

test("a command that changes nothing, or whose work must wait, says so", async () => {
  expect(await close(target, "night")).toMatchObject({
    changed: false,
    runs: false,
    summary: expect.stringMatching(/closed already.*\nnight is paused/),
  });
  await open(target, "night");
  expect(await open(target, "night", "again")).toMatchObject({ changed: false });
  expect((await close(target, "night")).summary).toMatch(/^The breaker of night is closed\.\nnight is paused[^\n]*$/);
  expect((await act(target, "redrive", { app: "unrouted" }, { to: "night" })).summary).toMatch(
    /^1 redriven\.\nnight is paused/,
  );
  const sent = async (to, more) => (await sendItems(target, to, singleBody("{}"), { count: 1, ...more })).summary;
  expect(await sent("night")).toMatch(/^Sent 1 to night\.\nnight is paused[^\n]*$/);
  expect(await sent("events")).toMatch(/^Sent 1 to events\.\naudit is paused[^\n]*$/);
  expect(await sent("high", { id: "new" })).toBe("Sent 1 to high.");
  expect(await sent("high", { id: "good" })).toMatch(/with this id is done/);
});
