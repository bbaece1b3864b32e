/** The bill's counts and Standard's ceiling, against what the real runtime does in the simulator. */
import { messagesPerSecondOf } from "../../tools/plan/limits";
import { systemParts } from "../../tools/plan/parts";
import { usageOf } from "../../tools/plan/usage";
import { planOf } from "../helpers/project";
import { Stack } from "../simulator/stack";

const JOB_SECONDS = 0.05;
const MEASURED_SECONDS = 120;
const TWO = { tiers: ["a", "b"] };
const LIMITED = { tiers: ["a", "b"].map((name) => ({ name, perKey: { concurrency: 4, rate: "10/s" } })) };
const POOL = { tiers: ["a", "b", "c", "d"], scheduling: "strict" };
const STREAM = { stream: { partitions: 4, consumers: [{ name: "orders" }] } };

// The simulator has no listings of 0.3.0's blobs or of checkpoints, so listings are not compared.
const MEASURES = {
  tableCalls: /^table /,
  busOperations: /^broker (send|deliver|receiveNow|complete|browse)$/,
  blobCalls: /^blob (read|write)$/,
};

const plans = new Map();
async function partOf(config) {
  if (!plans.has(config)) plans.set(config, systemParts(await planOf(config))[0]);
  return plans.get(config);
}

function stackUnder(config, perSecond) {
  const systems = config.stream ? { stream: { partitions: 4 } } : { queue: config };
  const handler = () => stack.sleep(1000 * JOB_SECONDS);
  const stack = new Stack({ ...systems, seed: 1, instances: 1, coldStartMs: 0, handler });
  const tiers = config.tiers?.map((tier) => tier.name ?? tier);
  const send = (n) => {
    if (!tiers) return stack.stream.send(n % 4, {});
    const message = { id: `m${n}`, body: {}, key: config === LIMITED ? `customer-${n % 101}` : undefined };
    stack.producer.send(tiers[n % tiers.length], message).catch(() => undefined);
  };
  const keepSending = async (beganAt) => {
    for (let sent = 0; ; await stack.sleep(10)) while (sent < (perSecond * (stack.now - beganAt)) / 1000) send(sent++);
  };
  if (perSecond > 0) void keepSending(stack.now);
  return stack;
}

test.each([
  ["two idle tiers", TWO, 0],
  ["two tiers", TWO, 2],
  ["remember", { ...TWO, remember: "1d" }, 2],
  ["limits for each key", LIMITED, 2],
  ["a pool", POOL, 2],
  ["an idle stream", STREAM, 0],
  ["a stream", STREAM, 2],
])("the counts for %s are within a quarter of the runtime's", async (_what, config, perSecond) => {
  const usages = usageOf(await partOf(config), perSecond > 0 ? { perSecond, jobSeconds: JOB_SECONDS } : undefined);
  const stack = stackUnder(config, perSecond);
  await stack.advance("70s");
  stack.azure.calls.clear();
  stack.signals.length = 0;
  await stack.advance(1000 * MEASURED_SECONDS);

  const callsLike = (names) => [...stack.azure.calls].reduce((sum, [name, n]) => sum + (names.test(name) ? n : 0), 0);
  const counts = Object.entries(MEASURES).map(([measure, names]) => [measure, callsLike(names)]);
  const misses = [...counts, ["logLines", stack.signals.length]]
    .map(([measure, seen]) => ({
      measure,
      seen,
      priced: MEASURED_SECONDS * usages.reduce((sum, usage) => sum + (usage[measure] ?? 0), 0),
    }))
    .filter(({ seen, priced }) => Math.abs(priced - seen) > seen / 4);
  expect(misses).toEqual([]);
});

describe.each([
  ["two tiers", TWO],
  ["a pool of four", POOL],
])("Standard with %s", (_what, config) => {
  async function refusalsAt(shareOfCeiling) {
    const stack = stackUnder(config, shareOfCeiling * messagesPerSecondOf(await partOf(config)));
    await stack.advance("10s");
    return stack.azure.refusals.length;
  }

  test("carries a little less than its stated ceiling", async () => expect(await refusalsAt(0.9)).toBe(0));

  test("throttles a quarter more", async () => expect(await refusalsAt(1.25)).toBeGreaterThan(0));
});
