import { TYPES } from "../../tools/plan/arm/kinds";
import { nodesOf } from "../../tools/plan/graph";
import { planStack } from "../../tools/plan/plan";
import { masked } from "../../tools/plan/secrets";
import { readStackFile } from "../../tools/plan/stack-file";
import { violationsOf } from "../../tools/plan/violations";
import { planOf, stackFile } from "../helpers/project";

const URL = "https://events.example.com/integration/hunter2/enqueue";
const THEIRS = "/subscriptions/other/resourceGroups/ops/providers/microsoft.insights/actionGroups/on-call";

function receiversOf(plan) {
  const ofRules = nodesOf(plan, TYPES.queryRule).map(({ inputs }) => inputs.actions.actionGroups);
  const ofMetrics = nodesOf(plan, TYPES.metricAlert).map(({ inputs }) =>
    inputs.actions.map((each) => each.actionGroupId),
  );
  return [...new Set([...ofRules, ...ofMetrics].map(String))];
}

test("every alert goes to the on-call webhook and to the existing groups, and the URL stays secret", async () => {
  const plan = await planOf({ tiers: ["high"], alertWebhook: URL, actionGroups: [THEIRS, THEIRS] });
  const [group] = nodesOf(plan, TYPES.actionGroup);
  expect(group.inputs.webhookReceivers).toEqual([{ name: "on-call", serviceUri: URL, useCommonAlertSchema: true }]);
  expect(receiversOf(plan)).toEqual([`${group.id},${THEIRS}`]);
  expect(JSON.stringify(masked([plan.outputs, ...plan.resources.map(({ inputs }) => inputs)]))).not.toContain(
    "hunter2",
  );
});

test("an existing group is enough for a protected stack, which then has none of its own", async () => {
  const file = readStackFile(stackFile({ tiers: ["high"], protect: true, actionGroups: THEIRS }));
  const plan = await planStack(file);
  expect(nodesOf(plan, TYPES.actionGroup)).toEqual([]);
  expect(receiversOf(plan)).toEqual([THEIRS]);
  expect(violationsOf(plan, file).map(({ policy }) => policy)).not.toContain("protected-stack-notifies");
});
