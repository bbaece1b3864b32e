import * as web from "@pulumi/azure-native/web";
import * as pulumi from "@pulumi/pulumi";
import {
  CONNECTIONS,
  MAIN_FUNCTION,
  REDRIVE_FUNCTION,
  SECRET_NAMES,
  SETTINGS,
  SITE_DIGEST,
  VAULT_REFERENCE,
} from "../../functions/contract/settings";
import type { AppCode } from "../bundler/bundle";
import { type Access, type Connection, type Identity, roleByGuid, type RoleScope } from "../foundation/grants";
import { flexPlan } from "../foundation/group-scope";
import { childName, digest } from "../foundation/names";
import type { SharedResources } from "../foundation/shared-resources";
import { type Account, accessTo } from "../foundation/storage";
import type { Hosting } from "../plan/app";
import { CodeDeployment } from "./code-deployment";
import { freshWorkerSetting } from "./fresh-worker";
import { TIMER_HOST } from "./host-json";

const NODE_VERSION = "24";

/** Settings in which any text may come from another resource. */
export type WithInputs<Value> = Value extends string
  ? pulumi.Input<Value>
  : { readonly [Key in keyof Value]: WithInputs<Value[Key]> };

export interface FunctionAppArgs {
  readonly shared: SharedResources;
  readonly hosting: Hosting;
  readonly code: AppCode;
  readonly hostJson: pulumi.Input<object>;
  /** What the trigger reads from `SETTINGS`. */
  readonly settings: object;
  readonly extraSettings?: Readonly<Record<string, pulumi.Input<string>>>;
  readonly connections: Readonly<Record<string, Connection>>;
  /** @default the foundation's */
  readonly hostStorage?: Account;
  /** A timer gains little from the two instances that zone redundancy bills. */
  readonly singleZone?: boolean;
}

/** A Flex Consumption app with its own plan and identity, its roles, and its code. */
export class FunctionApp extends pulumi.ComponentResource implements RoleScope {
  readonly identity: Identity;
  readonly site: web.WebApp;
  readonly id: pulumi.Output<string>;
  /** Exists once the app's code has loaded. */
  readonly deployment: pulumi.Resource;

  constructor(
    readonly key: string,
    args: FunctionAppArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("switchyard:index:FunctionApp", key, {}, opts);
    const { shared, hosting, hostStorage = shared.hostStorage } = args;
    const identity = hosting.identity ? shared.grants.adopt(hosting.identity) : shared.newIdentity(key, this);
    const code = shared.dataStorage.container(`${key}-code`, childName("code", key), { parent: this });

    const connections: Record<string, Connection> = {
      [CONNECTIONS.host]: {
        address: { accountName: hostStorage.resource.name },
        access: [
          { role: "Storage Blob Data Owner", target: hostStorage },
          // The host keeps its diagnostic events in tables.
          { role: "Storage Table Data Contributor", target: hostStorage },
        ],
      },
      ...args.connections,
    };
    const access: Access[] = [
      ...Object.values(connections).flatMap((connection) => connection.access),
      accessTo(code),
      { role: "Monitoring Metrics Publisher", target: { key: "insights", id: shared.insights.id } },
      ...hosting.roles.map(({ role, scope }, index) => ({
        role: roleByGuid(role),
        target: {
          key: typeof scope === "string" ? digest(scope.toLowerCase(), 12) : `${key}-${index}`,
          id: scope as pulumi.Input<string>,
        },
      })),
    ];
    const grants = access.map((each) => shared.grants.grant(identity, each));

    const plan = new web.AppServicePlan(
      key,
      {
        ...shared.placement,
        name: shared.nameFor("plan", key),
        ...flexPlan(shared.zoneRedundant && !args.singleZone),
      },
      { parent: this },
    );
    this.site = new web.WebApp(
      key,
      {
        ...shared.placement,
        name: shared.nameFor("site", key),
        kind: "functionapp,linux",
        serverFarmId: plan.id,
        httpsOnly: true,
        virtualNetworkSubnetId: shared.network?.appSubnet,
        identity: { type: "UserAssigned", userAssignedIdentities: [identity.id] },
        keyVaultReferenceIdentity: identity.id,
        functionAppConfig: {
          runtime: { name: "node", version: NODE_VERSION },
          deployment: {
            storage: {
              type: "blobContainer",
              value: code.url,
              authentication: { type: "UserAssignedIdentity", userAssignedIdentityResourceId: identity.id },
            },
          },
          scaleAndConcurrency: {
            maximumInstanceCount: hosting.maxInstances,
            instanceMemoryMB: hosting.memoryMb,
            alwaysReady:
              hosting.alwaysReady > 0 && !hosting.paused
                ? [{ name: `function:${MAIN_FUNCTION}`, instanceCount: hosting.alwaysReady }]
                : [],
          },
        },
        siteConfig: {
          minTlsVersion: "1.2",
          http20Enabled: true,
          appSettings: appSettings(args, identity, connections),
        },
      },
      // A change of settings restarts the app, so a new role must come first.
      {
        parent: this,
        dependsOn: [...grants, ...(shared.network?.beforeNextApp ?? [])],
        transformations: [withoutWindowsDefaults],
      },
    );
    shared.network?.beforeNextApp.push(this.site);
    this.deployment = new CodeDeployment(key, this.site.id, args, { parent: this, dependsOn: grants });

    this.identity = identity;
    this.id = this.site.id;
    this.registerOutputs({ name: this.site.name });
  }
}

const SMALLEST: Hosting = { maxInstances: 1, memoryMb: 512, alwaysReady: 0, paused: false, env: {}, roles: [] };

/** One of Switchyard's own timers, which run no handler. */
export function declareTimerApp(
  key: string,
  trigger: "sender" | "watcher",
  args: Pick<FunctionAppArgs, "shared" | "settings" | "extraSettings" | "connections">,
  parent: pulumi.Resource,
): FunctionApp {
  const timer = { hosting: SMALLEST, code: { trigger }, hostJson: TIMER_HOST, singleZone: true };
  return new FunctionApp(key, { ...args, ...timer }, { parent });
}

/** The SDK adds these to every site, and Flex Consumption has refused the first in some regions. */
function withoutWindowsDefaults({
  props,
  opts,
}: pulumi.ResourceTransformationArgs): pulumi.ResourceTransformationResult {
  const siteConfig = pulumi
    .output(props.siteConfig as pulumi.Input<object>)
    .apply((config) => ({ ...config, netFrameworkVersion: undefined, localMySqlEnabled: undefined }));
  return { props: { ...props, siteConfig }, opts };
}

function appSettings(
  { shared, hosting, settings, extraSettings }: FunctionAppArgs,
  { clientId }: Identity,
  connections: Record<string, Connection>,
): { name: string; value: pulumi.Input<string> }[] {
  const env = hosting.env as Record<string, pulumi.Input<string>>;
  const all: Record<string, pulumi.Input<string>> = {
    ...env,
    ...freshWorkerSetting(env),
    ...secretNames(env),
    [SETTINGS]: pulumi.jsonStringify(settings),
    ...extraSettings,
    // With this, a handler's DefaultAzureCredential finds the app's identity.
    AZURE_CLIENT_ID: clientId,
    APPLICATIONINSIGHTS_CONNECTION_STRING: shared.insights.connectionString,
    APPLICATIONINSIGHTS_AUTHENTICATION_STRING: pulumi.interpolate`Authorization=AAD;ClientId=${clientId}`,
  };
  // Pausing disables the functions. If it stopped the site, the breaker or the window would start it again.
  if (hosting.paused)
    for (const name of [MAIN_FUNCTION, REDRIVE_FUNCTION]) all[`AzureWebJobs.${name}.Disabled`] = "true";
  for (const [name, { address }] of Object.entries(connections)) {
    for (const [part, value] of Object.entries({ ...address, credential: "managedidentity", clientId }))
      all[`${name}__${part}`] = value;
  }
  const sorted = Object.entries(all)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, value]) => ({ name, value }));
  const scale = [hosting.maxInstances, hosting.memoryMb, hosting.alwaysReady];
  return [...sorted, { name: SITE_DIGEST, value: siteDigest([NODE_VERSION, scale, sorted]) }];
}

/** Tells the app which values to keep out of its logs: it sees a secret as it sees any other variable. */
function secretNames(env: Readonly<Record<string, pulumi.Input<string>>>): Record<string, pulumi.Output<string>> {
  const candidates = Object.entries(env)
    .filter(([, value]) => typeof value !== "string" || VAULT_REFERENCE.test(value))
    .map(([name, value]) => {
      const output = pulumi.output(value);
      return pulumi
        .all([output, pulumi.isSecret(output)])
        .apply(([text, isSecret]) => (isSecret || VAULT_REFERENCE.test(text) ? [name] : []));
    });
  if (candidates.length === 0) return {};
  return {
    [SECRET_NAMES]: pulumi.unsecret(pulumi.all(candidates).apply((names) => JSON.stringify(names.flat().sort()))),
  };
}

// The digest covers secrets and is stored in a table, so it is too short to confirm a guess at one. It still shows a change.
const SITE_DIGEST_LENGTH = 3;

/** Part of an app's release. It must change with all that restarts the app. */
function siteDigest(configuration: object): pulumi.Output<string> {
  return pulumi.unsecret(pulumi.jsonStringify(configuration).apply((json) => digest(json, SITE_DIGEST_LENGTH)));
}
