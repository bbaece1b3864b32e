import { PartlySentError, QueueProducer, StreamProducer } from "../../../functions/azure/producer";
import { bodyOf } from "../../../tools/local/amqp/messages";
import { Refusal } from "../../../tools/local/amqp/refusals";
import { LocalStack } from "../../../tools/local/stack";
import { eventually, planOf } from "../../helpers/project";

const FORWARD = `
  import { QueueProducer } from "switchyard/producer";
  export default (message, { log }) => log("got", message.tier, JSON.stringify([message.id, [...message.bytes], [...message.properties]]), typeof QueueProducer);`;

let stack, queue, stream;
const lines = [];
const waiting = (name) => stack.services.serviceBus.entity.subscription(name).peek(0, Infinity);

beforeAll(async () => {
  const tiers = [
    { name: "high", handler: "own.ts" },
    { name: "paying", match: { Plan: "pro" }, paused: true },
  ];
  const plan = await planOf(
    { scheduling: "strict", tiers, stream: { consumers: [{ name: "orders", paused: true }] } },
    { "own.ts": FORWARD },
  );
  stack = await new LocalStack(plan).on("line", (line) => lines.push(line)).start();
  queue = new QueueProducer({ connectionString: stack.addresses.serviceBus }, plan.outputs.messages.order);
  stream = new StreamProducer({ connectionString: stack.addresses.eventHubs });
});

afterAll(async () => {
  await Promise.all([queue.close(), stream.close()]);
  await stack.stop();
});

test("a pool runs a message with its tier's own handler, as it was sent", async () => {
  await queue.send("high", {
    id: "12345678901234567890",
    body: Uint8Array.of(0xff, 0x31),
    properties: { Tenant: "007" },
  });
  expect(await eventually(() => lines.find((line) => line.includes("got")))).toContain(
    'got high ["12345678901234567890",[255,49],[["Tenant","007"],["Priority","High"]]] function',
  );
});

test("many messages are split into batches, and reach a tier that matches on something else", async () => {
  const ids = await queue.send(
    "paying",
    Array.from({ length: 30 }, () => ({ body: "x".repeat(30_000) })),
  );
  expect(waiting("payingPriority").map(({ message }) => message.message_id)).toEqual(ids);
  expect(new Set(ids).size).toBe(30);
});

test("an unknown tier, a reserved property or an oversize body sends nothing", async () => {
  const before = waiting("payingPriority").length;
  await expect(queue.send("urgent", { body: 1 })).rejects.toThrow(
    'There is no tier "urgent". The tiers are high, paying.',
  );
  await expect(queue.send("paying", { body: 1, properties: { priority: "High" } })).rejects.toThrow(
    "set by the producer",
  );
  await expect(queue.send("paying", [{ body: 1 }, { body: Buffer.alloc(300_000) }])).rejects.toThrow(
    /Item 1, properties included, is over .* 262144 bytes/,
  );
  expect(waiting("payingPriority").length).toEqual(before);
  expect(waiting("unrouted")).toEqual([]);
});

test("a failure part of the way says what is left", async () => {
  const topic = stack.services.serviceBus.entity;
  const publish = jest
    .spyOn(topic, "publish")
    .mockImplementationOnce(() => {})
    .mockImplementationOnce(() => {
      throw new Refusal("amqp:resource-limit-exceeded", "the topic is full");
    });
  const error = await queue.send("paying", Array(3).fill({ body: Buffer.alloc(200_000) })).catch((thrown) => thrown);
  publish.mockRestore();
  expect(error instanceof PartlySentError).toEqual(true);
  expect(error.unsent).toEqual([1, 2]);
});

test("events keep their order by key, across batches, and wait while their consumer is paused", async () => {
  await stream.send(
    Array.from({ length: 12 }, (_, n) => ({ partitionKey: `k${n % 2}`, body: { n, filler: "x".repeat(300_000) } })),
  );
  const events = stack.services.eventHubs.entity.partitions.flatMap((partition) => partition.read(0, Infinity));
  expect(
    events.filter(({ partitionKey }) => partitionKey === "k1").map(({ message }) => JSON.parse(bodyOf(message)).n),
  ).toEqual([1, 3, 5, 7, 9, 11]);
  expect(lines.filter((line) => line.startsWith("[events-consumer-orders"))).toEqual([]);
});

test.each([
  [{ key: "acme" }, /Give it a partitionKey/],
  [{ delay: "1m" }, /cannot be delayed/],
])("an event with a message's %j is refused", async (fields, why) => {
  await expect(stream.send({ body: {}, ...fields })).rejects.toThrow(why);
});

test.each([
  [{ body: { paid: new Date("never") } }, "In the body, paid is an invalid date"],
  [{ body: {}, properties: { paid: new Date("never") } }, "The property paid"],
  [{ body: {}, properties: { total: NaN } }, "The property total"],
  [{ body: {}, properties: { user: { id: 1 } } }, "The property user"],
])("an event that would arrive changed is refused, with all of its list: %j", async (event, why) => {
  const stored = () => stack.services.eventHubs.entity.partitions.flatMap((partition) => partition.read(0, Infinity));
  const good = { body: {}, properties: { at: new Date(0), trace: Buffer.of(1), note: undefined } };
  const before = stored().length;
  await expect(stream.send([good, event])).rejects.toThrow(why);
  await stream.send(good);
  expect(stored()).toHaveLength(before + 1);
});
