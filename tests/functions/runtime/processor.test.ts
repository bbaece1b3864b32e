import { PermanentError } from "../../../functions";
import { fail, NEVER, refused, START, World } from "./world";

const HOUR = 3_600_000;

test("a fault gets three tries, with backoff, and is then set aside", async () => {
  const world = new World();
  const tries = [];
  const job = world.process((_, { attempt }) => (tries.push([attempt, world.now - START - 4]), fail())).message(1);
  await world.advance(5_000);
  expect(tries).toEqual([
    [1, 0],
    [2, 200],
    [3, 600],
  ]);
  expect(job.state).toBe("aside");
  expect(world.poisoned).toMatchObject([{ id: "m1", reason: "attempts", attempts: 3, error: { message: "bug" } }]);
});

test.each([undefined, null, "text", 7])("throwing %p is a failure too", async (thrown) => {
  const world = new World();
  const job = world.process(() => Promise.reject(thrown)).message(1);
  await world.advance(5_000);
  expect(job.state).toBe("aside");
});

test("a permanent error is set aside at once, with the bytes as they came", async () => {
  const world = new World();
  world.process((item) => (item.bytes.fill(0), fail(new PermanentError("no")))).message(1);
  await world.advance(100);
  expect(world.poisoned).toMatchObject([{ reason: "permanent", attempts: 1, body: btoa("{}") }]);
});

test("an outage spends no attempts", async () => {
  const world = new World();
  const attempts = [];
  const job = world.process((_, { attempt }) => attempts.push(attempt) < 8 && fail(refused())).message(1);
  await world.advance(100_000);
  expect([job.state, attempts]).toEqual(["done", [1, 1, 1, 1, 1, 1, 1, 1]]);
});

test("throttling honours retry-after, and never counts against the breaker", async () => {
  const world = new World({ breaker: { failures: 1 } });
  const times = [];
  const throttled = new Error("slow down", {
    cause: new Response(null, { status: 429, headers: { "Retry-After": "45" } }),
  });
  const job = world.process(() => times.push(world.now) < 6 && fail(throttled)).message(1);
  await world.advance(300_000);
  expect([job.state, times[5] - times[4] >= 45_000, world.row]).toEqual(["done", true, undefined]);
});

test("a handler that answers its abort by returning has still failed", async () => {
  const world = new World({ timeoutMs: 1_000 });
  world.process((_, { signal }) => new Promise((resolve) => signal.addEventListener("abort", resolve))).message(1);
  await world.advance(10_000);
  expect(world.poisoned).toMatchObject([{ attempts: 3, error: { name: "TimeoutError" } }]);
});

test("a handler that ignores its abort is not run again beside itself: its process ends", async () => {
  const world = new World({ timeoutMs: 1_000 });
  const handler = jest.fn(() => NEVER);
  const process = world.process(handler);
  process.message(1);
  await world.advance(1_900);
  expect(process.alive).toBe(true);
  await world.advance(200);
  expect([process.alive, handler.mock.calls.length]).toEqual([false, 1]);
});

test("a probe decides what is an outage", async () => {
  const [down, up] = [new World(), new World()];
  const held = down
    .process(
      () => fail(),
      () => false,
    )
    .message(1);
  const blamed = up
    .process(
      () => fail(refused()),
      () => true,
    )
    .message(1);
  await Promise.all([down.advance(100_000), up.advance(100_000)]);
  expect([held.state, blamed.state]).toEqual(["pending", "aside"]);
});

test("if the poison store is down the item is held, and its handler is not run again", async () => {
  const world = new World();
  const handler = jest.fn(() => ((world.storageDown = true), fail(new PermanentError("no"))));
  const job = world.process(handler).message(1);
  await world.advance(200_000);
  expect(job.state).toBe("pending");
  world.storageDown = false;
  await world.advance(40_000);
  expect([job.state, handler.mock.calls.length]).toEqual(["aside", 1]);
});

test("an invocation hands its item back before the host would time it out", async () => {
  const world = new World();
  const job = world.process(() => fail(refused())).message(1);
  await world.advance(HOUR, () => job.state !== "pending");
  expect(job.state).toBe("threw Held");
});

test("no more than `concurrency` handlers run at once", async () => {
  const world = new World({ concurrency: 2 });
  let [running, most] = [0, 0];
  const process = world.process(async () => {
    most = Math.max(most, ++running);
    await world.sleep(10);
    running--;
  });
  const jobs = [1, 2, 3, 4, 5].map((n) => process.message(n));
  await world.advance(100);
  expect([most, jobs.map(({ state }) => state)]).toEqual([2, Array(5).fill("done")]);
});

describe("an item that always draws an outage error", () => {
  test("is set aside once others, on any instance, have kept succeeding for stalledFor", async () => {
    const world = new World();
    const [stuck, healthy] = [world.process(() => fail(refused())), world.process(() => {})];
    const job = stuck.message(0);
    for (let n = 1; job.state === "pending" && n < 400; n++) {
      healthy.message(n);
      await world.advance(1_000);
    }
    expect(world.now - START).toBeGreaterThan(120_000);
    expect([world.poisoned[0]?.reason, world.row]).toEqual(["stubborn", undefined]);
  });

  test("is not blamed for a real outage with a success at each end", async () => {
    const world = new World();
    let down = true;
    const process = world.process(async ({ id }) => {
      if (id !== "m0" || !down) return;
      await world.sleep(25_000);
      throw refused();
    });
    const job = process.message(0);
    await world.advance(26_000);
    process.message(1);
    await world.advance(118_000);
    down = false;
    for (let n = 2; n < 80; n++) await (process.message(n), world.advance(1_000));
    expect([job.state, world.poisoned]).toEqual(["done", []]);
  });
});

describe("crashes", () => {
  test("only the message that kills the process while alone is set aside", async () => {
    const world = new World();
    const waiting = new Set([1, 2, 3]);
    let deliveries = 0;
    while (waiting.size > 0 && ++deliveries < 10) {
      const process = world.process(({ id }, _, self) =>
        id === "m2"
          ? world
              .sleep(5)
              .then(self.kill)
              .then(() => NEVER)
          : world.sleep(50).then(() => self.alive || NEVER),
      );
      for (const n of waiting) void process.message(n, deliveries).settled.then(() => waiting.delete(n));
      await world.advance(5_000);
    }
    expect([deliveries, world.poisoned]).toMatchObject([5, [{ id: "m2", reason: "crash" }]]);
    expect(await world.table.list("crashes")).toEqual([]);
  });

  test("any number of orderly stops leaves a long job unsuspected", async () => {
    const world = new World();
    const handler = jest.fn(() => NEVER);
    for (let delivery = 1; delivery <= 8; delivery++) {
      const process = world.process(handler);
      process.message(1, delivery);
      await world.advance(1_000);
      void process.interrupt().then(process.kill);
      await world.advance(1_000);
    }
    expect([handler.mock.calls.length, world.poisoned]).toEqual([8, []]);
  });
});
