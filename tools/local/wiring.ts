import { CheckpointStore } from "../../functions/azure/event-hubs/checkpoints";
import { ARM } from "../../functions/contract/breaker";
import { CHECKPOINT_CONTAINER, CONNECTIONS } from "../../functions/contract/settings";
import { TYPES } from "../plan/arm/kinds";
import { type Node, nodesOf, type SiteInputs } from "../plan/graph";
import type { Plan } from "../plan/plan";
import type { Access, Identity } from "./access";
import { connectionString } from "./amqp/server";
import type { GridTopic } from "./event-grid/topic";
import type { Hub } from "./event-hubs/hub";
import { ConsumerGroupListener } from "./functions/event-hubs-listener";
import type { Listener } from "./functions/listener";
import { listenToQueue } from "./functions/queue-listener";
import { hubScaler, queueScaler, type Scaler, subscriptionScaler } from "./functions/scalers";
import { listenToSubscription } from "./functions/service-bus-listener";
import { listenToTimer } from "./functions/timer-listener";
import type { Namespace } from "./messaging";
import type { Topic } from "./service-bus/topic";
import type { Storage } from "./storage/storage";

export interface Services {
  readonly plan: Plan;
  readonly access: Access;
  readonly storage: Storage;
  readonly serviceBus: Namespace<Topic> | undefined;
  readonly eventHubs: Namespace<Hub> | undefined;
  /** One for each foundation. */
  readonly grids: readonly GridTopic[];
  /** Serves Event Grid, Resource Manager and the workflows. */
  readonly origin: string;
}

/** Connects one app to the stand-ins by its settings and roles alone, and throws where Azure would not connect it. */
export class Wiring {
  /** By function, once its trigger has been connected. */
  readonly scalers = new Map<string, Scaler>();
  readonly #settings: Readonly<Record<string, string>>;
  readonly #identity: Identity;
  readonly #groups = new Map<string, ConsumerGroupListener>();

  constructor(
    private readonly site: Node<SiteInputs>,
    private readonly services: Services,
  ) {
    const { access, plan, storage } = services;
    this.#settings = Object.fromEntries(site.inputs.siteConfig.appSettings.map(({ name, value }) => [name, value]));
    const identity = access.identity(site.inputs.identity.userAssignedIdentities[0]);
    if (!identity) throw new Error(`${site.name} has no identity.`);
    this.#identity = identity;

    const host = nodesOf(plan, TYPES.account).find(
      ({ azureName }) => azureName === this.#address(CONNECTIONS.host, "accountName"),
    );
    for (const action of ["blob/own", "table/write"]) this.#demand(action, host?.id ?? "its host storage");
    this.#demand("blob/write", storage.find(site.inputs.functionAppConfig.deployment.storage.value).id);
    const insights = nodesOf(plan, TYPES.insights).find(
      ({ outputs }) => outputs.connectionString === this.#settings.APPLICATIONINSIGHTS_CONNECTION_STRING,
    );
    const signedIn =
      this.#settings.APPLICATIONINSIGHTS_AUTHENTICATION_STRING === `Authorization=AAD;ClientId=${identity.clientId}`;
    this.#demand("insights/write", (signedIn ? insights?.id : undefined) ?? "Application Insights");
  }

  /** The app's settings, with a plain local address in the place of each managed-identity connection. */
  environment(): Record<string, string> {
    const names = Object.keys(this.#settings).flatMap((key) => /^(.*)__credential$/.exec(key)?.[1] ?? []);
    const ours = names.filter((name) => name.startsWith("Switchyard") || name === CONNECTIONS.host);
    const others = Object.entries(this.#settings).filter(([key]) => !ours.some((name) => key.startsWith(`${name}__`)));
    return Object.fromEntries([
      ...others,
      ...ours.flatMap((name) => this.#local(name).map((address) => [name, address] as const)),
    ]);
  }

  listen(listener: Listener): void {
    const { access, serviceBus, eventHubs, storage } = this.services;
    const scaleBy = (scaler: Scaler): unknown =>
      this.scalers.has(listener.metadata.name) || this.scalers.set(listener.metadata.name, scaler);
    const option = (name: string): string => String(listener.binding[name]);
    switch (listener.binding.type) {
      case "timerTrigger":
        return listenToTimer(listener);
      case "serviceBusTrigger": {
        const topic = this.#entity(serviceBus, option("connection"), option("topicName"));
        const subscription = topic.subscription(option("subscriptionName"));
        if (!subscription) throw new Error(`there is no subscription ${option("subscriptionName")}`);
        this.#demand("bus/receive", subscription.id);
        // A scaler that may not read the counts can only peek at one message.
        const mayCount = (): boolean => access.allows(this.#identity.principalId, "read", subscription.id);
        scaleBy(subscriptionScaler(listener.host, () => Math.min(subscription.size, mayCount() ? Infinity : 1)));
        return listenToSubscription(listener, subscription);
      }
      case "eventHubTrigger": {
        const hub = this.#entity(eventHubs, option("connection"), option("eventHubName"));
        const group = option("consumerGroup");
        if (!hub.groups.includes(group.toLowerCase())) throw new Error(`there is no consumer group ${group}`);
        this.#demand("hub/receive", hub.id);
        const checkpoints = storage.container({
          account: this.#address(CONNECTIONS.host, "accountName"),
          name: CHECKPOINT_CONTAINER,
        });
        const address = {
          fullyQualifiedNamespace: this.#address(option("connection"), "fullyQualifiedNamespace"),
          hub: hub.name,
          group,
        };
        const store = new CheckpointStore(checkpoints, address);
        scaleBy(hubScaler(listener.host, hub.partitions, () => store.list(group)));
        const shared = this.#groups.get(group) ?? new ConsumerGroupListener(hub, address, store);
        this.#groups.set(group, shared);
        return shared.join(listener);
      }
      case "queueTrigger": {
        const queue = storage.find(`${this.#address(option("connection"), "queueServiceUri")}/${option("queueName")}`);
        this.#demand("queue/write", queue.id);
        scaleBy(queueScaler(listener.host, storage.queue(queue)));
        return void listenToQueue(listener, storage.queue(queue)).catch(listener.crash);
      }
      default:
        throw new Error(`the local host does not implement ${listener.binding.type}`);
    }
  }

  /** A connection's local address, or none for a connection that only the host uses. */
  #local(name: string): string[] {
    const { serviceBus, eventHubs, storage, access, grids, origin } = this.services;
    const { principalId } = this.#identity;
    if (`${name}__fullyQualifiedNamespace` in this.#settings) {
      const namespace = [serviceBus, eventHubs].find(
        (each) => each?.host === this.#address(name, "fullyQualifiedNamespace"),
      );
      if (!namespace) throw new Error(`${this.site.name}: ${name} names no namespace of this stack.`);
      return [connectionString(namespace.server.port, principalId)];
    }
    if (`${name}__scope` in this.#settings) return [unsignedToken(this.#address(name, "scope"), this.#identity)];
    if (!(`${name}__endpoint` in this.#settings)) return [];

    const endpoint = this.#address(name, "endpoint");
    const grid = grids.find((each) => each.endpoint === endpoint);
    if (grid) {
      this.#demand("grid/send", grid.id);
      return [`${origin}${grid.path}?sig=${principalId}`];
    }
    if (endpoint.startsWith(ARM)) {
      this.#demand("read", endpoint.slice(ARM.length));
      return [`${endpoint.replace(ARM, origin)}?sig=${principalId}`];
    }
    const store = storage.find(endpoint);
    this.#demand(store.service === "queue" ? "queue/add" : `${store.service}/read`, store.id);
    return [storage.signedUrl(store, principalId, access) ?? ""];
  }

  #entity<Entity extends { name: string }>(
    namespace: Namespace<Entity> | undefined,
    connection: string,
    name: string,
  ): Entity {
    const host = this.#address(connection, "fullyQualifiedNamespace");
    if (namespace?.host !== host || namespace.entity.name !== name) throw new Error(`there is no ${name} in ${host}`);
    return namespace.entity;
  }

  #address(connection: string, part: string): string {
    const expected = { credential: "managedidentity", clientId: this.#identity.clientId };
    const wrong = Object.entries(expected).find(
      ([key, value]) => this.#settings[`${connection}__${key}`] !== value,
    )?.[0];
    const address = this.#settings[`${connection}__${part}`];
    if (wrong || !address)
      throw new Error(`${this.site.name}: the app setting ${connection}__${wrong ?? part} is missing or wrong.`);
    return address;
  }

  #demand(action: string, resourceId: string): void {
    if (!this.services.access.allows(this.#identity.principalId, action, resourceId))
      throw new Error(`${this.site.name} has no role that allows ${action} on ${resourceId}.`);
  }
}

/**
 * What stands in for a managed identity's token: the claims that name the caller and the audience
 * (learn.microsoft.com/entra/identity-platform/access-token-claims-reference), with no signature. So no real service
 * accepts it.
 */
function unsignedToken(scope: string, { clientId, principalId }: Identity): string {
  const claims = { aud: scope.replace(/\/\.default$/, ""), oid: principalId, sub: principalId, appid: clientId };
  const parts = [{ alg: "none", typ: "JWT" }, claims];
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".")}.`;
}
