import * as applicationinsights from "@pulumi/azure-native/applicationinsights";
import * as authorization from "@pulumi/azure-native/authorization";
import * as eventgrid from "@pulumi/azure-native/eventgrid";
import * as managedidentity from "@pulumi/azure-native/managedidentity";
import * as operationalinsights from "@pulumi/azure-native/operationalinsights";
import * as resources from "@pulumi/azure-native/resources";
import * as pulumi from "@pulumi/pulumi";
import * as random from "@pulumi/random";
import type { FoundationConfig } from "../config/foundation";
import type { FoundationOptions } from "../config/options";
import { accept, readFoundation } from "../config/schema";
import { declareAlerts } from "../monitoring/alerts";
import { Grants, type Identity, identityOf, type Role } from "./grants";
import { azureName, type NameKind, SUFFIX_LENGTH } from "./names";
import { Account } from "./storage";

export type FoundationArgs = FoundationOptions;

/** What the systems of one stack share: a resource group, names, storage, monitoring and the means of tripping a breaker. */
export class Foundation extends pulumi.ComponentResource {
  readonly config: FoundationConfig;
  readonly resourceGroup: resources.ResourceGroup;
  /** Spread into a top-level resource's arguments. */
  readonly placement: { resourceGroupName: pulumi.Output<string>; tags: Record<string, string> };
  readonly grants: Grants;
  /** The Functions host needs the whole of its account, so nothing else is kept there. */
  readonly hostStorage: Account;
  /** Code, poison records and breaker state. Each app can open only its own. */
  readonly dataStorage: Account;
  readonly insights: applicationinsights.Component;
  readonly breakerEvents: eventgrid.Topic;
  /** One for all workflows, so that a mailbox is granted only once. */
  readonly workflowIdentity: Identity;
  /** Stops and starts an app. The narrowest built-in role could also replace its code. */
  readonly switchRole: Role;
  readonly #suffix: pulumi.Output<string>;

  constructor(
    readonly key: string,
    args: FoundationArgs = {},
    opts?: pulumi.ComponentResourceOptions,
  ) {
    const config = accept(`Foundation "${key}"`, readFoundation(args));
    super("switchyard:index:Foundation", key, {}, opts);
    const child = { parent: this };
    this.config = config;
    this.grants = new Grants(key, this);
    this.#suffix = new random.RandomString(
      `${key}-suffix`,
      { length: SUFFIX_LENGTH, upper: false, special: false },
      child,
    ).result;

    const { tags } = config;
    this.resourceGroup = new resources.ResourceGroup(
      key,
      { resourceGroupName: this.nameFor("resourceGroup", key), tags },
      child,
    );
    this.placement = { resourceGroupName: this.resourceGroup.name, tags };
    this.hostStorage = new Account(`${key}-host`, "host", this, this);
    this.dataStorage = new Account(`${key}-data`, "data", this, this).keepDeletedBlobs();
    this.insights = this.#declareInsights();

    this.breakerEvents = new eventgrid.Topic(
      `${key}-breakers`,
      {
        ...this.placement,
        topicName: this.nameFor("eventGrid", "breakers"),
        disableLocalAuth: true,
        minimumTlsVersionAllowed: "1.2",
      },
      child,
    );
    this.workflowIdentity = this.newIdentity(`${key}-workflows`, this);
    this.switchRole = this.#declareSwitchRole();
    declareAlerts(this);
    this.registerOutputs({ resourceGroup: this.resourceGroup.name });
  }

  nameFor(kind: NameKind, label: string): pulumi.Output<string> {
    const stack = pulumi.getStack();
    return this.#suffix.apply((suffix) => azureName(kind, stack, label, suffix));
  }

  /** User-assigned, so that it can be granted its roles before its app exists, and keeps them when the app changes. */
  newIdentity(key: string, parent: pulumi.Resource): Identity {
    const args = { ...this.placement, resourceName: this.nameFor("identity", key) };
    return identityOf(key, parent, new managedidentity.UserAssignedIdentity(key, args, { parent }));
  }

  #declareInsights(): applicationinsights.Component {
    const workspace = new operationalinsights.Workspace(
      this.key,
      {
        ...this.placement,
        workspaceName: this.nameFor("workspace", this.key),
        sku: { name: "PerGB2018" },
        retentionInDays: 30,
        features: { disableLocalAuth: true },
      },
      { parent: this },
    );
    return new applicationinsights.Component(
      this.key,
      {
        ...this.placement,
        resourceName: this.nameFor("insights", this.key),
        kind: "web",
        applicationType: "web",
        workspaceResourceId: workspace.id,
        disableLocalAuth: true,
      },
      { parent: this },
    );
  }

  #declareSwitchRole(): Role {
    const definition = new authorization.RoleDefinition(
      `${this.key}-switch`,
      {
        // Unique in the tenant, as Azure demands.
        roleName: pulumi.interpolate`Stop and start apps in ${this.resourceGroup.name}`,
        description: "Lets a Switchyard circuit breaker stop and start its function app.",
        scope: this.resourceGroup.id,
        assignableScopes: [this.resourceGroup.id],
        permissions: [{ actions: ["Microsoft.Web/sites/stop/action", "Microsoft.Web/sites/start/action"] }],
      },
      { parent: this },
    );
    return { key: "switch", guid: definition.name };
  }
}
