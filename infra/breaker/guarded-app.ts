import type * as pulumi from "@pulumi/pulumi";
import type { Rate } from "../../functions/contract/rate";
import { CONNECTIONS, type WorkerSettings } from "../../functions/contract/settings";
import { describeForward } from "../config/forward";
import type { Connection } from "../foundation/grants";
import { tableName } from "../foundation/names";
import type { SharedResources } from "../foundation/shared-resources";
import { accessTo, connectionTo, type Store, type StoreOptions } from "../foundation/storage";
import { forwarding } from "../hosting/forward";
import { FunctionApp, type FunctionAppArgs } from "../hosting/function-app";
import type { AppPlan, CodeKeys } from "../plan/app";
import { CircuitBreaker } from "./circuit-breaker";
import type { ItemStores } from "./stores";

/** An app that runs users' handlers, with its breaker. */
export interface GuardedApp {
  readonly app: FunctionApp;
  readonly table: Store;
  readonly settings: WorkerSettings;
}

export function breakerEventsConnection({ breakerEvents }: SharedResources): Connection {
  return {
    address: { endpoint: breakerEvents.endpoint },
    access: [{ role: "EventGrid Data Sender", target: { key: "breaker-events", id: breakerEvents.id } }],
  };
}

export interface GuardedAppArgs extends FunctionAppArgs {
  readonly settings: WorkerSettings;
  /** What it runs, by tier or by consumer group. */
  readonly members: ReadonlyMap<string, CodeKeys>;
}

export function declareGuardedApp(args: GuardedAppArgs, tableOptions: StoreOptions): GuardedApp {
  const { shared, settings } = args;
  const key = settings.app;
  const { parent, dependsOn } = tableOptions;
  const table = shared.stateStorage.table(`${key}-state`, tableName("state", key), tableOptions);
  const forward = forwarding(args.members);
  const extraSettings = { ...args.extraSettings, ...forward.settings };
  const connections: Record<string, Connection> = {
    ...args.connections,
    ...forward.connections,
    [CONNECTIONS.state]: connectionTo(table),
    [CONNECTIONS.eventGrid]: breakerEventsConnection(shared),
  };
  const app = new FunctionApp(key, { ...args, extraSettings, connections }, { parent, dependsOn });
  new CircuitBreaker(key, { shared, app, table, windowed: settings.window !== undefined }, { parent });
  shared.allow("operators", accessTo(table), { role: "Reader", target: app }, { role: shared.switchRole, target: app });
  return { app, table, settings };
}

/** What a user needs to grant an app more, or to find what it stored. */
export interface AppOutputs {
  /** Its name in logs and notices. */
  readonly key: string;
  readonly app: pulumi.Output<string>;
  readonly appId: pulumi.Output<string>;
  readonly identity: Readonly<Record<"id" | "clientId" | "principalId", pulumi.Output<string>>>;
  readonly poison: pulumi.Output<string>;
  readonly parking: pulumi.Output<string>;
  readonly state: pulumi.Output<string>;
  /** The path of the module that it runs. */
  readonly handler: string | undefined;
  /** Or where it forwards to, for people to read. */
  readonly forward?: string;
  readonly stalledForMs: number;
  readonly timeoutMs: number;
  /** The whole app's, which a pool's tiers share. */
  readonly rate?: Rate;
}

export function outputsOf(
  { app, table, settings }: GuardedApp,
  workload: ItemStores & { readonly app: AppPlan },
): AppOutputs {
  const { handler, forward } = workload.app.code;
  const { id, clientId, principalId } = app.identity;
  return {
    key: app.key,
    app: app.site.name,
    appId: app.id,
    identity: { id, clientId, principalId },
    poison: workload.poison.url,
    parking: workload.parking.url,
    state: table.url,
    handler,
    ...(forward && { forward: describeForward(forward) }),
    stalledForMs: settings.breaker.stalledForMs,
    timeoutMs: settings.timeoutMs,
    ...(settings.rate && { rate: settings.rate }),
  };
}
