/** Handlers that have a bug, do not await, or end their process. None may lose an item or harm its neighbours. */
import { UNROUTED } from "../../functions/contract/routing";
import { type Drill, ORDERS, ordersWith } from "./drill";
import type { Sent } from "./rig/ledger";
import type { Fault } from "./rig/payload";
import type { Rig } from "./rig/rig";

const HIGH = "high";

/** Resolves once the downstream is at work on all of them. */
async function startLongJobs(rig: Rig): Promise<Sent[]> {
  const before = rig.downstream.began.length;
  const jobs = await rig.traffic.messages(HIGH, 4, () => ({ workMs: [3_000] }));
  await rig.until("the long jobs start", () => rig.downstream.began.length >= before + jobs.length);
  return jobs;
}

function beganOnce(rig: Rig, jobs: readonly Sent[]): boolean {
  return jobs.every(({ ref }) => rig.downstream.began.filter((each) => each === ref).length === 1);
}

export const HANDLER_DRILLS = {
  redrive: {
    fault: "a handler with a bug is fixed, and its poison redriven",
    consumers: [...ordersWith(), { name: "audit", handler: "fixed.ts", maxInstances: 1 }],
    tiers: [
      { name: "high", maxInstances: 1 },
      { name: "low", maxInstances: 1 },
    ],
    async run({ rig, check, deployFix }) {
      const buggy = (index: number): Fault | undefined =>
        index % 9 === 4 ? { handler: "reject-until-fixed" } : undefined;
      await Promise.all([rig.traffic.events(100, buggy), rig.traffic.messages("high", 40, buggy)]);
      await rig.drained();
      const records = await rig.poison();
      check("the bug poisoned 15 items", records.length === 15);

      await deployFix();
      await rig.redrive(ORDERS, "high");
      await rig.drained();

      const { duplicates } = await rig.ledger();
      const ids = (items: readonly { id: string }[]): string => String(items.map(({ id }) => id).sort());
      const at = (name: string): number => rig.downstream.arrivals.filter(({ app }) => app === name).length;
      check(
        "each is handled once, with its id",
        duplicates === 0 && ids(rig.downstream.arrivals.filter(({ redriven }) => redriven)) === ids(records),
      );
      check(
        "other consumers and tiers see nothing",
        at("audit") === 100 && at("low") === 0 && rig.subscription(UNROUTED).size === 0,
      );
    },
  },

  "missing-await": {
    fault: "beside long jobs, a call that was not awaited rejects; then a timer throws",
    tiers: [{ name: HIGH, maxInstances: 1, lockDuration: "10s" }],
    consumers: ordersWith({ maxInstances: 1 }),
    remember: "1h",
    runsInPool: true,
    async run({ rig, check }) {
      const lines: string[] = [];
      rig.stack.on("line", (line) => lines.push(line));
      await rig.app(HIGH).scaleTo(1);
      const careless = async (handler: Fault["handler"], records: number): Promise<Sent[]> => {
        const jobs = await startLongJobs(rig);
        await Promise.all([
          rig.traffic.messages(HIGH, 1, () => ({ handler })),
          rig.traffic.events(1, () => ({ handler })),
        ]);
        await rig.until("both items have a record", async () => (await rig.poison()).length === records);
        await rig.untilHandled(jobs);
        return jobs;
      };
      const pidsOf = (items: Sent[]): Set<unknown> => new Set(rig.arrivalsOf(items).map(({ pid }) => pid));

      const jobs = [...(await careless("reject-later", 2)), ...(await careless("throw-later", 4))];
      check("a rejection leaves the process running", pidsOf(jobs).size === 1);
      check("no long job starts again", beganOnce(rig, jobs));
      await rig.until("the process ends", () =>
        lines.some((line) => /messages-.*Ending the process: Uncaught/.test(line)),
      );
      const records = await rig.poison();
      check(
        "only they are poisoned, as unfinished",
        records.every(({ reason }) => reason === "unfinished"),
      );
      check(
        "the log has their errors",
        lines.some((line) => line.includes("could not write")),
      );
      check("it has no body", !lines.some((line) => /reject-later|throw-later/.test(line)));

      await rig.redrive(HIGH, ORDERS);
      await rig.untilHandled(rig.traffic.sent, "a redrive runs them, although their ids are remembered as done");
    },
  },

  "crash-loop": {
    fault: "one event exits the process, another spins the CPU",
    consumers: ordersWith({ batchSize: 20, timeout: "1500ms" }),
    async run({ rig, expectPoisoned }) {
      const faults = new Map<number, Fault>([
        [40, { handler: "exit" }],
        [81, { handler: "spin" }],
      ]);
      const sent = await rig.traffic.events(200, (index) => faults.get(index));
      expectPoisoned([...faults.keys()].map((index) => sent[index]));
    },
  },
} satisfies Record<string, Drill>;
