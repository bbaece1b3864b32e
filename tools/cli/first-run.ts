import type { Command } from "commander";
import { rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { printable } from "../../functions/runtime/errors/redact";
import type { Check } from "../checks/check";
import { abandon, deployed, exercise } from "../checks/first-run";
import { reportOf } from "../checks/report";
import { groupsLeft, type Login, onAzure, onThisMachine, signedIn } from "../checks/throwaway/hosts";
import { Project } from "../checks/throwaway/project";
import type { Finding } from "../doctor/finding";
import { explain } from "../operate/explain";
import { TYPES } from "../plan/arm/kinds";
import { idleCostOf, runningCostsOf } from "../plan/cost";
import { nodesOf } from "../plan/graph";
import type { Plan } from "../plan/plan";
import { InputError } from "../plan/stack-file";
import { confirm, interrupted } from "./terminal";
import { describeCheck } from "./verify";

export interface FirstRunOptions {
  readonly location?: string;
  readonly report: string;
  readonly local?: boolean;
  readonly destroy?: boolean;
  readonly yes?: boolean;
  readonly json?: boolean;
}

const HOURS_A_MONTH = 730;
const DESTROY = "`switchyard first-run --destroy`";

export async function firstRun(options: FirstRunOptions, { parent }: Command): Promise<void> {
  const version = parent?.version() ?? "";
  const { local: isLocal = false, destroy, location = isLocal ? "westeurope" : "" } = options;
  if (!location && !destroy)
    throw new InputError("Name a region that has Flex Consumption, as in --location swedencentral.");
  const project = new Project(resolve(".switchyard", isLocal ? "first-run-local" : "first-run"));
  // The commands that it runs read these variables, whether in this process or in a child.
  Object.assign(process.env, project.environment);
  const login = isLocal ? undefined : await signedIn();
  const host = login ? onAzure(project, login, (text) => console.error(printable(text))) : onThisMachine(project);
  // With `--json`, standard output is kept for the result.
  const say = (text: string): void => (options.json ? console.error : console.log)(printable(text));
  const checks: Check[] = [];
  const note = (check: Check): void => {
    checks.push(check);
    say(describeCheck(check));
    if (check.result === "failed") process.exitCode = 1;
    // The report is written after each check, so that a run that is killed has one too.
    if (!destroy) writeFileSync(options.report, reportOf(checks, { version, location: login && location }));
  };

  if (destroy) await abandon(host, note);
  else {
    const [earlier] = login ? await groupsLeft(login) : [];
    if (earlier) throw new InputError(`Another first run of yours has ${earlier}. If it has ended, run ${DESTROY}.`);
    process.on("exit", () => rmSync(project.root, { recursive: true, force: true }));
    project.write(location, login?.operator);
    say(describeStack(await project.plan()));
    if (login) await agree(project, login, options);
    await deployed(host, note, interrupted(), (hear) => exercise(project, host, { explain, note: hear }));
    say(`The report is in ${options.report}.`);
  }
  if (checks.at(-1)?.result === "failed") say(`Some of the stack may still be billed. Run ${DESTROY}.`);
  if (options.json) console.log(printable(JSON.stringify({ checks })));
  // A scenario that was interrupted may still be waiting.
  process.exit();
}

/** Returns only if `doctor` and the user both agree. */
async function agree(project: Project, { subscription }: Login, options: FirstRunOptions): Promise<void> {
  const { checks } = (await project.command("doctor")) as { checks: Finding[] };
  const faults = checks.flatMap((each) => (each.result === "failed" ? [`${each.detail} ${each.fix}`] : []));
  if (faults.length > 0) throw new Error(["Nothing was created, since `doctor` found this:", ...faults].join("\n"));
  await confirm(`Create it in the subscription ${subscription.id}, test it, and destroy it?`, options);
}

function describeStack(plan: Plan): string {
  const monthly = runningCostsOf(plan).reduce((sum, each) => sum + each.monthly, idleCostOf(plan).monthly);
  const resources = plan.resources.filter(({ type }) => type.startsWith("azure-native:")).length;
  return [
    `On Azure this is a new resource group with ${resources} resources and role assignments: a Standard Service Bus namespace, a Standard Event Hubs namespace, ${nodesOf(plan, TYPES.site).length} function apps, and their storage, workflows and alerts.`,
    `An hour costs about $${(monthly / HOURS_A_MONTH).toFixed(2)} if its handlers never rest.`,
  ].join("\n");
}
