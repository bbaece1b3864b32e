import {
  ServiceBusClient,
  type ServiceBusReceivedMessage,
  type ServiceBusReceiver,
  type ServiceBusSender,
} from "@azure/service-bus";
import Long from "long";
import type { MessagePosition, PropertyValue } from "../contract/poison";
import { RESERVED } from "../contract/routing";
import type { Delivery } from "../runtime/item";
import { headersOf, messageDelivery, resentProperties, type TierIdentity } from "../runtime/message";
import type { Locked, TierSource } from "../runtime/ports";
import type { Resolved } from "./connections";

export function serviceBusClient({ address, credential }: Resolved): ServiceBusClient {
  return credential ? new ServiceBusClient(address, credential) : new ServiceBusClient(address);
}

/** Sends a message again, with its id and its first time. With no tier, the filters decide. */
export function resend(
  topic: ServiceBusSender,
  delivery: Delivery<MessagePosition>,
  tier: string | undefined,
): Promise<void> {
  return topic.sendMessages({
    ...delivery.headers,
    messageId: delivery.id,
    body: delivery.bytes,
    applicationProperties: resentProperties(delivery, tier),
  });
}

export interface Found extends Pick<Locked, "delivery" | "sequenceNumber"> {
  /** The tier that it names outright. */
  readonly addressedTo: string | undefined;
  readonly deadLetterReason: string | undefined;
}

const DEAD_LETTER_PROPERTIES = ["DeadLetterReason", "DeadLetterErrorDescription"];

export class Subscription implements TierSource {
  readonly #receiver: ServiceBusReceiver;
  readonly #tier: TierIdentity;

  /** Locks are renewed for up to `renewForMs`. Nothing connects until the first call. */
  constructor(
    client: ServiceBusClient,
    topic: string,
    { subscription, deadLetters, ...tier }: TierIdentity & { subscription: string; deadLetters?: boolean },
    renewForMs: number,
  ) {
    this.#tier = tier;
    this.#receiver = client.createReceiver(topic, subscription, {
      subQueueType: deadLetters ? "deadLetter" : undefined,
      skipParsingBodyAsJson: true,
      skipConvertingDate: true,
      maxAutoLockRenewalDurationInMs: renewForMs,
    });
  }

  async peek(from: bigint, most: number): ReturnType<TierSource["peek"]> {
    const messages = await this.#receiver.peekMessages(most, { fromSequenceNumber: Long.fromString(String(from)) });
    return messages.map(positionOf);
  }

  /** A peek at whole messages. */
  async browse(from: bigint, most: number): Promise<Found[]> {
    const messages = await this.#receiver.peekMessages(most, { fromSequenceNumber: Long.fromString(String(from)) });
    return messages.map((message) => this.#read(message));
  }

  async receive(most: number, waitMs: number): Promise<(Locked & Found)[]> {
    const messages = await this.#receiver.receiveMessages(most, { maxWaitTimeInMs: waitMs });
    return messages.map((message) => ({
      ...this.#read(message),
      // The SDK counts the earlier deliveries; the host counts this one too.
      deliveryCount: (message.deliveryCount ?? 0) + 1,
      complete: () => this.#receiver.completeMessage(message),
      abandon: () => this.#receiver.abandonMessage(message),
    }));
  }

  #read(message: ServiceBusReceivedMessage): Found {
    const { sequenceNumber, arrivedAt } = positionOf(message);
    const properties = Object.fromEntries(
      Object.entries(message.applicationProperties ?? {})
        .filter(([name]) => !DEAD_LETTER_PROPERTIES.includes(name))
        .map(([name, value]) => [name, plain(value)]),
    );
    const found = {
      messageId: message.messageId?.toString(),
      sequenceNumber: String(sequenceNumber),
      arrivedAt,
      bytes: bytesOf(message.body),
      properties,
      headers: headersOf((header) => message[header]),
      sessionId: message.sessionId,
      replyToSessionId: message.replyToSessionId,
    };
    return {
      delivery: messageDelivery(found, this.#tier),
      sequenceNumber,
      addressedTo: properties[RESERVED.tier]?.toString(),
      deadLetterReason: message.deadLetterReason,
    };
  }
}

function positionOf({ sequenceNumber, enqueuedTimeUtc }: ServiceBusReceivedMessage): {
  sequenceNumber: bigint;
  arrivedAt: Date;
} {
  return { sequenceNumber: BigInt(String(sequenceNumber)), arrivedAt: new Date(enqueuedTimeUtc ?? 0) };
}

// As the trigger gives them. The AMQP library gives an integer past 2^53 as its eight bytes.
function plain(value: PropertyValue | Date | Buffer): PropertyValue {
  if (Buffer.isBuffer(value)) return value.length === 8 ? String(value.readBigInt64BE()) : value.toString("base64");
  return value instanceof Date ? value.toISOString() : value;
}

// JMS and other plain AMQP producers send a value, not bytes.
function bytesOf(body: unknown): Buffer {
  if (Buffer.isBuffer(body)) return body;
  return Buffer.from(typeof body === "string" ? body : body === undefined || body === null ? "" : JSON.stringify(body));
}
