/** What Resource Manager and Application Insights say of a stack, against what its stack file plans. */
import { basename } from "node:path/posix";
import { SERVICE_BUS_API_VERSION } from "../../functions/azure/resource-manager";
import { fieldsOf, summarise } from "../../functions/runtime/errors/describe";
import { waitFor } from "../operate/pace";
import type { Site } from "../operate/target";
import { counted } from "../operate/words";
import { workloadsOf } from "../operate/workloads";
import { TYPES } from "../plan/arm/kinds";
import { foundationsOf } from "../plan/components";
import { nodesOf, type RuleInputs, type SiteInputs } from "../plan/graph";
import { type Check, checked, skipped, type Subject } from "./check";

const STALE = "Run `pulumi up --refresh`: the stack file has changed, or someone edited it by hand.";
// Only this version is known to have `verificationStatus`. Others show an address that gets nothing as enabled.
const ACTION_GROUPS_API_VERSION = "2026-03-01-preview";
const BY_HAND = "In the portal, open the action group, choose Test, and see whether the mail comes.";

type Rule = { name: string; properties: Partial<Pick<RuleInputs, "sqlFilter">> };
type Receiver = { emailAddress: string; status?: string; verificationStatus?: string };

export async function ruleChecks({ target, plan }: Subject): Promise<Check[]> {
  if (!target.outputs.messages) return [];
  const live = await target.counts();
  const planned = nodesOf<RuleInputs>(plan, TYPES.rule).map(({ inputs }) => inputs);
  const faultOf = async ({ subscriptionName, sqlFilter }: RuleInputs): Promise<string | false> => {
    if (!live.has(subscriptionName.toLowerCase())) return `It does not exist. ${STALE}`;
    const path = `${target.queue.topicId}/subscriptions/${subscriptionName}/rules`;
    const { value: rules } = (await target.manage(path, SERVICE_BUS_API_VERSION)) as { value: Rule[] };
    if (rules.some(({ name }) => name === "$Default"))
      return "It has $Default too, and so takes every message. Azure did not displace it: delete that rule by hand.";
    const filters = rules.map(({ properties }) => properties.sqlFilter?.sqlExpression ?? "(not SQL)").join("; ");
    return filters !== sqlFilter.sqlExpression && `It has ${filters || "no rule"}. ${STALE}`;
  };
  const checks = planned.map(async (rule) =>
    checked(`${rule.subscriptionName} has its rule, and no other`, await faultOf(rule), "defaultRule"),
  );
  const names = planned.map(({ subscriptionName }) => subscriptionName.toLowerCase());
  const extra = [...live.keys()].filter((name) => !names.includes(name)).join(", ");
  const fault = extra && `It has ${extra}, which can fill it. ${STALE}`;
  return [...(await Promise.all(checks)), checked("The topic has no other subscription", fault)];
}

export function scaleChecks({ target, plan }: Subject): Promise<Check[]> {
  const describe = ({ functionAppConfig: { scaleAndConcurrency: scale } }: Omit<Site, "state">): string =>
    `${counted(scale.maximumInstanceCount, "instance")} of ${scale.instanceMemoryMB} MB`;
  const checks = nodesOf<SiteInputs>(plan, TYPES.site).map(async ({ name, inputs }) => {
    const workload = workloadsOf(target.outputs).find(({ key }) => key === name);
    if (!workload && /-(queue-watcher|stream-watcher|sender)$/.test(name)) return [];
    const live = workload ? describe(await target.site(workload)) : "not been deployed";
    const fault = live !== describe(inputs) && `It has ${live}. ${STALE} If it stays so, the region has other limits.`;
    return [checked(`${name} may have ${describe(inputs)}`, fault)];
  });
  return Promise.all(checks).then((each) => each.flat());
}

/** The alerts would fail silently, so this looks for the logs that they read. */
export function telemetryChecks({ target, patienceMs }: Subject): Promise<Check[]> {
  const watchers = [target.outputs.messages, target.outputs.events].flatMap((system) => system?.watcher ?? []);
  const checks = watchers.map(async (watcher) =>
    checked(
      `${watcher} finishes its runs, and its logs arrive`,
      !(await waitFor(patienceMs, async () => (await target.ask("watcherRuns")).has(watcher))) &&
        "Application Insights has none from the last 15 minutes, so no alert can fire. New roles and logs take up to ten minutes; after that, look at the watcher's exceptions.",
    ),
  );
  return Promise.all(checks);
}

/** An address gets no alert until someone has entered the passcode that Azure mailed to it. */
export async function alertMailChecks({ target }: Subject): Promise<Check[]> {
  const groups = foundationsOf(target.outputs).flatMap(({ mailGroupId }) => mailGroupId ?? []);
  const checks = groups.map(async (id) => {
    try {
      const group = (await target.manage(id, ACTION_GROUPS_API_VERSION)) as {
        properties: { emailReceivers: Receiver[] };
      };
      return group.properties.emailReceivers.map((receiver) => receiverCheck(receiver, basename(id)));
    } catch (error) {
      // Operators have no role on the action group, since it can hold the key in `alertWebhook`.
      const { statusCode } = fieldsOf(error);
      const cause = typeof statusCode === "number" ? `Azure answered ${statusCode}` : summarise(error);
      const why = `The action group ${basename(id)} could not be read, which takes Reader on it (${cause}).`;
      return [skipped("Alerts reach the addresses in notify", `${why} ${BY_HAND}`)];
    }
  });
  return (await Promise.all(checks)).flat();
}

function receiverCheck({ emailAddress, status, verificationStatus }: Receiver, group: string): Check {
  const check = `${emailAddress} has been verified for alerts`;
  const open = `In the portal, open the action group ${group}`;
  if (status === "Disabled") return checked(check, `It has unsubscribed. ${open} and enable it again.`);
  if (!verificationStatus) return skipped(check, `Azure does not say. ${BY_HAND}`);
  const fault = `It is ${verificationStatus}, and gets no alert. ${open}, choose Resend, and enter the passcode within 30 minutes.`;
  return checked(check, verificationStatus !== "Verified" && fault);
}
