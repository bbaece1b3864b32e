import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import type { Message } from "rhea";
import type { Credits } from "./credits";

export const MAX_TTL = 0xffff_ffff;
/** The expiry of a message with no time to live: .NET's last moment. */
export const NEVER = new Date("9999-12-31T23:59:59.999Z");

export interface Enqueued {
  readonly message: Message;
  readonly sequenceNumber: number;
  readonly enqueuedAt: Date;
  readonly expiresAt?: Date;
}

export interface Copy extends Enqueued {
  /** Deliveries so far, the current one among them. */
  deliveryCount: number;
}

export interface Lock {
  readonly token: string;
  readonly copy: Copy;
  until: Date;
}

interface SubscriptionOptions {
  readonly lockMs: number;
  readonly maxDeliveryCount: number;
  readonly keepsExpired: boolean;
  readonly credits: Credits;
}

const SHORT_EVERY = 3;

/**
 * What a peek shows. Service Bus promises no least number (learn.microsoft.com/azure/service-bus-messaging/message-browsing),
 * so every third peek that could show several messages shows one.
 */
export class Peeks {
  /** A test can make this many of the next peeks that could show something show nothing. */
  blind = 0;
  #several = 0;

  show(copies: Copy[]): Copy[] {
    if (copies.length > 0 && this.blind > 0) {
      this.blind--;
      return [];
    }
    return copies.length > 1 && this.#several++ % SHORT_EVERY === 0 ? copies.slice(0, 1) : copies;
  }
}

/**
 * A subscription or its dead-letter queue, under peek-lock. It emits "available" when there may be something to take.
 * learn.microsoft.com/azure/service-bus-messaging/message-transfers-locks-settlement
 */
export class Subscription extends EventEmitter {
  readonly deadLetters: Subscription | undefined;
  readonly peeks = new Peeks();
  readonly #waiting: Copy[] = [];
  readonly #locks = new Map<string, { lock: Lock; timer: NodeJS.Timeout }>();

  constructor(
    readonly id: string,
    private readonly options: SubscriptionOptions,
    isDeadLetterQueue = false,
  ) {
    super();
    this.setMaxListeners(0);
    this.deadLetters = isDeadLetterQueue
      ? undefined
      : new Subscription(id, { ...options, maxDeliveryCount: Infinity }, true);
  }

  get lockMs(): number {
    return this.options.lockMs;
  }

  /** Locked messages count, as they do on Azure. */
  get size(): number {
    return this.#waiting.length + this.#locks.size;
  }

  get lockTokens(): string[] {
    return [...this.#locks.keys()];
  }

  add(enqueued: Enqueued): void {
    this.#insert({ ...enqueued, deliveryCount: 0 });
  }

  /** For how long a receiver that asks now is turned away, for lack of credits. */
  throttledForMs(): number {
    return this.#waiting.length > 0 ? this.options.credits.delayMs() : 0;
  }

  take(): Lock | undefined {
    const delayMs = this.throttledForMs();
    if (delayMs > 0) {
      setTimeout(() => this.emit("available"), delayMs).unref();
      return undefined;
    }
    let copy = this.#waiting.shift();
    // A message expires only once it is asked for, and a dead letter never does.
    // learn.microsoft.com/azure/service-bus-messaging/message-expiration
    for (; this.deadLetters && copy?.expiresAt && copy.expiresAt <= new Date(); copy = this.#waiting.shift())
      if (this.options.keepsExpired) this.bury(copy, "TTLExpiredException");
    if (!copy) return undefined;
    this.options.credits.spend({ receive: 1 });
    copy.deliveryCount++;
    const lock = { token: randomUUID(), copy, until: new Date(Date.now() + this.lockMs) };
    this.#locks.set(lock.token, { lock, timer: setTimeout(() => this.abandon(lock.token), this.lockMs).unref() });
    return lock;
  }

  /** All that there are. A client is shown what `peeks` leaves of them. */
  peek(fromSequenceNumber: number, max: number): Copy[] {
    const locked = [...this.#locks.values()].map(({ lock }) => lock.copy);
    const later = ({ sequenceNumber }: Copy): boolean => sequenceNumber >= fromSequenceNumber;
    const start = this.#waiting.findIndex(later);
    return [...locked.filter(later), ...(start < 0 ? [] : this.#waiting.slice(start, start + max))]
      .sort((a, b) => a.sequenceNumber - b.sequenceNumber)
      .slice(0, max);
  }

  /** This and the three below return undefined if the lock is lost. */
  renew(token: string): Lock | undefined {
    const held = this.#locks.get(token);
    held?.timer.refresh();
    if (held) held.lock.until = new Date(Date.now() + this.lockMs);
    return held?.lock;
  }

  complete(token: string): Copy | undefined {
    const held = this.#locks.get(token);
    clearTimeout(held?.timer);
    this.#locks.delete(token);
    return held?.lock.copy;
  }

  /** It comes back at once, in its old place. An expired lock does the same. */
  abandon(token: string): Copy | undefined {
    const copy = this.complete(token);
    if (copy && copy.deliveryCount >= this.options.maxDeliveryCount) this.bury(copy, "MaxDeliveryCountExceeded");
    else if (copy) this.#insert(copy);
    return copy;
  }

  deadLetter(token: string, reason: string): Copy | undefined {
    const copy = this.complete(token);
    if (copy) this.bury(copy, reason);
    return copy;
  }

  bury(enqueued: Enqueued, reason: string): void {
    const application_properties = { ...enqueued.message.application_properties, DeadLetterReason: reason };
    (this.deadLetters ?? this).add({ ...enqueued, message: { ...enqueued.message, application_properties } });
  }

  #insert(copy: Copy): void {
    const index = this.#waiting.findLastIndex(({ sequenceNumber }) => sequenceNumber < copy.sequenceNumber);
    this.#waiting.splice(index + 1, 0, copy);
    this.emit("available");
  }
}
