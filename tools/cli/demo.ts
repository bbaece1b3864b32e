import { demoStack, QUOTES } from "../demo/demo-stack";
import { type Narrator, tellOfJobs, tellOfKeys, tellOfPriorities, tellOfTheStream } from "../demo/story";
import { Downstream } from "../drills/rig/downstream";
import type { Ledger } from "../drills/rig/ledger";
import { NeverHappened, Rig } from "../drills/rig/rig";
import { LocalStack } from "../local/stack";
import { stackFilePart } from "../plan/parts";
import { planStack } from "../plan/plan";
import { readStackFile, stackFilePath } from "../plan/stack-file";
import type { CommonOptions } from "./arguments";
import { ledgerTable } from "./drill";
import { narratorOn } from "./narrator";
import { headline } from "./plan";

export async function demo(options: CommonOptions): Promise<void> {
  const file = readStackFile(stackFilePath(options));
  const narrator = narratorOn(options.json ? process.stderr : process.stdout);
  const downstream = new Downstream();
  let stack: LocalStack | undefined;
  try {
    await downstream.become("up");
    narrator.chapter("Planning, with the real Pulumi program");
    const { file: changed, hasQuotes } = demoStack(file, downstream);
    const plan = stackFilePart(await planStack(changed));
    narrator.say(headline(plan));
    stack = await new LocalStack(plan).start();
    narrator.say(`${stack.apps.size} apps are running their deployment bundles, on Azurite and local stand-ins.`);

    const ledger = await tell(new Rig(stack, downstream), narrator, hasQuotes);
    narrator.chapter("The ledger, counted from what the downstream received");
    console.log(options.json ? JSON.stringify(ledger) : ledgerTable({ [file.stack]: ledger }));
    if (ledger.lost > 0 || ledger.outOfOrder > 0) process.exitCode = 1;
  } finally {
    await Promise.all([stack?.stop(), downstream.stop()]);
  }
}

async function tell(rig: Rig, narrator: Narrator, hasQuotes: boolean): Promise<Ledger> {
  const tiers = rig.tiers.filter((tier) => !hasQuotes || tier !== QUOTES.name);
  const high = tiers[0];
  const low = tiers.at(-1);
  const consumer = rig.consumers[0];
  try {
    if (high && low) await tellOfPriorities(rig, narrator, high, low);
    if (high) await tellOfKeys(rig, narrator, high);
    if (hasQuotes) await tellOfJobs(rig, narrator);
    if (consumer) await tellOfTheStream(rig, narrator, consumer);
  } catch (error) {
    if (!(error instanceof NeverHappened)) throw error;
    narrator.say(`Gave up waiting until ${error.message}.`);
    process.exitCode = 1;
  } finally {
    await rig.traffic.close();
  }
  return rig.ledger();
}
