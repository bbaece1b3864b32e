import { roleName, type RoleName } from "../../infra/facts/roles";
import { TYPES } from "../plan/arm/kinds";
import { nodesOf, outputsOf } from "../plan/graph";
import type { Plan } from "../plan/plan";

/** The person running `dev`, who may do anything. */
export const DEVELOPER = "developer";

// learn.microsoft.com/azure/role-based-access-control/built-in-roles, in short.
const ACTIONS: Partial<Record<RoleName, readonly string[]>> = {
  "Azure Event Hubs Data Receiver": ["hub/receive"],
  "Azure Event Hubs Data Sender": ["hub/send"],
  "Azure Service Bus Data Receiver": ["bus/receive"],
  "Azure Service Bus Data Sender": ["bus/send"],
  "EventGrid Data Sender": ["grid/send"],
  "Monitoring Metrics Publisher": ["insights/write"],
  Reader: ["read"],
  "Storage Blob Data Contributor": ["read", "blob/read", "blob/write"],
  "Storage Blob Data Owner": ["blob/read", "blob/write", "blob/own"],
  "Storage Blob Data Reader": ["blob/read"],
  "Storage Queue Data Contributor": ["queue/read", "queue/write"],
  "Storage Queue Data Message Sender": ["queue/add"],
  "Storage Table Data Contributor": ["table/read", "table/write"],
  "Storage Table Data Reader": ["table/read"],
};

export type Identity = Readonly<Record<"clientId" | "principalId", string>>;

/** What a plan's role assignments allow. */
export class Access {
  #grants: { principalId: string; scope: string; actions: readonly string[] }[] = [];
  #identities = new Map<string | undefined, Identity>();

  constructor(plan: Plan) {
    this.deploy(plan);
  }

  deploy(plan: Plan): void {
    const custom = nodesOf<{ permissions: { actions: string[] }[] }>(plan, TYPES.roleDefinition);
    this.#grants = nodesOf<{ principalId: string; scope: string; roleDefinitionId: string }>(
      plan,
      TYPES.roleAssignment,
    ).map(({ inputs }) => {
      const guid = inputs.roleDefinitionId.slice(-36);
      const name = roleName(guid);
      const own = custom
        .find(({ azureName }) => azureName === guid)
        ?.inputs.permissions.flatMap(({ actions }) => actions);
      return { ...inputs, actions: (name ? ACTIONS[name] : own) ?? [] };
    });
    // As if the hub's owner had run the commands that the stack prints.
    const commands = outputsOf(plan).events?.ownerGrant ?? "";
    for (const [, role, principalId = "", scope = ""] of commands.matchAll(/--role "(.+?)".*-id (\S+) --scope "(.+)"/g))
      this.#grants.push({ principalId, scope, actions: ACTIONS[role as RoleName] ?? [] });
    this.#identities = new Map(nodesOf(plan, TYPES.identity).map(({ id, outputs }) => [id, outputs as Identity]));
  }

  allows(principal: string | undefined, action: string, resourceId: string): boolean {
    if (principal === DEVELOPER) return true;
    return this.#grants.some(
      ({ principalId, scope, actions }) =>
        principalId === principal && actions.includes(action) && `${resourceId}/`.startsWith(`${scope}/`),
    );
  }

  identity(id: string | undefined): Identity | undefined {
    return this.#identities.get(id);
  }
}
