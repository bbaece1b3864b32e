import { readFileSync } from "node:fs";
import { join } from "node:path";
import { jobTime, loadRate } from "../../tools/cli/arguments";
import { TYPES } from "../../tools/plan/arm/kinds";
import { costOf } from "../../tools/plan/cost";
import { limitsOf } from "../../tools/plan/limits";
import { warningsOf } from "../../tools/plan/warnings";
import { cli, planOf, ROOT, stackFile } from "../helpers/project";

const MANUAL = readFileSync(join(ROOT, "docs", "cost.md"), "utf8");

test("the manual's example is what plan prints, and ends on what Standard cannot carry", async () => {
  const [, command, shown] = /```console\n\$ switchyard (.*)\n([^`]*)```/.exec(MANUAL);
  const path = stackFile({ tiers: ["high", "low"], remember: "1d" });
  const { code, stdout } = await cli(...command.split(" "), "--config", path);
  for (const passage of shown.split("…\n")) expect(stdout).toContain(passage);
  expect(stdout).toMatch(/Set sku: premium.*about \$1,\d{3} a month\.\n$/);
  expect(code).toBe(0);
});

test("the manual's table is the model's", async () => {
  const plan = await planOf({ tiers: ["high"] });
  const totalAt = (perSecond) => costOf(plan, perSecond && { perSecond, jobSeconds: 0.1 }).monthly;
  const rows = [...MANUAL.matchAll(/^\| `(\S+)` +\| \$([\d,]+) /gm)];
  expect(rows).toHaveLength(4);
  for (const [, rate, dollars] of rows)
    expect(dollars).toBe(Math.round(totalAt(loadRate(rate)) - totalAt(undefined)).toLocaleString("en-US"));
});

describe("a stack with every kind of limit", () => {
  let plan;
  const limitAt = (jobSeconds, name) => limitsOf(plan, jobSeconds).find((each) => each.name === name)?.perSecond;
  beforeAll(async () => {
    plan = await planOf({
      remember: "1d",
      discard: ["old"],
      tiers: [
        { name: "high", maxInstances: 260, concurrency: 4, timeout: "1m" },
        { name: "mail", rate: "600/m" },
        { name: "gone", maxInstances: 1, draining: true },
      ],
      stream: {
        partitions: 8,
        consumers: [{ name: "a" }, { name: "b", order: "key", maxInstances: 2 }, { name: "c" }, { name: "d" }],
      },
    });
  });

  test.each([
    ["Standard Service Bus", 166],
    ["the slots of messages-tier-high", 2080],
    ["the rate of messages-tier-mail", 10],
    ["the slots of messages-tier-gone", undefined],
    ["the timeout of messages-tier-high", undefined],
    ["Standard Event Hubs", 500],
    ["the slots of events-consumer-a", 16],
    ["the slots of events-consumer-b", 64],
    ["the storage account", 20_000 / 7],
    // A message takes a quarter of a core, and an event three eighths and a sixteenth.
    ["the region's 250 cores", 250 / (0.5 * 0.6875)],
  ])("with jobs of half a second, %s allows %p a second", (name, perSecond) => {
    expect(limitAt(0.5, name)).toBe(perSecond);
  });

  test("the lowest comes first", () => expect(limitsOf(plan, 0.5)[0].name).toBe("the rate of messages-tier-mail"));

  test("a job that outlasts its timeout is never carried", () => {
    expect(limitAt(90, "the timeout of messages-tier-high")).toBe(0);
  });

  test("is warned of its cores and of discard", () => {
    expect(warningsOf(plan)).toEqual([
      expect.stringMatching(/ask for 3\d\d cores.*gives 250/),
      expect.stringMatching(/^discard lets `pulumi up` delete old /),
    ]);
  });
});

test("too many cores are the last word, with no --load too", async () => {
  const { code, stdout } = await cli("plan", "--config", stackFile({ tiers: [{ name: "high", maxInstances: 280 }] }));
  expect(stdout).toMatch(/Every policy passes\.\nWarning: The apps ask for 281 cores.*\n$/);
  expect(code).toBe(0);
});

describe("role assignments", () => {
  const planWith = (count) => ({
    resources: Array.from({ length: count }, (_, n) => ({
      type: TYPES.roleAssignment,
      inputs: { principalId: `operator-${n % 10}` },
      outputs: {},
    })),
  });

  test("past half of a subscription's, a group is suggested", () => {
    expect(warningsOf(planWith(2_000))).toEqual([]);
    expect(warningsOf(planWith(2_898))).toEqual([expect.stringMatching(/makes 2,898 .* 4,000 .*name one group/)]);
  });
});

test.each([
  ["30", 30],
  ["30/s", 30],
  ["0.5/S", 0.5],
  [" 600 / min ", 10],
  ["7200/h", 2],
  ["86400/day", 1],
  ["50/10s", 5],
])("the rate %j is %d a second", (text, perSecond) => expect(loadRate(text)).toBe(perSecond));

test.each(["", "0", "0/s", "-5", "fast", "1,000", "1e3", "30s", "30/", "30/0s", "5/month", "Infinity", "100001/s"])(
  "the rate %j is refused",
  (text) => expect(() => loadRate(text)).toThrow(/such as 30\/s/),
);

test.each(["200", "0s", "-1s", "0.1ms", "soon"])("the job time %j is refused", (text) => {
  expect(() => jobTime(text)).toThrow(/Use a duration/);
});

test.each([
  [["--peak", "300"], /need --load/],
  [["--job-time", "1s"], /need --load/],
  [["--load", "30", "--peak", "600/m"], /--peak is 10 a second, which is below the --load of 30/],
])("plan %j is bad input", async (args, message) => {
  const { code, stderr } = await cli("plan", ...args);
  expect(stderr).toMatch(message);
  expect(code).toBe(2);
});

test("a batch handler's rate counts calls, and it is not told to use a batch handler", async () => {
  const stream = { consumers: [{ name: "bulk", handler: "bulk.ts", rate: "10/s" }] };
  const limits = limitsOf(await planOf({ stream }, { "bulk.ts": "export const batch = () => {};" }), 0.01);
  expect(limits.find(({ kind }) => kind === "rate").perSecond).toBe(1_000);
  expect(limits.find(({ kind }) => kind === "slots").remedy).not.toContain("batch handler");
});
