import * as eventhub from "@pulumi/azure-native/eventhub";
import { Provider } from "@pulumi/azure-native/provider";
import * as pulumi from "@pulumi/pulumi";
import { HUB } from "../../functions/contract/routing";
import { HOUR_MS, HUB_ID } from "../config/stream";
import { attachBroker, brokerArgs, brokerOptions } from "../foundation/broker";
import type { SharedResources } from "../foundation/shared-resources";
import type { Access, RoleScope } from "../foundation/grants";
import type { ConsumerPlan } from "../plan/stream";

export interface Group {
  readonly name: pulumi.Input<string>;
  /** Empty if the hub's owner has to grant it. */
  readonly access: readonly Access[];
}

/** The stack's own hub, or another team's. */
export interface Hub {
  readonly id: pulumi.Input<string>;
  readonly host: pulumi.Input<string>;
  readonly name: string;
  /** Lets one see how far the partitions have got. Empty if the hub's owner has to grant it. */
  readonly reading: readonly Access[];
  /** Absent on a hub that is not ours. */
  readonly sending?: Access;
  groupOf(consumer: ConsumerPlan): Group;
}

export interface HubContext {
  readonly key: string;
  readonly shared: SharedResources;
  readonly parent: pulumi.Resource;
  /** Nothing of the hub or of a consumer is made before it has passed. */
  readonly guard: pulumi.Resource;
}

type HubPath = Record<"resourceGroupName" | "namespaceName" | "eventHubName", pulumi.Input<string>>;

export function declareHub(
  { partitions, retentionMs }: { partitions: number; retentionMs: number },
  context: HubContext,
): Hub {
  const { key, shared, parent, guard } = context;
  const common = brokerArgs(shared);
  const namespace = new eventhub.Namespace(
    key,
    {
      ...shared.placement,
      ...common,
      namespaceName: shared.nameFor("eventHubs", key),
      sku: { ...common.sku, capacity: 1 },
    },
    { ...brokerOptions(shared), parent, dependsOn: [guard] },
  );
  attachBroker({ key: `${key}-hubs`, id: namespace.id }, shared, parent);
  const path = { resourceGroupName: shared.resourceGroup.name, namespaceName: namespace.name };
  const hub = new eventhub.EventHub(
    key,
    {
      ...path,
      eventHubName: HUB,
      partitionCount: partitions,
      retentionDescription: { cleanupPolicy: "Delete", retentionTimeInHours: retentionMs / HOUR_MS },
    },
    { ...shared.protection(), parent },
  );

  const target = { key: `${key}-hub`, id: hub.id };
  const sending: Access = { role: "Azure Event Hubs Data Sender", target };
  shared.allow("producers", sending);
  shared.allow("operators", sending, receiving(target));
  return {
    id: hub.id,
    host: namespace.serviceBusEndpoint.apply((endpoint) => new URL(endpoint).hostname),
    name: HUB,
    reading: [receiving(target)],
    sending,
    groupOf: (consumer) => declareGroup(consumer, { ...path, eventHubName: hub.name }, target, context),
  };
}

/** It is never read or sent to. Only a consumer with no `group` of its own makes anything on it. */
export function existingHub(id: string, consumers: readonly ConsumerPlan[], context: HubContext): Hub {
  const [, subscriptionId = "", resourceGroupName = "", namespaceName = "", name = ""] = HUB_ID.exec(id) ?? [];
  const path = { resourceGroupName, namespaceName, eventHubName: name };
  const target = { key: `${context.key}-hub`, id };
  const managed = consumers.some(({ namesItsGroup }) => !namesItsGroup);
  const provider = managed ? providerFor(subscriptionId, context) : undefined;
  return {
    id,
    host: `${namespaceName.toLowerCase()}.servicebus.windows.net`,
    name,
    reading: managed ? [receiving(target)] : [],
    groupOf: (consumer) =>
      consumer.namesItsGroup
        ? { name: consumer.group, access: [] }
        : declareGroup(consumer, path, target, context, provider),
  };
}

// On the hub, not the group: the trigger first reads the hub's properties.
function receiving(target: RoleScope, ...after: pulumi.Resource[]): Access {
  return { role: "Azure Event Hubs Data Receiver", target, after };
}

function declareGroup(
  { group: consumerGroupName, draining, shadow }: ConsumerPlan,
  path: HubPath,
  target: RoleScope,
  { key, shared, parent, guard }: HubContext,
  provider?: Provider,
): Group {
  // Named for the group, so that a renamed consumer that keeps its group keeps this resource.
  const group = new eventhub.ConsumerGroup(
    `${key}-group-${consumerGroupName}`,
    { ...path, consumerGroupName },
    { ...shared.protection(draining || shadow), parent, provider, dependsOn: [guard] },
  );
  return { name: group.name, access: [receiving(target, group)] };
}

// The hub may be in another subscription. A provider of our own reads the environment, but not the stack's config.
function providerFor(subscriptionId: string, { key, parent }: HubContext): Provider {
  const config = new pulumi.Config("azure-native");
  const login = {
    tenantId: config.get("tenantId"),
    clientId: config.get("clientId"),
    clientSecret: config.getSecret("clientSecret"),
    useOidc: config.getBoolean("useOidc"),
    useMsi: config.getBoolean("useMsi"),
  };
  return new Provider(`${key}-hub-owner`, { ...login, subscriptionId }, { parent });
}

/** What the hub's owner runs once for each of these identities. */
export function ownerGrant(hubId: string, principalIds: readonly pulumi.Input<string>[]): pulumi.Output<string> {
  const command = (principalId: string): string =>
    `az role assignment create --role "Azure Event Hubs Data Receiver" --assignee-principal-type ServicePrincipal --assignee-object-id ${principalId} --scope "${hubId}"`;
  return pulumi.all([...principalIds]).apply((ids) => [...new Set(ids)].map(command).join("\n"));
}
