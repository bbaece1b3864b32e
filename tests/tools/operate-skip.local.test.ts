/** The operator's side of failing work. Each test takes the stack as the one before left it. */
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { EventHubProducerClient } from "@azure/event-hubs";
import { ServiceBusClient } from "@azure/service-bus";
import rhea from "rhea";
import { readBreaker } from "../../functions/runtime/breaker/state";
import { rows } from "../../functions/runtime/store/rows";
import { DEVELOPER } from "../../tools/local/access";
import { raiseBeacon } from "../../tools/local/beacon";
import { operatorView } from "../../tools/local/operator-view";
import { LocalStack } from "../../tools/local/stack";
import { closeBreaker, openBreaker } from "../../tools/operate/breaker";
import { workloadsOf } from "../../tools/operate/workloads";
import { locate } from "../../tools/operate/locate";
import { entriesOf, select } from "../../tools/operate/poison/selection";
import { skip } from "../../tools/operate/skip";
import { statusOf } from "../../tools/operate/status";
import { planStack } from "../../tools/plan/plan";
import { readStackFile } from "../../tools/plan/stack-file";
import { cli, eventually, folderWith, stackFile } from "../helpers/project";

const BROKEN = join(folderWith(), "broken");
const HANDLER = `
  import { existsSync } from "node:fs";
  if (existsSync(${JSON.stringify(BROKEN)})) throw new Error("it does not load");
  export default (item, { log }) => {
    const { n, status } = item.json();
    if (status) throw Object.assign(new Error("refused " + n), { status, retryAfterInMs: status === 429 ? 3600000 : undefined });
    log("saw", n);
  };`;

let stack, path, target, jobs, orders, bus, hub;
let log = "";
const run = (...args) => cli(...args, "--local", "--config", path);
const json = async (...args) => JSON.parse((await run(...args, "--json")).stdout);
const seen = (n) => log.match(new RegExp(`saw ${n}\\b`, "g"))?.length ?? 0;
const status = () => statusOf(target);
const breakerOf = async (workload) => (await readBreaker(target.table(workload))).kind;
const publish = (partitionId, ...bodies) =>
  hub.sendBatch(
    bodies.map((body) => ({ body })),
    { partitionId },
  );
const send = (Priority, ...bodies) =>
  bus.createSender("messages").sendMessages(bodies.map((body) => ({ body, applicationProperties: { Priority } })));

async function records(app) {
  const found = [];
  for await (const { source, ...entry } of entriesOf(select(target, { app }))) {
    const detail = await source.open(entry);
    if (detail) found.push({ ...entry, ...detail, text: Buffer.from(detail.body, "base64").toString() });
  }
  return found;
}

beforeAll(async () => {
  const app = { handler: "handler.ts", breaker: { stalledFor: "3s", resumeAfter: "manual" } };
  path = stackFile(
    {
      tiers: [{ name: "jobs", ...app, concurrency: 1, attempts: 1, breaker: { ...app.breaker, failures: 3 } }],
      stream: { partitions: 2, consumers: [{ name: "orders", ...app, batchSize: 5, timeout: "5s" }] },
    },
    { "handler.ts": HANDLER },
  );
  stack = new LocalStack(await planStack(readStackFile(path)));
  await stack.on("line", (line) => (log += `${line}\n`)).start();
  raiseBeacon(path, operatorView(stack.services, DEVELOPER));
  target = await locate({ config: path, local: true });
  [jobs, orders] = workloadsOf(target.outputs);
  bus = new ServiceBusClient(stack.addresses.serviceBus);
  hub = new EventHubProducerClient(stack.addresses.eventHubs, "events");
});

afterAll(async () => {
  await Promise.all([target, bus, hub].map((each) => each.close()));
  await stack.stop();
});

test("a throttled event is named, and a skip frees its partition with the app running", async () => {
  await expect(skip(target, orders, { whileFailing: true })).rejects.toThrow("No event is holding");
  await publish("0", { n: 1, status: 429 }, { n: 2 });
  await eventually(() => log.includes('"signal":"stalled","name":"orders"'));
  expect((await run("status")).stdout).toMatch(
    /! orders: partition 0 has been held at event 0 .*refused 1.*`switchyard breaker skip orders --partition 0 --event 0`/,
  );
  await expect(skip(target, orders, { partitionId: "0", sequenceNumber: 7 })).rejects.toThrow("and not at 7");
  expect(await skip(target, orders, { sequenceNumber: 0 })).toEqual({
    kind: "event",
    partitionId: "0",
    sequenceNumber: 0,
    setAside: true,
    runs: true,
  });
  await eventually(() => seen(2));
});

test("--while-failing gets past a run of events, but not past an operator's hold", async () => {
  await publish("1", { n: 11, status: 503 }, { n: 12, status: 503 }, { n: 13 });
  await eventually(async () => (await breakerOf(orders)) === "open");
  expect((await status()).problems.join("\n")).toMatch(
    /breaker skip orders --while-failing`. Last errors:\n.*refused 11.*\n.*partition 1 has been held at event 0/,
  );
  await openBreaker(target, orders, "keep stopped");
  expect(await json("breaker", "skip", "orders", "--while-failing")).toEqual({
    kind: "while-failing",
    partitions: [{ partitionId: "1", through: 2 }],
    runs: false,
    summary: expect.stringMatching(/once it runs again.*\nAn operator has stopped orders/),
    remedies: [{ action: "close", app: "orders", seen: expect.any(String) }],
  });
  expect(await breakerOf(orders)).toBe("stopped");
  await closeBreaker(target, orders);
  await eventually(() => seen(13));
  expect((await records("orders")).map(({ reason, text }) => [reason, JSON.parse(text).n])).toEqual(
    [1, 11, 12].map((n) => ["skipped", n]),
  );
});

test("AMQP values are kept, and their batch is redriven, even if the skip is interrupted", async () => {
  const data = (n) => ({ body: rhea.message.data_section(Buffer.from(JSON.stringify({ n }))) });
  const text = {
    body: "héllo",
    message_id: "jms-1",
    application_properties: { Big: rhea.types.wrap_long(Buffer.from("7fffffffffffffff", "hex")) },
    message_annotations: { "iothub-connection-device-id": "pump" },
  };
  stack.services.eventHubs.entity.partitions[0].append([data(21), text, { body: { a: [1] } }, data(22)], "key");

  const poison = target.poison(orders);
  jest
    .spyOn(target, "poison")
    .mockReturnValueOnce(poison)
    .mockImplementationOnce(() => {
      throw new Error("interrupted");
    });
  await expect(skip(target, orders, { sequenceNumber: 2 })).rejects.toThrow("interrupted");
  expect(await breakerOf(orders)).toEqual("rewinding");
  expect(await target.checkpoints.read(orders.group, "0")).toEqual(1);

  expect((await run("breaker", "skip", "orders")).stdout).toMatch(
    /^Event 4 of partition 0 is poisoned.*\n.*2 events.*\n.*1 other event, now in the redrive queue/,
  );
  await eventually(() => seen(21) && seen(22));
  expect((await records("orders")).filter(({ error }) => /AMQP value/.test(error.message))).toMatchObject([
    {
      reason: "skipped",
      text: "héllo",
      position: { partitionId: "0", partitionKey: "key", sequenceNumber: 3 },
      headers: { messageId: "jms-1" },
      properties: { Big: "9223372036854775807" },
      systemProperties: { "iothub-connection-device-id": "pump" },
    },
    { text: '{"a":[1]}' },
  ]);
});

test("an event is skipped although the app's code does not load", async () => {
  writeFileSync(BROKEN, "");
  await expect(stack.apps.get(orders.key).killInstance(0)).rejects.toThrow("did not start");
  expect((await statusOf(target)).consumers[0].state).toBe("broken");
  await publish("1", { n: 31 }, { n: 32 });
  const skipped = await eventually(() =>
    skip(target, orders, { partitionId: "1", say: () => rmSync(BROKEN, { force: true }) }).catch((error) => {
      expect(error.message).toMatch("No event is holding");
      return setTimeout(500);
    }),
  );
  expect(skipped).toMatchObject({ sequenceNumber: 3, steppedOver: { poisoned: 1, redriven: 0 } });
  await eventually(() => seen(32));
  expect(seen(31)).toEqual(0);
  expect((await records("orders")).at(-1).text).toEqual('{"n":31}');
});

test("a producer's AMQP value stops its partition in the host, and the notice's command keeps it and goes on", async () => {
  await hub.sendBatch([{ bodyType: "value", body: { n: 41 } }, { body: { n: 42 } }], { partitionId: "1" });
  const notice = await eventually(async () => {
    const row = await rows.stall(target.table(orders)).read();
    return /partition 1, event 5: .*AMQP value/.test(row?.errors) && row;
  });
  expect(log.includes("Exception binding parameter")).toEqual(true);
  expect(seen(42)).toEqual(0);
  expect((await run(...notice.advice.split(" ").slice(1))).code).toBe(0);
  await eventually(() => seen(42));
  const kept = (await records("orders")).at(-1);
  expect(kept.text).toEqual('{"n":41}');
  expect(kept.error.message).toEqual(expect.stringMatching(/is an AMQP value/));
  expect(Buffer.from(kept.envelope, "base64").includes(Buffer.from("005377", "hex"))).toBe(true);
});

test("a tier's skip is for an open breaker, and goes on until a message succeeds", async () => {
  await expect(skip(target, jobs)).rejects.toThrow("breaker skip jobs --while-failing");
  await expect(skip(target, jobs, { whileFailing: true })).rejects.toThrow("nothing to skip");
  const bad = (from) => Array.from({ length: 6 }, (_, n) => ({ n: from + n, status: 500 }));
  await send("Jobs", ...bad(100));
  await eventually(async () => (await target.site(jobs)).state === "Stopped");
  await send("Jobs", ...bad(110), { n: 120 });
  expect((await run("breaker", "skip", "jobs", "--while-failing")).stdout).toMatch(/until a message succeeds/);
  await eventually(async () => seen(120) && ["recovering", "recovered"].includes(await breakerOf(jobs)));
  await eventually(async () =>
    (await status()).problems.some((problem) => /jobs: messages have been failing.*list --app jobs`/.test(problem)),
  );
});

test("retrying messages are listed, shown, dropped and redriven; what fails again goes on retrying", async () => {
  await openBreaker(target, jobs, "");
  await expect(skip(target, jobs, { whileFailing: true })).rejects.toThrow("An operator has stopped jobs");
  await eventually(async () => (await target.site(jobs)).state === "Stopped");
  // A watcher's run that began before the stop goes on sending messages back, for up to its interval of 2 s.
  const before = await eventually(async () => {
    const earlier = (await status()).tiers[0];
    await setTimeout(3_000);
    return (await status()).tiers[0].retrying === earlier.retrying && earlier;
  });
  const [listed, shown, old] = await Promise.all([
    run("poison", "list", "--app", "jobs"),
    run("poison", "show", (await records("jobs"))[0].ref),
    json("poison", "list", "--older-than", "PT5M"),
  ]);
  expect(listed.stdout).toMatch(new RegExp(`${before.retrying} +jobs, retrying: Error: refused #\n.*next try`));
  expect(shown.stdout).toEqual(expect.stringMatching(/Retrying +after \d+ attempts?; next try/));
  expect(old.total).toEqual(0);
  expect(await json("poison", "drop", (await records("jobs"))[0].ref, "--yes")).toMatchObject({ dropped: 1 });

  await send("Nowhere", { n: 130, status: 500 });
  expect(await json("poison", "redrive", "--error", "refused 1", "--app", "jobs")).toMatchObject({
    redriven: before.retrying - 1,
  });
  await run("poison", "redrive", "--app", "unrouted", "--to", "jobs");
  await closeBreaker(target, jobs);
  const all = new Map();
  await eventually(async () => {
    for (const { text, kind } of await records("jobs")) all.set(`${kind} ${text}`, kind);
    return all.size >= 12;
  });
  expect([...all.values()]).toEqual(Array(12).fill("retrying"));
});
