import { randomUUID } from "node:crypto";
import { watchTiers } from "../../functions/runtime/watcher/stall-notice";
import { signalLine } from "../../functions/contract/signals";
import { devLine } from "../../tools/cli/dev-log";
import { printable } from "../../functions/runtime/errors/redact";
import { needsIn, problemOf } from "../../tools/operate/needs";
import { ItemStores, MemoryTable } from "../../tools/testing/storage";
import { retryRecord } from "../simulator/items";
import { START } from "../simulator/time";

const well = {
  name: "x",
  label: "x",
  atLeast: [],
  rates: [],
  warnings: [],
  state: "running",
  breaker: { state: "closed" },
  poisoned: 0,
  deadLetters: 0,
  oldestMs: 0,
  targetMs: 10_000,
  retentionMs: 100_000,
  retentionLeftMs: null,
  expired: 0,
};

test.each([
  ["tiers", { oldestMs: 11_000 }, /past its target of 10s/],
  ["tiers", { oldestMs: 11_000, rates: [{ text: "6/m" }] }, /target of 10s\. It is limited to 6\/m/],
  ["tiers", { oldestMs: 11_000, state: "shut" }, undefined],
  ["tiers", { state: "stopped" }, /stopped, though its breaker is not open/],
  ["tiers", { poisoned: 10, atLeast: ["poisoned"], label: "tier/x" }, /at least 10 poisoned.*list --app tier\/x`/],
  ["tiers", { breaker: { state: "half-open", errors: [] } }, /is on trial.*breaker close x/],
  ["consumers", { retentionLeftMs: 60_000 }, undefined],
  ["consumers", { retentionLeftMs: 40_000, state: "paused" }, /drops its oldest unread event in 40s/],
  ["consumers", { expired: 3 }, /3 events expired/],
])("among the %s, %j needs %s", (kind, change, problem) => {
  const found = needsIn({
    tiers: [],
    consumers: [],
    unrouted: null,
    unknown: [],
    [kind]: [{ ...well, ...change }],
  }).map(problemOf);
  expect(found).toEqual(problem ? [expect.stringMatching(problem)] : []);
});

test("printable JSON is the same JSON, with nothing that a terminal acts on", () => {
  const text = "é\x1b[2J\x7f\x9b\u202e\r\u{e0041}";
  expect(JSON.parse(printable(JSON.stringify(text)))).toBe(text);
  expect(printable(text)).toBe("é\\u001b[2J\\u007f\\u009b\\u202e\\u000d\\udb40\\udc41");
});

test("a stall is logged once a minute while it lasts, and announced once", async () => {
  const table = new MemoryTable();
  const loggedAt = [];
  const publish = jest.fn();
  const { parking } = new ItemStores({ clock: { now: () => START }, newId: randomUUID });
  const tier = { name: "high", store: parking };
  await tier.store.put(retryRecord(1, { failingSince: -5_000, dueAt: 3_600_000 }));
  for (let now = 0; now <= 150_000; now += 15_000) {
    const ports = {
      table,
      clock: { now: () => START + now },
      publish,
      emit: () => loggedAt.push(now),
      newId: () => "id",
    };
    await watchTiers({ app: "app", stalledForMs: 1_000 }, [tier], ports);
  }
  expect(loggedAt).toEqual([0, 60_000, 120_000]);
  expect(publish.mock.calls.length).toEqual(1);
});

test.each([
  [{ signal: "retrying", id: "a", dueAt: "noon", error: "down" }, "will retry a at noon: down"],
  [{ signal: "stalled", name: "high", error: "down" }, "high is stalled (down): see `switchyard status --local`"],
  [{ signal: "internal-error", error: "oops", frame: "at f" }, "a bug in Switchyard is holding an item: oops (at f)"],
])("dev puts %j into words", (signal, words) => {
  expect(devLine(`[app] ${signalLine("app", signal)}`)).toBe(`[app] ${words}`);
});
