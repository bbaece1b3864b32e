import { type Check, failuresIn } from "../checks/check";
import { runChecks } from "../checks/list";
import { explain } from "../operate/explain";
import { sourceAt } from "../operate/locate";
import type { Target } from "../operate/target";
import { consumersOf, tiersOf, workloadsNamed, workloadsOf } from "../operate/workloads";
import { partFor } from "../plan/parts";
import { planStack } from "../plan/plan";
import { ENVIRONMENT_UNREAD, readStackFile } from "../plan/stack-file";
import { operating, type OperatorOptions } from "./operating";
import { confirm, print } from "./terminal";

export interface VerifyOptions extends OperatorOptions {
  readonly breaker?: string | true;
  readonly wait: number;
}

const MARKS = { ok: "ok     ", failed: "FAILED ", skipped: "skipped" };

export function verify(options: VerifyOptions): Promise<void> {
  const { breaker, wait: patienceMs } = options;
  const file = readStackFile(sourceAt(options).stackFile);
  const work = async (target: Target): Promise<void> => {
    const { outputs } = target;
    const leastUrgent = consumersOf(outputs)[0] ?? tiersOf(outputs).at(-1);
    const appToStop =
      typeof breaker === "string" ? workloadsNamed(workloadsOf(outputs), breaker)[0] : breaker && leastUrgent;
    if (appToStop) await confirm(`Stop ${appToStop.key} for a minute or so, and send its notices?`, options);

    console.error("Planning the stack file, and sending canaries.");
    const plan = partFor(await planStack(file), outputs);
    if (file.usesEnvironment) console.error(ENVIRONMENT_UNREAD);
    const checks = await runChecks({ target, plan, patienceMs }, { appToStop, explain });
    const failed = failuresIn(checks).length;
    if (failed > 0) process.exitCode = 1;
    print(options, { failed, checks }, () =>
      [...checks.map(describeCheck), `${failed || "Nothing"} failed.`].join("\n"),
    );
  };
  return operating(options, work, Boolean(breaker));
}

export function describeCheck({ check, result, detail }: Check): string {
  return `${MARKS[result]} ${check}${detail ? `\n        ${detail}` : ""}`;
}
