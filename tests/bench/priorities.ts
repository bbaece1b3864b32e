/** One workload under each way of running priorities, each with the same 16 handlers in all. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { QueueProducer } from "../../functions/azure/producer";
import { LocalStack } from "../../tools/local/stack";
import { planStack } from "../../tools/plan/plan";

const LOW = 5_000;
const HIGH = 100;
const HIGH_EVERY_MS = 40;

const HANDLER = `
  import { setTimeout } from "node:timers/promises";
  export default async (message, { log }) => {
    const waited = Date.now() - message.enqueuedAt;
    await setTimeout(20);
    log("took", message.json().kind, waited, Date.now());
  };`;

const handler = "handler.js";
export const SETUPS = {
  "One FIFO subscription": { tiers: [{ name: "all", match: "*", handler }] },
  "Dedicated apps (4 + 12)": {
    tiers: [
      { name: "high", handler, concurrency: 4 },
      { name: "low", handler, concurrency: 12 },
    ],
  },
  "Strict pool": { scheduling: "strict", pool: { handler }, tiers: [{ name: "high" }, { name: "low" }] },
  "Weighted pool (3 : 1)": {
    scheduling: "weighted",
    pool: { handler },
    tiers: [{ name: "high", weight: 3 }, { name: "low" }],
  },
};

export async function measure(setup) {
  const root = mkdtempSync(join(tmpdir(), "switchyard-bench-"));
  writeFileSync(join(root, handler), HANDLER);
  const config = {
    "azure-native:location": "westeurope",
    ...Object.fromEntries(Object.entries(setup).map(([key, value]) => [`switchyard:${key}`, value])),
  };
  const stack = await new LocalStack(await planStack({ stack: "bench", root, config })).start();
  const handled = [];
  stack.on("line", (line) => {
    const [, kind, waitedMs, at] = /took (\w+) (\d+) (\d+)/.exec(line) ?? [];
    if (kind) handled.push({ kind, waitedMs: Number(waitedMs), at: Number(at) });
  });
  const tiers = setup.tiers.map(({ name }) => name);
  const producer = new QueueProducer({ connectionString: stack.addresses.serviceBus }, tiers);
  const send = (kind, count) =>
    producer.send(tiers.includes(kind) ? kind : tiers[0], Array(count).fill({ body: { kind } }));
  const until = async (count) => {
    for (const deadline = Date.now() + 120_000; handled.length < count; await setTimeout(20)) {
      if (Date.now() > deadline) throw new Error(`only ${handled.length} of ${count} messages were handled`);
    }
  };

  try {
    // Opens the links, so that no wait below is a cold start.
    await Promise.all([send("high", 50), send("low", 500)]);
    await until(550);
    handled.length = 0;

    await send("low", LOW);
    for (let count = 0; count < HIGH; count++) await Promise.all([send("high", 1), setTimeout(HIGH_EVERY_MS)]);
    await until(LOW + HIGH);
    const waits = handled
      .splice(0)
      .filter(({ kind }) => kind === "high")
      .map(({ waitedMs }) => waitedMs)
      .sort((a, b) => a - b);

    await send("low", LOW);
    await until(LOW);
    return {
      highP99Ms: waits[Math.ceil(HIGH * 0.99) - 1],
      perSecond: (1000 * (LOW - 1)) / (handled.at(-1).at - handled[0].at),
    };
  } finally {
    await producer.close();
    await stack.stop();
    rmSync(root, { recursive: true });
  }
}
