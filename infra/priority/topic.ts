import * as monitor from "@pulumi/azure-native/monitor";
import * as servicebus from "@pulumi/azure-native/servicebus";
import * as pulumi from "@pulumi/pulumi";
import { serialize } from "tinyduration";
import { TOPIC_MEGABYTES } from "../facts/ceilings";
import { printFilter } from "../../functions/contract/filter/print";
import type { Route } from "../../functions/contract/routes";
import { TICKETS, TICKETS_METADATA, TOPIC } from "../../functions/contract/routing";
import { attachBroker, brokerArgs, brokerOptions } from "../foundation/broker";
import type { SharedResources } from "../foundation/shared-resources";
import type { Access, Connection, RoleScope } from "../foundation/grants";
import { digest } from "../foundation/names";
import { UNLIMITED_DELIVERIES } from "../hosting/host-json";

export interface SubscriptionOptions {
  readonly lockMs?: number;
  /** 1 for the most urgent tier. The policies compare pools by it. */
  readonly rank?: number;
  /** It holds no work, or is about to go. */
  readonly dispensable?: boolean;
  /**
   * For a subscription that a trigger reads. The host fails some bodies before our code runs, and would do so for ever
   * without a limit. The watcher takes them from the dead letters.
   */
  readonly maxDeliveryCount?: number;
}

export interface Subscribed {
  readonly rule: servicebus.Rule;
  readonly receiving: Access;
}

/** The namespace, the topic, and its subscriptions. */
export class Topic {
  readonly namespace: servicebus.Namespace;
  readonly resource: servicebus.Topic;
  readonly host: pulumi.Output<string>;
  readonly #target: RoleScope;
  readonly #rules: servicebus.Rule[] = [];
  readonly #path: { resourceGroupName: pulumi.Output<string>; namespaceName: pulumi.Output<string> };

  constructor(
    private readonly key: string,
    private readonly shared: SharedResources,
    private readonly parent: pulumi.Resource,
    guard: pulumi.Resource,
  ) {
    const premium = shared.config.sku === "premium";
    const megabytes = TOPIC_MEGABYTES[shared.config.sku];
    this.namespace = new servicebus.Namespace(
      key,
      {
        ...shared.placement,
        namespaceName: shared.nameFor("serviceBus", key),
        ...brokerArgs(shared),
        ...(premium && { premiumMessagingPartitions: 1 }),
      },
      { ...brokerOptions(shared), parent, dependsOn: [guard] },
    );
    attachBroker({ key: `${key}-bus`, id: this.namespace.id }, shared, parent);
    // Only Premium records who connects.
    if (premium)
      new monitor.DiagnosticSetting(
        `${key}-audit`,
        {
          name: "audit",
          resourceUri: this.namespace.id,
          workspaceId: shared.workspace.id,
          logs: [{ category: "RuntimeAuditLogs", enabled: true }],
        },
        // Azure lists every other category too, as switched off.
        { parent, ignoreChanges: ["logs", "metrics"] },
      );
    this.#path = { resourceGroupName: shared.resourceGroup.name, namespaceName: this.namespace.name };
    this.resource = new servicebus.Topic(
      key,
      {
        ...this.#path,
        topicName: TOPIC,
        // The most that the SKU has: every tier's backlog shares it.
        maxSizeInMegabytes: megabytes,
        // Neither can be changed later. Duplicate detection would silently drop a redriven message, which keeps its id.
        requiresDuplicateDetection: false,
        enablePartitioning: false,
      },
      { ...shared.protection(), parent },
    );
    const { id } = this.namespace;
    // Of the size that the topic really has, which `transform` can change.
    const threshold = this.resource.maxSizeInMegabytes.apply((size = megabytes) => Math.round(0.7 * size * 2 ** 20));
    shared.alerts.onMetric("topic-filling", { key, id, threshold }, parent);
    this.host = this.namespace.serviceBusEndpoint.apply((endpoint) => new URL(endpoint).hostname);
    this.#target = { key: `${key}-topic`, id: this.resource.id };
  }

  subscribe(
    { subscription: subscriptionName, filter }: Route,
    { lockMs = 60_000, rank, dispensable, maxDeliveryCount = UNLIMITED_DELIVERIES }: SubscriptionOptions,
  ): Subscribed {
    const key = `${this.key}-${subscriptionName}`;
    const path = { ...this.#path, topicName: this.resource.name };
    const isTickets = subscriptionName === TICKETS;
    const seconds = Math.round(lockMs / 1000);
    const subscription = new servicebus.Subscription(
      key,
      {
        ...path,
        subscriptionName,
        lockDuration: serialize({ minutes: Math.floor(seconds / 60), seconds: seconds % 60 }),
        maxDeliveryCount,
        // Without these, Azure discards such messages. A ticket is only a copy of one.
        deadLetteringOnMessageExpiration: !isTickets,
        deadLetteringOnFilterEvaluationExceptions: true,
        requiresSession: false,
        userMetadata: isTickets ? TICKETS_METADATA : rank === undefined ? undefined : `rank=${rank}`,
      },
      { ...this.shared.protection(dispensable), parent: this.parent },
    );

    // A named rule displaces the match-all $Default; writing $Default itself leaves no rule at all.
    // With the hash in its name, an edit creates every new rule before it deletes any old one.
    const sqlExpression = printFilter(filter);
    const ruleName = `route-${digest(sqlExpression, 12)}`;
    const rule = new servicebus.Rule(
      `${key}-${ruleName}`,
      {
        ...path,
        subscriptionName: subscription.name,
        ruleName,
        filterType: "SqlFilter",
        sqlFilter: { sqlExpression },
      },
      { parent: subscription, protect: false },
    );
    this.#rules.push(rule);
    const target = { key, id: subscription.id };
    return { rule, receiving: { role: "Azure Service Bus Data Receiver", target, after: [rule] } };
  }

  /** Reads the subscriptions' backlogs. Without it the scaler guesses, by peeking. */
  counting(): Access {
    return { role: "Reader", target: this.#target };
  }

  /** Granted only once every rule exists, since until then a subscription takes everything. */
  sending(): Access {
    return { role: "Azure Service Bus Data Sender", target: this.#target, after: this.#rules };
  }

  /** Covers every subscription. */
  receivingAll(): Access {
    return { role: "Azure Service Bus Data Receiver", target: this.#target };
  }

  connection(...access: Access[]): Connection {
    return { address: { fullyQualifiedNamespace: this.host }, access };
  }
}
