import { TYPES } from "../plan/arm/kinds";
import { type Node, nodesOf } from "../plan/graph";
import type { Plan } from "../plan/plan";
import type { Access } from "./access";
import { type Broker, serveAmqp } from "./amqp/server";
import { EventHubsBroker } from "./event-hubs/broker";
import { Hub, type HubInputs } from "./event-hubs/hub";
import type { Listening } from "./loopback";
import { ServiceBusBroker } from "./service-bus/broker";
import { Topic } from "./service-bus/topic";

export interface Namespace<Entity> {
  /** Its host name on Azure. */
  readonly host: string;
  readonly entity: Entity;
  readonly server: Listening;
}

export async function startServiceBus(plan: Plan, access: Access): Promise<Namespace<Topic> | undefined> {
  const [node] = nodesOf(plan, TYPES.topic);
  if (!node) return undefined;
  const topic = new Topic(plan, node);
  return serve(node, topic, new ServiceBusBroker(topic, access));
}

export async function startEventHubs(plan: Plan, access: Access): Promise<Namespace<Hub> | undefined> {
  const [node] = nodesOf<HubInputs & { namespaceName: string }>(plan, TYPES.hub);
  if (!node) return undefined;
  const hub = new Hub(plan, node);
  return serve(node, hub, new EventHubsBroker(hub, access));
}

async function serve<Entity>(
  { inputs }: Node<{ namespaceName?: unknown }>,
  entity: Entity,
  broker: Broker,
): Promise<Namespace<Entity>> {
  return { host: `${String(inputs.namespaceName)}.servicebus.windows.net`, entity, server: await serveAmqp(broker) };
}
