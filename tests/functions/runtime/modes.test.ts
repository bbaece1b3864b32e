import { PermanentError } from "../../../functions";
import { refused, World } from "./world";

const numbers = (events) => events.map(({ sequenceNumber }) => sequenceNumber);
const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);
const poisoned = (world) => world.poisoned.map(({ position }) => position.sequenceNumber);

describe("order: key", () => {
  test("keys run side by side up to concurrency, each in order, and a healthy batch stores nothing", async () => {
    const world = new World({ order: "key", concurrency: 2 });
    const [seen, running] = [[], new Set()];
    let most = 0;
    const process = world.process(async ({ sequenceNumber, partitionKey }) => {
      most = Math.max(most, running.add(partitionKey).size);
      await world.sleep(20);
      running.delete(partitionKey);
      seen.push(sequenceNumber);
    });
    await (process.batch(0, 8), world.advance(1_000));
    const { writes } = world.table;
    await (process.batch(9, 17), world.advance(1_000));
    expect([most, world.table.writes]).toEqual([2, writes]);
    expect(seen.filter((n) => n % 3 === 1)).toEqual([1, 4, 7, 10, 13, 16]);
    expect(seen).toHaveLength(18);
  });

  test("a held key holds only itself, and what the others finished is not run again, even by another process", async () => {
    const world = new World({ order: "key" });
    const seen = [];
    let down = true;
    const handler = ({ sequenceNumber }) =>
      down && sequenceNumber === 3 ? Promise.reject(refused()) : seen.push(sequenceNumber);
    const first = world.process(handler);
    const held = first.batch(0, 8);
    await world.advance(20_000);
    expect([held.state, seen.toSorted()]).toEqual(["pending", [0, 1, 2, 4, 5, 7, 8]]);
    first.kill();
    down = false;
    const again = world.process(handler).batch(0, 8);
    await world.advance(5_000);
    expect([again.state, seen.slice(7)]).toEqual(["returned", [3, 6]]);
  });
});

describe("a batch handler", () => {
  async function run(handler, last = 99, ms = 60_000) {
    const [world, calls] = [new World({ bulk: true }), []];
    const process = world.process((events, context) => (calls.push(numbers(events)), handler(events, world, context)));
    const batch = process.batch(0, last);
    await world.advance(ms);
    return { world, calls, state: batch.state };
  }

  test("gets the whole batch in one call", async () => {
    expect(await run(() => ({ rowCount: 100 }))).toMatchObject({ calls: [range(0, 99)], state: "returned" });
  });

  test("a throw is narrowed down to the events that cause it, in few calls and in order", async () => {
    const written = [];
    const { world, calls, state } = await run((events) => {
      if (numbers(events).includes(37)) throw new PermanentError("bad");
      if (numbers(events).includes(80)) throw new Error("bug");
      written.push(...numbers(events));
    });
    expect([state, poisoned(world), written]).toEqual([
      "returned",
      [37, 80],
      range(0, 99).filter((n) => n !== 37 && n !== 80),
    ]);
    expect(calls.length).toBeLessThan(40);
  });

  test.each([
    ["events", (event) => event],
    ["ids", ({ id }) => id],
    ["events with errors", (event) => ({ event, error: new Error("bug") })],
  ])("failures returned as %s are tried alone, and the others never again", async (_shape, shape) => {
    const { world, calls } = await run(
      (events) => events.filter(({ sequenceNumber }) => sequenceNumber === 5).map(shape),
      9,
    );
    expect([calls, poisoned(world)]).toEqual([[range(0, 9), [5], [5], [5]], [5]]);
  });

  test("a list of anything else is not taken for success", async () => {
    const { world } = await run(() => [{ itemIdentifier: "0-1" }], 1);
    expect(world.poisoned.map(({ error }) => error.message)).toEqual(
      Array(2).fill("batch() returned something that is not one of its events"),
    );
  });

  test("an outage holds the batch whole, and sets nothing aside", async () => {
    const { world, calls, state } = await run((_events, world) =>
      world.signals.length < 4 ? Promise.reject(refused()) : undefined,
    );
    expect([state, world.poisoned, calls]).toEqual(["returned", [], Array(5).fill(range(0, 99))]);
  });

  test("an outage that is not recognised opens the breaker with at most nine set aside", async () => {
    const { world } = await run(() => Promise.reject(new Error("500")));
    expect([world.row.state, world.poisoned.length]).toEqual(["open", 9]);
  });
});
