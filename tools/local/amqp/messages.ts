/** A broker passes on what it was sent. rhea by itself forgets each value's type, and guesses one when it writes. */
import rhea, { type Message, type Typed } from "rhea";
import type { Reader } from "rhea/typings/types";
import { Refusal } from "./refusals";

const BATCH_FORMAT = 0x80013700;
const DATA_SECTION = 0x75;
const STRING = 0xb1;

/** A body that is an AMQP value or sequence, as JMS sends. */
export class TypedBody {
  constructor(readonly sections: readonly Typed[]) {}

  /** rhea calls this to write a body. */
  collect_sections(all: Typed[]): void {
    all.push(...this.sections);
  }
}

const TYPED_BODIES: unknown[] = [0x76, "amqp:amqp-sequence:list", 0x77, "amqp:value:*", "amqp:amqp-value:*"];

/** Ids, properties and annotations are `Typed` unless they are strings, and those of 64 bits hold their bytes. */
export function decodeExactly(bytes: Buffer): Message {
  const message = rhea.message.decode(bytes) as unknown as Message;
  const typedBody: Typed[] = [];
  for (const reader = readerOf(bytes); reader.remaining() > 0;) {
    const section = reader.read();
    const { descriptor, value } = section as { descriptor: Typed; value: Typed[] };
    const code: unknown = Buffer.isBuffer(descriptor.value) ? descriptor.value.at(-1) : descriptor.value;
    if (TYPED_BODIES.includes(code) && section.value !== null) typedBody.push(section);
    if (code === 0x72 || code === "amqp:message-annotations:map") message.message_annotations = pairs(value);
    if (code === 0x74 || code === "amqp:application-properties:map") message.application_properties = pairs(value);
    if (code === 0x73 || code === "amqp:properties:list") {
      const id = (field: Typed | undefined): unknown => (!field || field.value === null ? undefined : kept(field));
      Object.assign(message, { message_id: id(value[0]), correlation_id: id(value[5]) });
    }
  }
  if (typedBody.length > 0) message.body = new TypedBody(typedBody);
  return message;
}

function readerOf(bytes: Buffer): Reader {
  const reader = new (rhea.types as unknown as { Reader: typeof Reader }).Reader(bytes);
  const read = reader.read_fixed_width.bind(reader);
  reader.read_fixed_width = (type) => (type.width === 8 && type.name !== "Double" ? reader.read_bytes(8) : read(type));
  return reader;
}

function pairs(items: Typed[]): Record<string, unknown> {
  const keys = items.filter((_, index) => index % 2 === 0);
  return Object.fromEntries(keys.map((key, index) => [String(key.value), kept(items[index * 2 + 1] as Typed)]));
}

function kept(typed: Typed): unknown {
  return rhea.types.is_string(typed) && !typed.descriptor ? typed.value : typed;
}

export interface Limits {
  /** The size limit of one transfer, which a link announces to its client. */
  readonly maxBytes: number;
  /** The limits of a batch. They are enforced, but no link announces them. */
  readonly maxBatch?: { readonly count: number; readonly bytes: number };
}

/** The messages in one transfer. A batch is a message whose data sections are messages. */
export function unbatch(
  received: Buffer,
  format: number,
  { maxBytes, maxBatch }: Limits,
): { envelope: Message; messages: Message[] } {
  if (received.length > maxBytes)
    throw new Refusal("amqp:link:message-size-exceeded", `${received.length} bytes is over the limit of ${maxBytes}.`);
  const envelope = decodeExactly(received);
  if (format !== BATCH_FORMAT) return { envelope, messages: [envelope] };
  const messages = sections(envelope).map(decodeExactly);
  if (maxBatch && (messages.length > maxBatch.count || received.length > maxBatch.bytes))
    throw new Refusal(
      "amqp:not-allowed",
      `A batch has at most ${maxBatch.count} messages and ${maxBatch.bytes} bytes.`,
    );
  return { envelope, messages };
}

/** As `Body` in .NET, which throws for an AMQP value or sequence. */
export function bodyOf(message: Message): Buffer {
  return Buffer.concat(sections(message));
}

function sections({ body }: { body?: unknown }): Buffer[] {
  if (body === undefined || body === null) return [];
  const { typecode, content } = body as { typecode?: number; content?: Buffer | Buffer[] | null };
  if (typecode !== DATA_SECTION) throw new Error("The body is an AMQP value or sequence, and cannot be read as bytes.");
  return [content ?? []].flat();
}

export function annotation(message: Message, name: string): unknown {
  return rhea.types.unwrap(message.message_annotations?.[name]);
}

/** A management reply's numbers are longs and its names an array. rhea would guess other types, which Go refuses. */
export function withAzureTypes(reply: object): object {
  const typed = (value: unknown): unknown => {
    if (typeof value === "number") return rhea.types.wrap_long(value);
    const isNames = Array.isArray(value) && typeof value[0] === "string";
    return isNames ? rhea.types.wrap_array(value, STRING, undefined) : value;
  };
  return Object.fromEntries(Object.entries(reply).map(([key, value]) => [key, typed(value)]));
}
