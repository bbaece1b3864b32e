import * as servicebus from "@pulumi/azure-native/servicebus";
import * as pulumi from "@pulumi/pulumi";
import { serialize } from "tinyduration";
import { printFilter } from "../../functions/contract/filter/print";
import type { Route } from "../../functions/contract/routes";
import { TOPIC } from "../../functions/contract/routing";
import type { Foundation } from "../foundation/foundation";
import type { Access, Target } from "../foundation/grants";
import { digest } from "../foundation/names";
import type { Connection } from "../hosting/function-app";
import { UNLIMITED_DELIVERIES } from "../hosting/host-json";

/** The namespace, the topic, and its subscriptions. */
export class Topic {
  readonly namespace: servicebus.Namespace;
  readonly resource: servicebus.Topic;
  readonly host: pulumi.Output<string>;
  readonly #target: Target;
  readonly #rules: servicebus.Rule[] = [];
  readonly #place: { resourceGroupName: pulumi.Output<string>; namespaceName: pulumi.Output<string> };

  constructor(
    private readonly key: string,
    foundation: Foundation,
    private readonly parent: pulumi.Resource,
  ) {
    this.namespace = new servicebus.Namespace(
      key,
      {
        ...foundation.placement,
        namespaceName: foundation.nameFor("serviceBus", key),
        sku: { name: "Standard", tier: "Standard" },
        disableLocalAuth: true,
        minimumTlsVersion: "1.2",
      },
      { parent },
    );
    this.#place = { resourceGroupName: foundation.resourceGroup.name, namespaceName: this.namespace.name };
    this.resource = new servicebus.Topic(
      key,
      {
        ...this.#place,
        topicName: TOPIC,
        // The most that Standard has: every tier's backlog shares it.
        maxSizeInMegabytes: 5120,
        // Neither can be changed later. Duplicate detection would silently drop a redriven message, which keeps its id.
        requiresDuplicateDetection: false,
        enablePartitioning: false,
      },
      { parent },
    );
    this.host = this.namespace.serviceBusEndpoint.apply((endpoint) => new URL(endpoint).hostname);
    this.#target = { key: `${key}-topic`, id: this.resource.id };
  }

  /** Declares a subscription, and returns what its receiver needs. */
  subscribe({ subscription: subscriptionName, filter }: Route, lockMs = 60_000): Access {
    const key = `${this.key}-${subscriptionName}`;
    const place = { ...this.#place, topicName: this.resource.name };
    const seconds = Math.round(lockMs / 1000);
    const subscription = new servicebus.Subscription(
      key,
      {
        ...place,
        subscriptionName,
        lockDuration: serialize({ minutes: Math.floor(seconds / 60), seconds: seconds % 60 }),
        maxDeliveryCount: UNLIMITED_DELIVERIES,
        // Without these, Azure discards such messages.
        deadLetteringOnMessageExpiration: true,
        deadLetteringOnFilterEvaluationExceptions: true,
        requiresSession: false,
      },
      { parent: this.parent },
    );

    // A named rule displaces the match-all $Default; writing $Default itself leaves no rule at all.
    // With the hash in its name, an edit creates every new rule before it deletes any old one.
    const sqlExpression = printFilter(filter);
    const ruleName = `route-${digest(sqlExpression, 12)}`;
    const rule = new servicebus.Rule(
      `${key}-${ruleName}`,
      {
        ...place,
        subscriptionName: subscription.name,
        ruleName,
        filterType: "SqlFilter",
        sqlFilter: { sqlExpression },
      },
      { parent: subscription },
    );
    this.#rules.push(rule);
    return { role: "Azure Service Bus Data Receiver", target: { key, id: subscription.id }, after: [rule] };
  }

  /** Reads the subscriptions' backlogs. Without it the scaler guesses, by peeking. */
  counting(): Access {
    return { role: "Reader", target: this.#target };
  }

  /** Granted only once every rule exists, since until then a subscription takes everything. */
  sending(): Access {
    return { role: "Azure Service Bus Data Sender", target: this.#target, after: this.#rules };
  }

  connection(...access: Access[]): Connection {
    return { address: { fullyQualifiedNamespace: this.host }, access };
  }
}
