import { counted } from "../operate/words";
import { TYPES } from "../plan/arm/kinds";
import { idleCostOf, runningCostsOf } from "../plan/cost";
import { outputsOf } from "../plan/graph";
import { systemParts } from "../plan/parts";
import { type Plan, planStack } from "../plan/plan";
import { masked } from "../plan/secrets";
import { ENVIRONMENT_UNREAD, readStackFile, stackFilePath } from "../plan/stack-file";
import { violationsOf } from "../plan/violations";
import { warningsOf } from "../plan/warnings";
import type { CommonOptions } from "./arguments";
import { planSchedule } from "./firings";
import {
  costTreeOf,
  demandOf,
  type LoadOptions,
  loadTreesOf,
  loadWarningsOf,
  runningCostTreeOf,
  underLoad,
} from "./plan-bill";
import { treeOf } from "./plan-tree";
import { lines, print } from "./terminal";

export type PlanOptions = CommonOptions & LoadOptions;

export async function plan(options: PlanOptions): Promise<void> {
  const demand = demandOf(options);
  const file = readStackFile(stackFilePath(options));
  const planned = await planStack(file);
  const violations = violationsOf(planned, file);
  if (violations.some(({ level }) => level === "mandatory")) process.exitCode = 1;

  const resources = planned.resources
    .filter(({ external }) => !external)
    .map(({ type, name, inputs, protect }) => ({ type, name, inputs: masked(inputs), protect }));
  const idleCost = idleCostOf(planned);
  const runningCosts = runningCostsOf(planned);
  const load = demand && (await underLoad(planned, file, demand));
  const warnings = [...warningsOf(planned), ...(load ? loadWarningsOf(load) : [])];
  const schedules = systemParts(planned).flatMap((part) =>
    (outputsOf(part).messages?.schedules ?? []).map((schedule) => planSchedule(schedule, Date.now())),
  );
  const outputs = masked(planned.outputs);
  print(options, { resources, outputs, violations, warnings, idleCost, runningCosts, load, schedules }, () =>
    lines(
      headline(planned),
      file.usesEnvironment && ENVIRONMENT_UNREAD,
      treeOf(planned),
      ...(load ? loadTreesOf(load, planned) : [costTreeOf(idleCost)]),
      !load && runningCosts.length > 0 && runningCostTreeOf(runningCosts),
      ...violations.map(({ level, policy, resource, message }) => `${level} ${policy}: ${resource} ${message}`),
      violations.length === 0 && "Every policy passes.",
      ...warnings.map((warning) => `Warning: ${warning}`),
    ),
  );
}

export function headline(planned: Plan): string {
  const types: string[] = Object.values(TYPES);
  const declared = planned.resources.filter(({ external }) => !external);
  const count = declared.filter(({ type, theirs }) => !theirs && types.includes(type)).length;
  const others = declared.filter(({ theirs }) => theirs).length;
  return lines(
    `Stack ${planned.stack}: ${count} Azure resources, planned without Azure.`,
    others > 0 &&
      `Not checked or priced: ${counted(others, "resource")} of the program's own, whose outputs are placeholders.`,
  );
}
