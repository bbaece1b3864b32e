import rhea, { type Message, type Sender } from "rhea";
import type { Access } from "../access";
import { unbatch } from "../amqp/messages";
import { authorise, notFound, notImplemented, Refusal } from "../amqp/refusals";
import type { Broker, Source } from "../amqp/server";
import type { Credits } from "./credits";
import { type Copy, MAX_TTL, NEVER, type Subscription } from "./subscription";
import type { Topic } from "./topic";

const SETTLED_ON_SEND = 1;
const LONG = 0x81;
const PEEK = "com.microsoft:peek-message";

/** A topic as the Service Bus SDKs see it. learn.microsoft.com/azure/service-bus-messaging/service-bus-amqp-protocol-guide */
export class ServiceBusBroker implements Broker {
  /** As reported in Azure/azure-service-bus#397 and Azure/azure-sdk-for-js#33278. */
  readonly maxBatch = { count: 4_500, bytes: 1024 * 1024 };

  constructor(
    private readonly topic: Topic,
    private readonly access: Access,
    readonly maxBytes: number,
  ) {}

  openTarget(address: string, principal: string | undefined): (messages: Message[]) => void {
    if (address !== this.topic.name.toLowerCase()) throw notFound(address);
    authorise(this.access, principal, "bus/send", this.topic.id);
    return (messages) => this.topic.publish(messages, principal);
  }

  openSource(address: string, principal: string | undefined, link: Sender): Source {
    const subscription = this.#subscription(address, principal);
    return {
      entity: subscription,
      next() {
        const lock = subscription.take();
        if (!lock) return undefined;
        // Receive-and-delete.
        if (link.snd_settle_mode === SETTLED_ON_SEND) subscription.complete(lock.token);
        return {
          message: stamped(lock.copy, lock.copy.deliveryCount - 1, lock.until),
          tag: guidBytes(rhea.string_to_uuid(lock.token)),
        };
      },
      settle(tag, outcome, state) {
        const token = rhea.uuid_to_string(guidBytes(tag));
        const { undeliverable_here: deferred, error } = (state ?? {}) as {
          undeliverable_here?: boolean;
          error?: { info?: { DeadLetterReason?: string } };
        };
        if (deferred) throw notImplemented("deferral");
        if (outcome === "rejected") held(subscription.deadLetter(token, error?.info?.DeadLetterReason ?? ""));
        else held(outcome === "accepted" ? subscription.complete(token) : subscription.abandon(token));
      },
    };
  }

  manage(entity: string, principal: string | undefined, request: Message): unknown {
    const operation = String(request.application_properties?.operation);
    if (entity === this.topic.name.toLowerCase()) return this.#manageTopic(operation, principal, request);
    const body = request.body as {
      "lock-tokens": Buffer[];
      "disposition-status": string;
    };
    if (operation === "com.microsoft:renew-lock") {
      const subscription = this.#subscription(entity, principal);
      const expirations = body["lock-tokens"].map((token) =>
        held(subscription.renew(rhea.uuid_to_string(token))).until.getTime(),
      );
      return { expirations: rhea.types.wrap_array(expirations, 0x83, undefined) };
    }
    // How the SDK settles a message whose link has closed.
    if (operation === "com.microsoft:update-disposition") {
      const subscription = this.#subscription(entity, principal);
      const status = body["disposition-status"];
      if (status !== "completed" && status !== "abandoned") throw notImplemented(`the disposition ${status}`);
      for (const token of body["lock-tokens"].map(rhea.uuid_to_string))
        held(status === "completed" ? subscription.complete(token) : subscription.abandon(token));
      return {};
    }
    if (operation !== PEEK) throw notImplemented(operation);
    return peek(this.#subscription(entity, principal), request, this.topic.credits);
  }

  /** learn.microsoft.com/azure/service-bus-messaging/service-bus-amqp-request-response */
  #manageTopic(operation: string, principal: string | undefined, request: Message): unknown {
    const { access, topic } = this;
    // The table of rights in service-bus-sas asks for Listen to schedule, and a peek has been seen to need Send
    // (Azure/azure-service-bus-dotnet#369).
    for (const action of ["bus/send", "bus/receive"]) authorise(access, principal, action, topic.id);
    switch (operation) {
      case PEEK:
        return peek(topic.scheduled, request, topic.credits);
      case "com.microsoft:schedule-message": {
        const { messages } = request.body as { messages: { message: Buffer }[] };
        const numbers = topic.publish(messages.map(({ message }) => unbatch(message, 0, this).envelope));
        return { "sequence-numbers": rhea.types.wrap_array(numbers, LONG, undefined) };
      }
      case "com.microsoft:cancel-scheduled-message":
        for (const number of (request.body as { "sequence-numbers": number[] })["sequence-numbers"])
          if (!topic.scheduled.cancel(number))
            throw new Refusal("com.microsoft:message-not-found", `No message is scheduled with the number ${number}.`);
        return {};
      default:
        throw notImplemented(`${operation} on a topic`);
    }
  }

  #subscription(address: string, principal: string | undefined): Subscription {
    const [, topic, name = "", deadLetters] =
      /^([^/]+)\/subscriptions\/([^/]+)(\/\$deadletterqueue)?$/.exec(address) ?? [];
    const subscription = topic === this.topic.name.toLowerCase() ? this.topic.subscription(name) : undefined;
    const source = deadLetters ? subscription?.deadLetters : subscription;
    if (!source) throw notFound(address);
    authorise(this.access, principal, "bus/receive", source.id);
    return source;
  }
}

function peek(source: Pick<Subscription, "peek" | "peeks">, request: Message, credits: Credits): object | undefined {
  const body = request.body as { "from-sequence-number": number | Buffer; "message-count": number };
  const copies = source.peeks.show(source.peek(Number(body["from-sequence-number"]), body["message-count"]));
  credits.spend({ peek: copies.length });
  return copies.length > 0
    ? { messages: copies.map((copy) => ({ message: rhea.message.encode(stamped(copy, copy.deliveryCount)) })) }
    : undefined;
}

function held<Result>(result: Result | undefined): Result {
  if (!result)
    throw new Refusal(
      "com.microsoft:message-lock-lost",
      "The lock supplied is invalid. Either it expired, or the message has been removed.",
    );
  return result;
}

export function stamped(
  { message, sequenceNumber, enqueuedAt, expiresAt = NEVER }: Copy,
  earlierDeliveries: number,
  lockedUntil?: Date,
): Message {
  const message_annotations = {
    ...message.message_annotations,
    "x-opt-sequence-number": rhea.types.wrap_long(sequenceNumber),
    "x-opt-enqueued-time": enqueuedAt,
    ...(lockedUntil && { "x-opt-locked-until": lockedUntil }),
  };
  // The expiry is "ignored on input, authoritative on output", says the protocol guide.
  const ttl = Math.min(expiresAt.getTime() - enqueuedAt.getTime(), MAX_TTL);
  return { ...message, ttl, absolute_expiry_time: expiresAt, delivery_count: earlierDeliveries, message_annotations };
}

// A delivery tag is a lock token in .NET's byte order. The swap is its own inverse.
export function guidBytes(bytes: Buffer): Buffer {
  const swapped = Buffer.from(bytes);
  swapped.subarray(0, 4).swap32();
  swapped.subarray(4, 8).swap16();
  return swapped;
}
