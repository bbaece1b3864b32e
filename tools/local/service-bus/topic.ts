import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import rhea, { type Message } from "rhea";
import { parse } from "tinyduration";
import { evaluateFilter } from "../../../functions/contract/filter/evaluate";
import { parseFilter } from "../../../functions/contract/filter/parse";
import type { Filter } from "../../../functions/contract/filter/syntax";
import { TYPES } from "../../plan/arm/kinds";
import { type Node, nodesOf, type RuleInputs } from "../../plan/graph";
import type { Plan } from "../../plan/plan";
import { dotNetId, dotNetProperties } from "../amqp/dotnet";
import { Refusal } from "../amqp/refusals";
import { Credits } from "./credits";
import { Scheduled } from "./scheduled";
import { type Enqueued, MAX_TTL, Subscription } from "./subscription";

interface SubscriptionInputs {
  readonly lockDuration?: string;
  readonly maxDeliveryCount?: number;
  readonly deadLetteringOnMessageExpiration?: boolean;
  readonly deadLetteringOnFilterEvaluationExceptions?: boolean;
}

/** learn.microsoft.com/azure/service-bus-messaging/topic-filters */
export class Topic {
  readonly id: string;
  readonly name: string;
  readonly credits = new Credits();
  /** One that falls due is appended as if it were sent then, and meets the rules of that time. */
  readonly scheduled = new Scheduled((message) => this.#route(this.#append(message)));
  readonly #routes = new Map<
    string,
    { subscription: Subscription; rules: Filter[]; keepsErrors: boolean; described: object[] }
  >();
  #sequenceNumber = 0;

  constructor(plan: Plan, { id, azureName }: Node) {
    this.id = id;
    this.name = azureName;
    this.deploy(plan);
  }

  /** Gives each subscription the rules in `plan`. It keeps its messages. */
  deploy(plan: Plan): void {
    for (const node of nodesOf<SubscriptionInputs>(plan, TYPES.subscription, this.id)) {
      const {
        lockDuration = "PT1M",
        maxDeliveryCount = 10,
        deadLetteringOnMessageExpiration: keepsExpired = false,
        deadLetteringOnFilterEvaluationExceptions: keepsErrors = true,
      } = node.inputs;
      const { minutes = 0, seconds = 0 } = parse(lockDuration);
      const own = nodesOf<RuleInputs>(plan, TYPES.rule, node.id).map(({ azureName: name, inputs: { sqlFilter } }) => ({
        name,
        properties: { sqlFilter },
      }));
      // With no rule of its own, a subscription still has the match-all $Default.
      const described =
        own.length > 0 ? own : [{ name: "$Default", properties: { sqlFilter: { sqlExpression: "1=1" } } }];
      const rules = described.map(({ properties }) => parseFilter(properties.sqlFilter.sqlExpression));
      const subscription =
        this.subscription(node.azureName) ??
        new Subscription(node.id, {
          lockMs: (minutes * 60 + seconds) * 1000,
          maxDeliveryCount,
          keepsExpired,
          credits: this.credits,
        });
      this.#routes.set(node.azureName.toLowerCase(), { subscription, rules, keepsErrors, described });
    }
  }

  get subscriptions(): Subscription[] {
    return [...this.#routes.values()].map(({ subscription }) => subscription);
  }

  subscription(name: string): Subscription | undefined {
    return this.#routes.get(name.toLowerCase())?.subscription;
  }

  /** learn.microsoft.com/rest/api/servicebus/controlplane/subscriptions/list-by-topic */
  describeSubscriptions(): object {
    return {
      value: this.subscriptions.map(({ id, size, deadLetters }) => ({
        name: basename(id),
        properties: { countDetails: { activeMessageCount: size, deadLetterMessageCount: deadLetters?.size } },
      })),
    };
  }

  /** learn.microsoft.com/rest/api/servicebus/controlplane/rules/list-by-subscriptions */
  describeRules(subscription: string): object {
    return { value: this.#routes.get(subscription.toLowerCase())?.described };
  }

  /** A message that matches no rule is accepted, and gone. Returns the sequence numbers. */
  publish(messages: readonly Message[], sender?: string): number[] {
    messages.forEach(refuseCollections);
    const rules = [...this.#routes.values()].flatMap((route) => route.rules);
    const isFree = sender !== undefined && sender === this.credits.freeSender;
    if (!isFree) this.credits.spend({ send: messages.length, rule: messages.length * rules.length });
    return messages.map((sent) => {
      const enqueued = this.#append({ ...sent, message_id: sent.message_id ?? randomUUID().replaceAll("-", "") });
      if (!this.scheduled.hold(enqueued)) this.#route(enqueued);
      return enqueued.sequenceNumber;
    });
  }

  #append(message: Message): Enqueued {
    const enqueuedAt = new Date();
    return { message, sequenceNumber: ++this.#sequenceNumber, enqueuedAt, expiresAt: expiryOf(message, enqueuedAt) };
  }

  #route(enqueued: Enqueued): void {
    const { message } = enqueued;
    const user = dotNetProperties(message.application_properties).map(
      ([name, { operand }]) => [name, operand] as const,
    );
    const envelope = { user: Object.fromEntries(user), sys: systemProperties(message) };
    for (const { subscription, rules, keepsErrors } of this.#routes.values()) {
      const verdicts = rules.map((rule) => evaluateFilter(rule, envelope));
      if (verdicts.includes("true")) subscription.add(enqueued);
      else if (verdicts.includes("error") && keepsErrors) subscription.bury(enqueued, "FilterEvaluationException");
    }
  }
}

// Unlike Event Hubs, Service Bus refuses a list or a map as a property, and does so with this odd condition
// (Azure/azure-sdk-for-js#9850, Azure/azure-sdk-for-python#30140).
function refuseCollections({ application_properties: properties = {} }: Message): void {
  const name = Object.keys(properties).find((each) => Array.isArray(rhea.types.wrap(properties[each]).value));
  if (name !== undefined)
    throw new Refusal(
      "amqp:link:message-size-exceeded",
      `The property ${name} is a list or a map, and cannot be sent.`,
    );
}

// The header holds 49 days at most, so the SDKs also give a time to live as two times (AmqpAnnotatedMessageConverter).
function expiryOf({ ttl, creation_time: from, absolute_expiry_time: to }: Message, enqueuedAt: Date): Date | undefined {
  if (ttl === undefined) return undefined;
  return new Date(enqueuedAt.getTime() + (ttl === MAX_TTL && from && to ? to.getTime() - from.getTime() : ttl));
}

export function systemProperties(message: Message): Record<string, string | undefined> {
  return {
    MessageId: dotNetId(message.message_id),
    CorrelationId: dotNetId(message.correlation_id),
    ContentType: message.content_type,
    Label: message.subject,
    To: message.to,
    ReplyTo: message.reply_to,
    SessionId: message.group_id,
    ReplyToSessionId: message.reply_to_group_id,
  };
}
