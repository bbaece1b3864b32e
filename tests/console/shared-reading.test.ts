import { setImmediate } from "node:timers/promises";
import { History } from "../../tools/console/history";
import { Operations } from "../../tools/console/operations";
import { SharedReading } from "../../tools/console/shared-reading";

/** Each read waits for the test, and so does a request's patience. */
function rig(restMs = () => 1000, silence) {
  const reads = [];
  const timers = new Set();
  const clock = { time: 0, now: () => clock.time, after: (_, call) => (timers.add(call), () => timers.delete(call)) };
  const read = (context) => new Promise((resolve, reject) => reads.push({ ...context, resolve, reject }));
  const reading = new SharedReading(read, restMs, clock, silence);
  const ask = async () => {
    await setImmediate();
    const answer = reading.get();
    timers.forEach((call) => call());
    return answer;
  };
  return { reading, reads, clock, ask };
}

test("any number of tabs cause one read, and the next only after its rest", async () => {
  const { reading, reads, clock, ask } = rig((tookMs) => 2 * tookMs);
  const tabs = Array.from({ length: 20 }, () => reading.get());
  clock.time = 500;
  reads[0].resolve("first");
  expect(await Promise.all(tabs)).toEqual(Array(20).fill({ state: "ready", value: "first", at: 500 }));

  clock.time = 1499;
  await ask();
  expect(reads).toHaveLength(1);
  clock.time = 1500;
  expect([await ask(), await ask()]).toMatchObject([{ value: "first" }, { value: "first" }]);
  expect(reads).toHaveLength(2);
});

test("what was read is no longer shown once the stack has gone silent", async () => {
  const { reads, clock, ask } = rig(undefined, { afterMs: 5_000, error: "It hangs." });
  await ask();
  reads[0].resolve("well");
  expect(await ask()).toMatchObject({ value: "well" });
  clock.time = 1_000;
  expect(await ask()).toMatchObject({ value: "well" });
  clock.time = 6_000;
  expect(await ask()).toEqual({ state: "failed", error: "It hangs." });
  reads[1].resolve("back");
  expect(await ask()).toMatchObject({ value: "back" });
});

test("a failure is shown, and is tried again without a long rest", async () => {
  const { reads, clock, ask } = rig((tookMs) => 1000 + tookMs);
  expect(await ask()).toEqual({ state: "loading" });
  clock.time = 40_000;
  reads[0].reject(new Error("gone"));
  expect(await ask()).toEqual({ state: "failed", error: "gone" });
  clock.time = 41_000;
  await ask();
  reads[1].resolve("back");
  expect(await ask()).toMatchObject({ state: "ready", value: "back" });
});

test("a read that began before a change is never shown", async () => {
  const { reading, reads, ask } = rig();
  await ask();
  reading.expire();
  await ask();
  reads[1].resolve("after");
  reads[0].resolve("before");
  expect(await ask()).toMatchObject({ value: "after" });
  expect(reads.map(({ signal }) => signal.aborted)).toEqual([true, false]);
});

test("a part is shown only when there is no whole that still holds", async () => {
  const { reading, reads, ask } = rig();
  const partly = async (value) => {
    await ask();
    reads.at(-1).partly(value);
    return ask();
  };
  expect(await partly(1)).toMatchObject({ state: "partial", value: 1 });
  reads[0].resolve(10);
  await ask();
  reading.expire();
  expect(await partly(2)).toMatchObject({ state: "ready", value: 10 });
  reading.discard();
  expect(await partly(3)).toMatchObject({ state: "partial", value: 3 });
});

test("a long read stops when every tab has gone", async () => {
  const { reads, clock, ask } = rig();
  await ask();
  clock.time = 60_000;
  reads[0].partly(1);
  expect(reads[0].signal.aborted).toBe(false);
  clock.time = 120_000;
  reads[0].partly(2);
  expect(reads[0].signal.aborted).toBe(true);
});

test("the charts' history stays bounded, and has a gap where nobody looked", () => {
  const history = new History(1000);
  const record = (at) => history.record([{ label: "high", backlog: 1, retrying: 0 }], at);
  for (let at = 0; at <= 10_000; at++) record(at);
  expect(history.samples.get("high")).toHaveLength(240);
  record(110_000);
  expect(
    history.samples
      .get("high")
      .slice(-3)
      .map(({ backlog }) => backlog),
  ).toEqual([1, null, 1]);
});

test("an operation shows its progress, runs once for a group, and says how far it got if it fails", async () => {
  const operations = new Operations();
  const about = { title: "Redrive 10 items", total: 10 };
  const work = ({ onProgress, signal }) => {
    onProgress(4);
    return new Promise((_, reject) => signal.addEventListener("abort", () => reject(new Error("No more."))));
  };
  const { id } = operations.start("group", about, work);
  expect(() => operations.start("group", about, work)).toThrow("under way for the same items: Redrive 10 items");
  await setImmediate();
  expect(operations.list()).toMatchObject([{ done: 4, outcome: { state: "running" } }]);
  operations.stop(id);
  await operations.ended();
  expect(operations.list()[0].outcome).toMatchObject({
    state: "failed",
    summary: "It ended after 4 of 10. No more.",
  });
});
