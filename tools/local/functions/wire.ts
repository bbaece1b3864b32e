/** Values as the host sends them (Azure/azure-functions-host: GrpcMessageConversionExtensions). */
import { stringify } from "lossless-json";
import rhea, { type Message } from "rhea";
import { dotNetId, dotNetProperties } from "../amqp/dotnet";
import { bodyOf, TypedBody } from "../amqp/messages";
import type { Binding, TypedData } from "./protocol";

const BINDING_DATA = {
  version: "1.0",
  source: "AzureServiceBusReceivedMessage",
  contentType: "application/octet-stream",
};

export function json(value: unknown): TypedData {
  return { json: stringify(value) ?? "null" };
}

/** An AMQP map, ready for `json`. */
export function properties(map: object | undefined): object {
  return Object.fromEntries(dotNetProperties(map).map(([name, { written }]) => [name, written]));
}

/** Nulls are left out. */
export function strings(values: Readonly<Record<string, string | undefined>>): Record<string, TypedData> {
  return Object.fromEntries(
    Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [[name, { string: value }]])),
  );
}

/** A .NET `DateTime` with no kind: UTC, but with nothing to say so. */
export function zoneless(time: Date): string {
  return time.toISOString().slice(0, -1);
}

export function body(binding: Binding, bytes: Buffer): TypedData {
  return binding.dataType === "binary" ? { bytes } : { string: bytes.toString() };
}

/**
 * A deferred binding gets the lock token and then the message as .NET writes it again, with its ids as text
 * (azure-sdk-for-net: ServiceBusExtensionConfigProvider, AmqpAnnotatedMessageConverter). Any other needs a body of bytes.
 */
export function serviceBusMessage(binding: Binding, message: Message, lockToken: Buffer): TypedData {
  if (!isDeferred(binding)) return body(binding, bodyOf(message));
  requireText(message);
  const ids = { message_id: dotNetId(message.message_id), correlation_id: dotNetId(message.correlation_id) };
  const sections: unknown = message.body ?? rhea.message.data_section(Buffer.alloc(0));
  const content = Buffer.concat([lockToken, rhea.message.encode({ ...message, ...ids, body: sections })]);
  return { modelBindingData: { ...BINDING_DATA, content } };
}

/**
 * Whatever it binds to, a trigger of one message also converts it to a string, which throws for a sequence and for a
 * value that is not text (azure-webjobs-sdk: SimpleTriggerArgumentBinding; azure-sdk-for-net: MessageToStringConverter).
 */
function requireText({ body }: { body?: unknown }): void {
  if (!(body instanceof TypedBody)) return;
  const [first] = body.sections;
  if (!first || !rhea.types.is_string(first)) throw new Error("This body cannot be bound to a string.");
}

/** A deferred binding's own fields replace the message's of the same name (azure-webjobs-sdk: CustomTriggerArgumentBinding). */
export function overwrittenMetadata(binding: Binding): Record<string, TypedData> {
  const { version, source, contentType } = BINDING_DATA;
  return isDeferred(binding) ? strings({ Version: version, Source: source, ContentType: contentType }) : {};
}

/**
 * One body that is not bytes fails them all (EventHubExtensionConfigProvider). As text, empty bodies are dropped, which
 * shifts the rest against their metadata.
 */
export function eventBodies(binding: Binding, events: readonly Message[]): TypedData {
  if (isDeferred(binding)) throw new Error("The local host does not implement deferred binding for events.");
  const all = events.map(bodyOf);
  return binding.dataType === "binary"
    ? { collectionBytes: { bytes: all } }
    : { collectionString: { string: all.map(String).filter(Boolean) } };
}

// A deferred binding takes precedence over `dataType` (the host's GeneralScriptBindingProvider).
function isDeferred(binding: Binding): boolean {
  return binding.properties?.supportsDeferredBinding === "true";
}
