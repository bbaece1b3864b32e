import * as authorization from "@pulumi/azure-native/authorization";
import * as managedidentity from "@pulumi/azure-native/managedidentity";
import * as pulumi from "@pulumi/pulumi";
import { SUBSCRIPTION_ROLE_ASSIGNMENTS } from "../facts/ceilings";
import { roleName, type RoleName, ROLES } from "../facts/roles";
import { digest, slug } from "./names";

export interface Identity {
  /** Part of its grants' logical names. */
  readonly key: string;
  /** The parent of its grants. */
  readonly owner: pulumi.Resource;
  readonly id: pulumi.Output<string>;
  readonly clientId: pulumi.Output<string>;
  readonly principalId: pulumi.Output<string>;
}

/** An object id, or anything that has one, such as a managed identity. It is taken for an app unless it says otherwise. */
export type Principal =
  | pulumi.Input<string>
  | { readonly principalId: pulumi.Input<string>; readonly principalType?: "ServicePrincipal" | "Group" | "User" };

export function granteeOf(key: string, owner: pulumi.Resource, principal: Principal): Grantee {
  const isId = typeof principal === "string" || principal instanceof Promise || pulumi.Output.isInstance(principal);
  const { principalId, principalType } = (isId ? { principalId: principal } : principal) as Grantee;
  return { key, owner, principalId, principalType };
}

/** Whoever can be granted a role. */
export interface Grantee extends Pick<Identity, "key" | "owner"> {
  readonly principalId: pulumi.Input<string>;
  /** @default "ServicePrincipal" */
  readonly principalType?: pulumi.Input<string | undefined>;
}

export interface Role {
  readonly key: string;
  readonly guid: pulumi.Input<string>;
  /** What deletes it, and so must outlast its assignments. */
  readonly removal?: pulumi.Resource;
}

/** Something that a role can apply to. The key is part of its grants' logical names. */
export interface RoleScope {
  readonly key: string;
  readonly id: pulumi.Input<string>;
}

export interface Access {
  readonly role: RoleName | Role;
  readonly target: RoleScope;
  /** What must exist before the access does. */
  readonly after?: readonly pulumi.Resource[];
}

/** An address together with the access that it needs, so that an app never gets one without the other. */
export interface Connection {
  /** The parts after `name__` in the app's settings. */
  readonly address: Readonly<Record<string, pulumi.Input<string>>>;
  readonly access: readonly Access[];
}

export function roleByGuid(guid: string): RoleName | Role {
  return roleName(guid) ?? { key: guid, guid };
}

export function identityOf(
  key: string,
  owner: pulumi.Resource,
  resource: managedidentity.UserAssignedIdentity,
): Identity {
  return { key, owner, id: resource.id, clientId: resource.clientId, principalId: resource.principalId };
}

/** A stack's role assignments. Azure refuses a second one for the same identity, role and scope. */
export class Grants {
  readonly #assignments = new Map<string, authorization.RoleAssignment>();
  readonly #adopted = new Map<string, Identity>();

  constructor(
    private readonly name: string,
    private readonly owner: pulumi.Resource,
  ) {}

  grant(identity: Grantee, { role, target, after = [] }: Access): authorization.RoleAssignment {
    const { key, guid, removal }: Role = typeof role === "string" ? { key: slug(role), guid: ROLES[role] } : role;
    // The role is in the name because Azure cannot edit an assignment: another role must be another resource.
    const name = `${identity.key}:${key}:${target.key}`;
    const subscription = pulumi.output(target.id).apply((id) => id.split("/", 3).join("/"));
    const assignment =
      this.#assignments.get(name) ??
      new authorization.RoleAssignment(
        name,
        {
          principalId: identity.principalId,
          // The default is "User", which Azure refuses for an identity.
          principalType: identity.principalType ?? "ServicePrincipal",
          roleDefinitionId: pulumi.interpolate`${subscription}/providers/Microsoft.Authorization/roleDefinitions/${guid}`,
          scope: target.id,
        },
        { parent: identity.owner, dependsOn: [...after, ...(removal ? [removal] : [])] },
      );
    this.#assignments.set(name, assignment);
    if (this.#assignments.size > SUBSCRIPTION_ROLE_ASSIGNMENTS)
      throw new pulumi.RunError(
        `The stack needs more than the ${SUBSCRIPTION_ROLE_ASSIGNMENTS} role assignments that Azure allows a subscription. Each operator gets several for each tier and consumer: name one group in place of its members, or use fewer apps.`,
      );
    return assignment;
  }

  /** An identity that the user already has. Several apps may share it, so its grants belong to none of them. */
  adopt(id: string): Identity {
    const key = `${this.name}-identity-${digest(id.toLowerCase())}`;
    const identity =
      this.#adopted.get(key) ??
      identityOf(key, this.owner, managedidentity.UserAssignedIdentity.get(key, id, { parent: this.owner }));
    this.#adopted.set(key, identity);
    return identity;
  }
}
