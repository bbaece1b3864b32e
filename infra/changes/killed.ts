/**
 * What a killed `up` has left that the next one would not put right.
 *
 * Azure may have made a resource that the state lacks. The provider then refuses to make it again, and if the change is
 * reverted nothing ever deletes it. `pulumi refresh` cannot adopt it: even with `--import-pending-creates` it only
 * drops its note. But nothing that depends on it was begun, so it holds no work and can be deleted.
 *
 * Azure may also have deleted a rule that the state still has. If the change is reverted, Pulumi then deletes that
 * rule's replacement, and the subscription takes nothing.
 */
import { PATHS } from "../facts/paths";
import { COMPONENTS, TYPES } from "../facts/types";
import { az, readResource } from "../hosting/deploy/azure-cli";
import { accepted } from "../hosting/deploy/requests";
import type { State, Stored } from "./state";

const RULES_API_VERSION = "2024-01-01";

/** A refusal with the commands to run, if any are needed. The state's guard must be a foundation's. */
export async function stepsAfterKill(stack: string, state: State): Promise<string[]> {
  const isGuarded = guardedBy(state);
  const refresh = `pulumi refresh --stack ${stack} --yes`;

  const unrecorded = unrecordedIn(state).filter(isGuarded);
  if (unrecorded.length > 0) {
    const deletions = await Promise.all(unrecorded.map((resource) => deletionOf(resource, state)));
    const why =
      "An earlier `up` was killed, and Azure may have resources that Pulumi does not know of. They hold no work. Run these commands, pass over any that finds nothing to delete, and run `pulumi up` again:";
    return [withCommands(why, [...new Set(deletions), `${refresh} --clear-pending-creates`])];
  }

  for (const { id = "" } of rulesInDoubt(state).filter(isGuarded)) {
    if (await hasRule(id)) continue;
    const why = `An earlier \`up\` was interrupted, and Azure no longer has the rule ${id}. Run this command, and \`pulumi up\` again:`;
    return [withCommands(why, [refresh])];
  }
  return [];
}

async function hasRule(id: string): Promise<boolean> {
  const reply = await readResource(id, RULES_API_VERSION);
  if (reply.status === 404) return false;
  accepted(reply, `Reading the rule ${id}`, "Reader");
  return true;
}

function withCommands(text: string, commands: readonly string[]): string {
  return [text, ...commands.map((command) => `  ${command}`), ""].join("\n");
}

/** Switchyard's resources that wait for the guard. This `up` has not reached them, so a pending operation is an earlier one's. */
function guardedBy({ resources, guard }: State): (resource: Stored) => boolean {
  const waiting = new Set([guard.urn]);
  const waits = ({ dependencies = [] }: Stored): boolean => dependencies.some((urn) => waiting.has(urn));
  for (const resource of resources) if (waits(resource)) waiting.add(resource.urn);
  return (resource) => waits(resource) && Object.values(COMPONENTS).some((type) => resource.urn.includes(type));
}

/** The pending creates that have no resource in the state. Pulumi keeps such a note even after it has recorded the resource. */
function unrecordedIn({ resources, pending }: State): Stored[] {
  const recorded = new Set(resources.filter(({ pendingReplacement }) => !pendingReplacement).map(pathOf));
  // An account's blob service cannot be deleted, and the provider takes it as it finds it.
  const isDeletable = ({ type }: Stored): boolean => type in PATHS && type !== TYPES.blobService;
  return pending
    .filter(({ type, resource }) => type === "creating" && isDeletable(resource) && !recorded.has(pathOf(resource)))
    .map(({ resource }) => resource);
}

/** Rules that Azure may have deleted. Pulumi forgets a pending delete at the next `up`, so two rules on one subscription count too. */
function rulesInDoubt({ resources, pending }: State): Stored[] {
  const rules = resources.filter(({ type }) => type === TYPES.rule);
  return rules.filter(
    (rule) =>
      rules.some((other) => other !== rule && other.parent === rule.parent) ||
      pending.some(({ type, resource }) => type === "deleting" && resource.urn === rule.urn),
  );
}

/** Its id below the subscription. An input that is a secret stays as `{name}`, for the user to fill in. */
function pathOf({ type, inputs = {} }: Stored): string {
  return (PATHS[type] ?? "").replace(/\{(\w+)\}/g, (braced, key: string) =>
    typeof inputs[key] === "string" ? inputs[key] : braced,
  );
}

async function deletionOf(resource: Stored, { resources }: State): Promise<string> {
  const path = pathOf(resource);
  // `az resource` would use the API version of whatever the role is on.
  if (resource.type === TYPES.roleAssignment) return `az role assignment delete --ids ${quoted(path)}`;
  if (PATHS[resource.type]?.startsWith("{")) return `az resource delete --ids ${quoted(path)}`;

  const named = resources.find(({ urn, id }) => `${urn}::${id}` === resource.provider)?.inputs?.subscriptionId;
  const given = typeof named === "string" ? named : process.env.ARM_SUBSCRIPTION_ID;
  const subscription = given || (await az("account", "show", "--query", "id"));
  return resource.type === TYPES.resourceGroup
    ? `az group delete --subscription ${subscription} --name ${quoted(String(resource.inputs?.resourceGroupName))} --yes`
    : `az resource delete --ids ${quoted(`/subscriptions/${subscription}${path}`)}`;
}

/** A group's name may have brackets, and a role's scope a `$`. */
function quoted(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
