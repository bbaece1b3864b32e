import rhea, { type Message } from "rhea";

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

const BATCH_FORMAT = 0x80013700;
const DATA_SECTION = 0x75;

/** The messages in one transfer. A batch is a message whose data sections are messages. */
export function unbatch(
  received: Message | Buffer,
  format: number,
  mostBytes: number,
): { envelope: Message; messages: Message[] } {
  const size = (Buffer.isBuffer(received) ? received : rhea.message.encode(received)).length;
  if (size > mostBytes)
    throw new Refusal("amqp:link:message-size-exceeded", `${size} bytes is over the limit of ${mostBytes}.`);
  const envelope = Buffer.isBuffer(received) ? decode(received) : received;
  const messages = format === BATCH_FORMAT ? sections(envelope).map(decode) : [envelope];
  messages.forEach(sections);
  return { envelope, messages };
}

export function bodyOf(message: Message): Buffer {
  return Buffer.concat(sections(message));
}

function sections({ body }: { body?: unknown }): Buffer[] {
  if (body === undefined || body === null) return [];
  const { typecode, content } = body as { typecode?: number; content?: Buffer | Buffer[] | null };
  if (typecode !== DATA_SECTION) throw notImplemented("AMQP value and sequence bodies");
  return [content ?? []].flat();
}

function decode(bytes: Buffer): Message {
  return rhea.message.decode(bytes) as unknown as Message;
}

export function annotation(message: Message, name: string): unknown {
  return message.message_annotations?.[name];
}

/** rhea gives a long that a double cannot hold as its eight bytes. */
export function propertiesOf(message: Message): Record<string, unknown> {
  const properties = Object.entries((message.application_properties ?? {}) as Record<string, unknown>);
  const plain = (value: unknown): unknown =>
    Buffer.isBuffer(value) ? (value.length === 8 ? value.readBigInt64BE() : value.toString("base64")) : value;
  return Object.fromEntries(properties.map(([name, value]) => [name, plain(value)]));
}
