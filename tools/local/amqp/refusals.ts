/** How the brokers say no. */
import type { Access } from "../access";

/** An AMQP error condition, which the SDKs turn into their own error codes. */
export class Refusal extends Error {
  constructor(
    readonly condition: string,
    message: string,
  ) {
    super(message);
  }
}

export function notImplemented(what: string): Refusal {
  return new Refusal("amqp:not-implemented", `The local broker does not implement ${what}.`);
}

export function notFound(address: string): Refusal {
  return new Refusal("amqp:not-found", `The messaging entity '${address}' could not be found.`);
}

export function serverBusy(): Refusal {
  return new Refusal("com.microsoft:server-busy", "The namespace is being throttled. Wait 2 seconds and try again.");
}

export function authorise(access: Access, principal: string | undefined, action: string, resourceId: string): void {
  if (!access.allows(principal, action, resourceId))
    throw new Refusal("amqp:unauthorized-access", `No role allows ${action} on ${resourceId}.`);
}

export interface AmqpError {
  readonly condition: string;
  readonly description: string;
  /** Optional in AMQP, but the Python SDKs hang without it. */
  readonly info: object;
}

export function errorOf(thrown: unknown): AmqpError {
  return {
    condition: thrown instanceof Refusal ? thrown.condition : "amqp:internal-error",
    description: (thrown as Error).message,
    info: {},
  };
}

const STATUSES: Readonly<Record<string, number>> = {
  "amqp:unauthorized-access": 401,
  "amqp:not-found": 404,
  "com.microsoft:message-not-found": 404,
  "com.microsoft:message-lock-lost": 410,
  "com.microsoft:server-busy": 503,
};

/** The status of a refused management request, which is all that the Go SDKs read. */
export function statusOf(condition: string): number {
  return STATUSES[condition] ?? 400;
}

/**
 * Refuses sends and management requests, such as peeks and lock renewals, on a test's demand.
 * learn.microsoft.com/azure/service-bus-messaging/service-bus-throttling
 */
export class Throttle {
  readonly #left = new Map<string, number>();

  /** Answers ServerBusy to the next `count` of an operation: `send`, or one such as `com.microsoft:peek-message`. */
  refuse(operation: string, count = 1): void {
    this.#left.set(operation, count);
  }

  left(operation: string): number {
    return this.#left.get(operation) ?? 0;
  }

  admit(operation: string): void {
    if (this.left(operation) === 0) return;
    this.refuse(operation, this.left(operation) - 1);
    throw serverBusy();
  }
}
