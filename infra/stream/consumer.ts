import * as pulumi from "@pulumi/pulumi";
import { CONNECTIONS, type ConsumerSettings } from "../../functions/contract/settings";
import { declareGuardedApp, type GuardedApp } from "../breaker/guarded-app";
import { declareItemStores, type ItemStores, ownStoreConnections } from "../breaker/stores";
import { codeOf } from "../bundler/handlers";
import type { Connection } from "../foundation/grants";
import { childName } from "../foundation/names";
import { type Account, accessTo, type Store } from "../foundation/storage";
import type { WithInputs } from "../hosting/function-app";
import { consumerHost } from "../hosting/host-json";
import type { ConsumerPlan } from "../plan/stream";
import type { Group, Hub, HubContext } from "./hub";

/** What a stream's consumers share. */
export interface Stream extends HubContext {
  readonly hub: Hub;
  readonly retentionMs: number;
  /** The host keeps checkpoints in its own account, all of which it must own. So only consumers use this one. */
  readonly account: Account;
  readonly checkpoints: Store;
  /** What it takes to send to the queue. */
  readonly queue: Readonly<Record<string, Connection>> | undefined;
}

/** Which events a consumer takes. */
export interface EventRange {
  readonly startsAt: pulumi.Input<string> | undefined;
  readonly drainsAt: pulumi.Input<string> | undefined;
}

export interface Consumer extends ConsumerPlan, EventRange, ItemStores {
  readonly guarded: GuardedApp;
  readonly groupResource: Group;
  readonly redrive: Store;
}

export function declareConsumer(plan: ConsumerPlan, range: EventRange, stream: Stream): Consumer {
  const { shared, parent, guard, hub } = stream;
  const { key, app } = plan;
  const group = hub.groupOf(plan);
  const storeOptions = { ...shared.protection(plan.draining || plan.shadow), parent, dependsOn: [guard] };
  const stores = declareItemStores(key, shared, storeOptions);
  const redrive = shared.dataStorage.queue(`${key}-redrive`, childName("redrive", key), storeOptions);
  shared.allow("operators", accessTo(redrive, "Storage Queue Data Message Sender"));

  const sends = app.settings.sendsTo !== undefined;
  const code = { ...codeOf("consumer", app.code), sends };
  const addresses: WithInputs<Omit<ConsumerSettings, keyof typeof app.settings>> = {
    fullyQualifiedNamespace: hub.host,
    hub: hub.name,
    group: group.name,
    redriveQueue: redrive.name,
    drainsAt: range.drainsAt,
    ...(code.handlers.exports.batch && { eventsPerCall: plan.batchSize }),
  };
  const connections: Record<string, Connection> = {
    [CONNECTIONS.eventHubs]: { address: { fullyQualifiedNamespace: hub.host }, access: group.access },
    ...ownStoreConnections(stores),
    ...(sends && stream.queue),
    // Its role on the host's account covers this.
    [CONNECTIONS.checkpoints]: { address: { endpoint: stream.checkpoints.url }, access: [] },
    [CONNECTIONS.redrive]: {
      address: { queueServiceUri: shared.dataStorage.serviceUrl("queue") },
      // The narrower role Message Processor cannot keep a message hidden while its handler runs.
      access: [accessTo(redrive)],
    },
  };
  const guarded = declareGuardedApp(
    {
      shared,
      hosting: app.hosting,
      hostStorage: stream.account,
      members: new Map([[plan.group, app.code]]),
      code,
      hostJson: pulumi.output(range.startsAt).apply((time) => consumerHost(app.settings, plan.batchSize, time)),
      settings: { ...app.settings, ...addresses, ...(CONNECTIONS.marks in connections && { queueRemembers: true }) },
      connections,
    },
    storeOptions,
  );
  return { ...plan, ...range, ...stores, guarded, groupResource: group, redrive };
}
