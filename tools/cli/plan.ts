import type { Violation } from "../../policies/policy";
import { TYPES } from "../plan/arm/kinds";
import { nodesOf, type RuleInputs, type SiteInputs } from "../plan/graph";
import { type Plan, planStack } from "../plan/plan";
import { masked } from "../plan/secrets";
import { readStackFile, stackFilePath } from "../plan/stack-file";
import { violationsOf } from "../plan/violations";
import type { CommonOptions } from "./options";
import { table } from "./table";

export async function plan(options: CommonOptions): Promise<void> {
  const file = readStackFile(stackFilePath(options));
  const planned = await planStack(file);
  const violations = violationsOf(planned, file);
  console.log(
    options.json ? JSON.stringify({ ...asJson(planned), violations }, null, 2) : forPeople(planned, violations),
  );
  if (violations.some(({ level }) => level === "mandatory")) process.exitCode = 1;
}

function asJson({ resources, outputs }: Plan): object {
  return {
    resources: resources
      .filter(({ external }) => !external)
      .map(({ type, name, inputs, protect }) => ({ type, name, inputs: masked(inputs), protect })),
    outputs: masked(outputs),
  };
}

export function headline(planned: Plan): string {
  const count = planned.resources.filter(({ type, external }) => !external && type.startsWith("azure-native:")).length;
  return `Stack ${planned.stack}: ${count} Azure resources, planned without Azure.`;
}

function forPeople(planned: Plan, violations: readonly Violation[]): string {
  const apps = nodesOf<SiteInputs>(planned, TYPES.site).map(({ name, inputs }) => {
    const { maximumInstanceCount, instanceMemoryMB } = inputs.functionAppConfig.scaleAndConcurrency;
    return [name, maximumInstanceCount, instanceMemoryMB];
  });
  const routes = nodesOf<RuleInputs>(planned, TYPES.rule).map(
    ({ inputs }) => `Subscription ${inputs.subscriptionName} takes\n  ${inputs.sqlFilter.sqlExpression}`,
  );
  const groups = nodesOf(planned, TYPES.consumerGroup).map(
    ({ azureName }) => `Consumer group ${azureName} reads every event`,
  );
  return [
    headline(planned),
    table(["App", "Most instances", "Memory (MB)"], apps),
    ...routes,
    ...groups,
    ...violations.map(({ level, policy, resource, message }) => `${level} ${policy}: ${resource} ${message}`),
  ].join("\n");
}
