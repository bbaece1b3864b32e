import * as applicationinsights from "@pulumi/azure-native/applicationinsights";
import * as authorization from "@pulumi/azure-native/authorization";
import * as eventgrid from "@pulumi/azure-native/eventgrid";
import * as managedidentity from "@pulumi/azure-native/managedidentity";
import * as operationalinsights from "@pulumi/azure-native/operationalinsights";
import * as pulumi from "@pulumi/pulumi";
import { type Channel, channelsOf } from "../../functions/contract/settings";
import { ChangeGuard, type GuardArgs } from "../changes/guard";
import type { Workload } from "../changes/violations";
import { discardedOf } from "../config/discard";
import type { FoundationConfig } from "../config/foundation";
import { Alerts } from "../monitoring/alerts";
import { declareWorkbook } from "../monitoring/workbook";
import { type Access, Grants, type Identity, identityOf, type Role } from "./grants";
import { GroupScope } from "./group-scope";
import { childName, digest } from "./names";
import { PrivateNetwork } from "./network";
import { Account } from "./storage";
import { RoleRemoval } from "./teardown";

/** What the CLI needs of a foundation. Each queue and stream records it in the stack's state. */
export interface FoundationOutputs {
  readonly insightsId: pulumi.Output<string>;
  /** The action group that mails `notify`. */
  readonly mailGroupId?: pulumi.Output<string>;
  readonly breakerEvents: pulumi.Output<string>;
  /** By app. Secret. */
  readonly restartPages: Readonly<Record<string, pulumi.Output<string>>>;
  /** Their object ids. */
  readonly operators: readonly string[];
  readonly channels: readonly Channel[];
}

type Guarded = Pick<Workload, "name" | "draining"> & { readonly key: string };

/** A foundation's storage, monitoring and means of tripping a breaker, as the queue and the stream use them. */
export class SharedResources extends GroupScope {
  /** Absent on public endpoints. */
  readonly network: PrivateNetwork | undefined;
  readonly grants: Grants;
  /** The Functions host needs the whole of its account, so nothing else is kept there. */
  readonly hostStorage: Account;
  /** Code, poison records, parked items, redrive queues and outcomes. Each app can open only its own. */
  readonly dataStorage: Account;
  /** The breakers' tables. The workflows run outside any network, so in a private one this is an account apart. */
  readonly stateStorage: Account;
  readonly workspace: operationalinsights.Workspace;
  readonly insights: applicationinsights.Component;
  readonly alerts: Alerts;
  /** By app, the secret URL of the page that restarts it. */
  readonly restartPages: Record<string, pulumi.Output<string>> = {};
  readonly breakerEvents: eventgrid.Topic;
  /** One for all workflows, so that a mailbox is granted only once. */
  readonly workflowIdentity: Identity;
  /** Stops and starts an app. The narrowest built-in role could also replace its code. */
  readonly switchRole: Role;

  constructor(key: string, config: FoundationConfig, component: pulumi.Resource) {
    super(key, config, component);
    this.grants = new Grants(key, component);
    this.network = config.network === "public" ? undefined : new PrivateNetwork(this, config.network);
    this.hostStorage = new Account(`${key}-host`, "host", ["blob"], this, component);
    this.dataStorage = new Account(`${key}-data`, "data", ["blob", "queue", "table"], this, component);
    this.dataStorage.keepDeletedBlobs();
    this.stateStorage = this.network ? new Account(`${key}-state`, "state", [], this, component) : this.dataStorage;
    this.workspace = this.#declareWorkspace();
    this.insights = this.#declareInsights();

    this.breakerEvents = new eventgrid.Topic(
      `${key}-breakers`,
      {
        ...this.placement,
        topicName: this.nameFor("eventGrid", "breakers"),
        disableLocalAuth: true,
        minimumTlsVersionAllowed: "1.2",
        publicNetworkAccess: this.publicNetworkAccess,
      },
      { parent: component },
    );
    const breakerEvents = { key: "breaker-events", id: this.breakerEvents.id };
    this.network?.connect({ ...breakerEvents, key: `${key}-breakers` }, "topic", component);
    this.allow(
      "operators",
      { role: "EventGrid Data Sender", target: breakerEvents },
      { role: "Reader", target: { key: "insights", id: this.insights.id } },
    );
    this.workflowIdentity = this.newIdentity(`${key}-workflows`, component);
    this.switchRole = this.#declareSwitchRole();
    this.alerts = new Alerts(this, this.insights.id);
    this.alerts.onLogs("breaker-open", "backlog-not-draining", "poisoned");
    declareWorkbook(this, this.insights.id);
  }

  /** With the restart pages of the apps so far. */
  outputs(): FoundationOutputs {
    return {
      insightsId: this.insights.id,
      ...(this.alerts.mailGroupId && { mailGroupId: this.alerts.mailGroupId }),
      breakerEvents: this.breakerEvents.endpoint,
      restartPages: { ...this.restartPages },
      operators: this.config.operators.map(({ id }) => id),
      channels: channelsOf(this.config),
    };
  }

  /** User-assigned, so that it can be granted its roles before its app exists, and keeps them when the app changes. */
  newIdentity(key: string, parent: pulumi.Resource): Identity {
    const args = { ...this.placement, resourceName: this.nameFor("identity", key) };
    return identityOf(key, parent, new managedidentity.UserAssignedIdentity(key, args, { parent }));
  }

  allow(who: "producers" | "operators", ...access: Access[]): void {
    for (const { id, type } of this.config[who]) {
      // With no type, Azure looks the principal up. An output gets past the SDK's default, which is "User".
      const principalType = type ?? (who === "operators" ? pulumi.output(undefined) : undefined);
      const grantee = {
        key: `${this.key}-principal-${digest(id, 12)}`,
        owner: this.component,
        principalId: id,
        principalType,
      };
      for (const each of access) this.grants.grant(grantee, each);
    }
  }

  /** Guards one system's tiers or consumers. It belongs here, so that it can outlast the system. */
  guard(system: string, kind: Workload["kind"], workloads: readonly Guarded[], args: GuardArgs): pulumi.Resource {
    const holders = workloads.map(({ key, name, draining }) => {
      // The poison container waits for the guard, so its id cannot come from the resource.
      const markId = pulumi.interpolate`${this.dataStorage.id}/blobServices/default/containers/${childName("poison", key)}`;
      return { name, draining, markId, kind };
    });
    const discard = discardedOf(kind, args.discard);
    return new ChangeGuard(`${system}-${kind}s`, { ...args, holders, discard }, this.component);
  }

  #declareWorkspace(): operationalinsights.Workspace {
    return new operationalinsights.Workspace(
      this.key,
      {
        ...this.placement,
        workspaceName: this.nameFor("workspace", this.key),
        sku: { name: "PerGB2018" },
        retentionInDays: 30,
        features: { disableLocalAuth: true },
      },
      { ...this.protection(), parent: this.component },
    );
  }

  #declareInsights(): applicationinsights.Component {
    return new applicationinsights.Component(
      this.key,
      {
        ...this.placement,
        resourceName: this.nameFor("insights", this.key),
        kind: "web",
        applicationType: "web",
        workspaceResourceId: this.workspace.id,
        disableLocalAuth: true,
      },
      { parent: this.component },
    );
  }

  #declareSwitchRole(): Role {
    const key = `${this.key}-switch`;
    // In a group that exists, the login may have no role on the subscription, which the provider needs to delete a role.
    const isGuest = this.config.resourceGroup !== undefined;
    const definition = new authorization.RoleDefinition(
      key,
      {
        // Unique in the tenant, as Azure demands.
        roleName: pulumi.interpolate`Stop and start apps in ${this.title}`,
        description: "Lets a Switchyard circuit breaker stop and start its function app.",
        scope: this.resourceGroup.id,
        assignableScopes: [this.resourceGroup.id],
        permissions: [{ actions: ["Microsoft.Web/sites/stop/action", "Microsoft.Web/sites/start/action"] }],
      },
      { parent: this.component, retainOnDelete: isGuest },
    );
    const removal = isGuest ? new RoleRemoval(key, this.resourceGroup.id, definition.name, this.component) : undefined;
    return { key: "switch", guid: definition.name, removal };
  }
}
