/** The AMQP 1.0 that Service Bus and Event Hubs share: claims, management requests, and links. */
import { type EventEmitter, setMaxListeners } from "node:events";
import { createServer } from "node:net";
import rhea, {
  type Connection,
  type Delivery,
  type EventContext,
  type Message,
  type Receiver,
  type Sender,
} from "rhea";
import { listen, type Listening, LOOPBACK } from "../loopback";
import { type Disposition, DISPOSITIONS, receiveEncoded, settle, writeFullFrames } from "./frames";
import { type Limits, unbatch, withAzureTypes } from "./messages";
import { errorOf, Refusal, statusOf, Throttle } from "./refusals";

/** What a client receives from, over one link. */
export interface Source {
  /** It emits "available" when `next` may have something again. */
  readonly entity?: EventEmitter;
  /** Called only while the client has credit. */
  next(): { message: Message; tag?: Buffer } | undefined;
  /** Throws a `Refusal` if the outcome cannot be applied. */
  settle?(tag: Buffer, disposition: Disposition, state: unknown): void;
}

/** Addresses come in lower case, with no host. Any of these may throw a `Refusal`. */
export interface Broker extends Limits {
  openTarget(address: string, principal: string | undefined): (messages: Message[], envelope: Message) => void;
  /** `ended` aborts when the link or its connection ends. */
  openSource(address: string, principal: string | undefined, link: Sender, ended: AbortSignal): Source;
  /** Returns the reply's body, or undefined for "no content". */
  manage(entity: string, principal: string | undefined, request: Message): unknown;
}

const CBS = "$cbs";
const MANAGEMENT = /\/?\$management$/;

export function connectionString(port: number, principal: string): string {
  // The key's name says who is calling. The key itself guards nothing, on a port that only this machine can reach.
  return `Endpoint=sb://${LOOPBACK}:${port};SharedAccessKeyName=${principal};SharedAccessKey=local;UseDevelopmentEmulator=true`;
}

export async function serveAmqp(broker: Broker, port = 0): Promise<Listening & { readonly throttle: Throttle }> {
  const throttle = new Throttle();
  const container = rhea.create_container();
  const mechanisms = container.sasl_server_mechanisms as { enable_anonymous(): void } & Record<string, unknown>;
  mechanisms.enable_anonymous();
  // What the .NET SDK asks for; it means that claims follow on $cbs.
  mechanisms.MSSBCBS = mechanisms.ANONYMOUS;
  const options = {
    max_frame_size: 65_536,
    treat_modified_as_released: false,
    receiver_options: { autoaccept: false, max_message_size: broker.maxBytes },
    sender_options: { treat_modified_as_released: false, max_message_size: broker.maxBytes },
  };
  const listening = await listen(
    createServer({ noDelay: true }, (socket) => {
      const connection = container.create_connection(options as never);
      writeFullFrames(connection);
      receiveEncoded(connection);
      const closed = new AbortController();
      // Each of the connection's links listens to it.
      setMaxListeners(0, closed.signal);
      socket.once("close", () => closed.abort());
      new Client(broker, throttle, connection, closed.signal);
      (connection as unknown as { accept(socket: unknown): void }).accept(socket);
    }),
    port,
  );
  return { ...listening, throttle };
}

/** One connection. */
class Client {
  #principal: string | undefined;
  readonly #replyLinks: Sender[] = [];
  /**
   * When each address's token expires, on a clock that stands still while the machine sleeps, as a client's timers do.
   */
  readonly #tokenEnds = new Map<string, number>();

  constructor(
    private readonly broker: Broker,
    private readonly throttle: Throttle,
    connection: Connection,
    private readonly closed: AbortSignal,
  ) {
    connection.on(
      "receiver_open",
      ({ receiver }: EventContext) => receiver && attach(receiver, () => this.#accept(receiver)),
    );
    connection.on("sender_open", ({ sender }: EventContext) => sender && attach(sender, () => this.#offer(sender)));
    // A client's farewell, however abrupt, is no error of ours.
    for (const event of [
      "error",
      "protocol_error",
      "disconnected",
      "connection_error",
      "session_error",
      "sender_error",
      "receiver_error",
    ])
      connection.on(event, () => undefined);
  }

  #accept(link: Receiver): void {
    const address = addressOf(link.target);
    const deliver =
      address === CBS || MANAGEMENT.test(address) ? undefined : this.broker.openTarget(address, this.#principal);
    link.on("message", ({ message, delivery }: Required<EventContext>) => {
      const encoded = message as unknown as Buffer;
      try {
        if (deliver) {
          this.throttle.admit("send");
          const { messages, envelope } = unbatch(encoded, delivery.format, this.broker);
          // The worst that has been reported of a link whose token has ended (Azure/azure-sdk-for-js#38467).
          if (!this.#hasExpired(address)) deliver(messages, envelope);
        } else {
          this.#reply(link, address, rhea.message.decode(encoded) as unknown as Message);
        }
        settle(delivery, "accepted");
      } catch (error) {
        settle(delivery, "rejected", errorOf(error));
      }
    });
  }

  #reply(link: Receiver, address: string, request: Message): void {
    let status = 200;
    let description = "OK";
    let condition: string | undefined;
    let body: unknown;
    try {
      this.throttle.admit(String(request.application_properties?.operation));
      if (address === CBS) this.#putToken(request);
      else if (this.#hasExpired(address)) throw new Refusal("amqp:unauthorized-access", "The token has expired.");
      else body = this.broker.manage(address.replace(MANAGEMENT, ""), this.#principal, request);
      if (address !== CBS && body === undefined) status = 204;
    } catch (error) {
      ({ condition, description } = errorOf(error));
      status = statusOf(condition);
    }
    const open = this.#replyLinks.filter((each) => each.is_open());
    const sender =
      open.find((each) => each.name === request.reply_to) ??
      open.find((each) => each.session === link.session && addressOf(each.source) === address);
    const code = rhea.types.wrap_int(status);
    sender?.send({
      body: body ? withAzureTypes(body) : undefined,
      correlation_id: request.message_id,
      application_properties: {
        "status-code": code,
        statusCode: code,
        "status-description": description,
        statusDescription: description,
        ...(condition && { "error-condition": condition, errorCondition: condition }),
      },
    });
  }

  #putToken({ body, application_properties: properties }: Message): void {
    const token = new URLSearchParams(String(body));
    this.#principal = token.get("skn") ?? undefined;
    const leftMs = 1000 * Number(token.get("se") ?? Infinity) - Date.now();
    this.#tokenEnds.set(addressOf({ address: String(properties?.name) }), performance.now() + leftMs);
  }

  #hasExpired(address: string): boolean {
    return (this.#tokenEnds.get(address) ?? Infinity) <= performance.now();
  }

  #offer(link: Sender): void {
    const address = addressOf(link.source);
    if (address === CBS || MANAGEMENT.test(address)) return void this.#replyLinks.push(link);

    const detached = new AbortController();
    const { signal } = detached;
    this.closed.addEventListener("abort", () => detached.abort(), { signal });
    // rhea spends credit only as it writes, which is later than our sends, so we count them ourselves.
    const flow = link as unknown as { credit: number; delivery_count: number; local: unknown };
    let sent = 0;
    const pump = (): void => {
      while (!signal.aborted && link.sendable() && flow.delivery_count + flow.credit > sent) {
        const next = source.next();
        if (!next) return;
        link.send(next.message, next.tag);
        sent++;
      }
    };
    const source = this.broker.openSource(address, this.#principal, link, signal);
    source.entity?.on("available", pump);
    signal.addEventListener("abort", () => source.entity?.off("available", pump));
    link.on("sendable", pump).on("sender_close", () => detached.abort());
    link.on("sender_draining", () => {
      pump();
      const limit = (sent = flow.delivery_count + flow.credit);
      // The drain is answered once the transfers are out, and by hand: rhea would not answer if they used up the credit.
      setImmediate(() => {
        if (signal.aborted) return;
        const drained = { local: flow.local, delivery_count: limit, credit: 0, _get_drain: () => true };
        flow.credit = flow.delivery_count + flow.credit - limit;
        flow.delivery_count = limit;
        (link.session as unknown as { _write_flow(link: object): void })._write_flow(drained);
      });
    });
    for (const disposition of DISPOSITIONS)
      link.on(disposition, ({ delivery }: Required<EventContext>) =>
        answer(delivery, disposition, () =>
          source.settle?.(Buffer.from(delivery.tag), disposition, delivery.remote_state),
        ),
      );
  }
}

function attach(link: Sender | Receiver, open: () => void): void {
  // The Go SDKs give up on a link whose settle modes are not the ones that they asked for.
  const { snd_settle_mode, rcv_settle_mode } = link;
  Object.assign((link as unknown as { local: { attach: object } }).local.attach, { snd_settle_mode, rcv_settle_mode });
  try {
    open();
    link.set_source(copyOf(link.source));
    link.set_target(copyOf(link.target));
  } catch (error) {
    link.close(errorOf(error));
  }
}

// rhea writes into the list of fields that it is given, and all the empty lists that it reads are one array.
function copyOf<Terminus extends object>(terminus: Terminus | undefined): Terminus {
  const { value = [] } = (terminus ?? {}) as { value?: unknown[] };
  return { value: [...value] } as Terminus;
}

// Service Bus echoes the outcome that it applied, which the Python SDK checks. A failure is "rejected" with an error.
function answer(delivery: Delivery, disposition: Disposition, apply: () => void): void {
  try {
    apply();
    settle(delivery, disposition);
  } catch (error) {
    settle(delivery, "rejected", errorOf(error));
  }
}

function addressOf(terminus: { address?: string } | undefined): string {
  return (terminus?.address ?? "")
    .replace(/^\w+:\/\/[^/]+/, "")
    .replace(/^\//, "")
    .toLowerCase();
}
