import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SETTLING_MS } from "../../functions/contract/timing";
import { LocalStack } from "../local/stack";
import { planStack } from "../plan/plan";
import type { StackFile } from "../plan/stack-file";
import { controlCode, controlPlan } from "./control";
import type { Drill, DrillOptions, Stage } from "./drill";
import { HANDLER_DRILLS } from "./handler-drills";
import { QUEUE_DRILLS } from "./queue-drills";
import { Downstream } from "./rig/downstream";
import { type Ledger, storedAmong, type Sent } from "./rig/ledger";
import { bodiesOf, NeverHappened, Rig } from "./rig/rig";
import { PARTITIONS, stackFileOf, writeHandler } from "./stack-file";
import { STREAM_DRILLS } from "./stream-drills";

export const DRILLS: Readonly<Record<string, Drill>> = { ...STREAM_DRILLS, ...QUEUE_DRILLS, ...HANDLER_DRILLS };

export interface DrillResult extends Ledger {
  readonly deadLettered: number;
  readonly checks: readonly { readonly claim: string; readonly holds: boolean }[];
}

const INSTANCES = 2;

export async function runDrill(drill: Drill, options: DrillOptions = {}): Promise<DrillResult> {
  const { control = false, mode, log } = options;
  const root = mkdtempSync(join(tmpdir(), "switchyard-drill-"));
  const downstream = new Downstream();
  let rig: Rig | undefined;
  try {
    await downstream.become("up");
    writeHandler(join(root, "handler.ts"), false, options);
    writeHandler(join(root, "fixed.ts"), true, options);
    const fileOf = (changes?: Partial<Drill>): StackFile =>
      stackFileOf({ ...drill, ...changes }, root, downstream, options);
    const file = fileOf();
    const plan = await planStack(file);
    const stack = new LocalStack(control ? controlPlan(plan) : plan, {
      instances: drill.scales ? "auto" : INSTANCES,
      ...(control && { code: controlCode }),
    });
    const counts = { stops: 0, crashes: 0 };
    stack.on("state", (app, state) => (counts.stops += Number(state === "Stopped" && !app.endsWith("-watcher"))));
    stack.on("crash", () => counts.crashes++);
    stack.on("line", (line) => log?.(line));
    rig = new Rig(await stack.start(), downstream);
    rig.traffic.keyed = mode === "key";
    // A control run has no watcher, which would send the dead letters back.
    if (control) await stack.apps.get("messages-queue-watcher")?.shutDown();

    const disrupt: Stage["disrupt"] = async (action) => {
      counts.crashes++;
      await action;
    };
    const deploy = async (changed: StackFile): Promise<void> => disrupt(stack.deploy(await planStack(changed)));
    return await perform(drill, () => counts.stops + counts.crashes, {
      rig,
      control,
      disrupt,
      stops: () => counts.stops,
      deployTiers: (tiers) => deploy(fileOf({ tiers })),
      deployConsumers: (consumers) =>
        deploy({ ...fileOf({ consumers }), now: new Date(Date.now() - SETTLING_MS).toISOString() }),
      deployFix() {
        writeHandler(join(root, "handler.ts"), true, options);
        return deploy(file);
      },
    });
  } finally {
    await rig?.traffic.close();
    await rig?.stack.stop();
    await downstream.stop();
    rmSync(root, { recursive: true });
  }
}

async function perform(
  drill: Drill,
  disruptions: () => number,
  stage: Omit<Stage, "check" | "expectPoisoned">,
): Promise<DrillResult> {
  const { rig } = stage;
  const checks: DrillResult["checks"][number][] = [];
  const check: Stage["check"] = (claim, holds) => void checks.push({ claim, holds });
  let expected: readonly (Sent | undefined)[] = [];
  try {
    await drill.run({ ...stage, check, expectPoisoned: (items) => (expected = items) });
    await rig.drained(drill.successor ? [drill.successor] : undefined);
  } catch (error) {
    if (!(error instanceof NeverHappened)) throw error;
    check(error.message, false);
  }

  const ledger = await rig.ledger();
  const poisoned = storedAmong(rig.traffic.sent, bodiesOf(await rig.poison()));
  const inHand = drill.consumers
    ? PARTITIONS * (drill.consumers[0]?.batchSize ?? 100)
    : INSTANCES * ((drill.pool ?? drill.tiers?.[0])?.concurrency ?? 16);
  // Between a successor's promotion and the other's end, both write on purpose.
  const refsOf = (writer: string): string[] =>
    rig.downstream.arrivals.filter((each) => each.writer === writer).map(({ ref }) => ref);
  const old = new Set(refsOf(""));
  const overlap = new Set(drill.successor ? refsOf(drill.successor).filter((ref) => old.has(ref)) : []).size;
  check("nothing is lost", ledger.lost === 0);
  check("nothing is out of order", ledger.outOfOrder === 0);
  check("nothing is dead-lettered", rig.deadLettered === 0);
  check(
    `exactly the ${expected.length} expected are poisoned`,
    ledger.poisoned === expected.length && expected.every((item) => item && poisoned.includes(item)),
  );
  check(
    `at most ${disruptions() * inHand} duplicates, for ${disruptions()} crashes and stops${overlap ? `, besides the ${overlap} that both consumers wrote` : ""}`,
    ledger.duplicates - overlap <= disruptions() * inHand,
  );
  return { ...ledger, deadLettered: rig.deadLettered, checks };
}
