/** Where rhea reads or writes frames otherwise than Azure does. These reach into its internals. */
import rhea, { type Connection, type Delivery } from "rhea";
import type { frames as Frames } from "rhea/typings/frames";
import type { AmqpError } from "./refusals";

// rhea decodes a message whose format is 0, and passes on the bytes of any other.
const UNDECODED_FORMAT = 1;

interface Transfer {
  readonly performative: { message_format?: number };
}

/** Makes the connection's links give each message as its bytes. */
export function receiveEncoded(connection: Connection): void {
  const frames = connection as unknown as { on_transfer(frame: Transfer): void };
  const onTransfer = frames.on_transfer.bind(frames);
  frames.on_transfer = (frame) => {
    frame.performative.message_format ||= UNDECODED_FORMAT;
    onTransfer(frame);
  };
}

interface Performative {
  readonly constructor: { readonly descriptor: { readonly numeric: number } };
  readonly value: unknown[];
  handle_max?: number;
}

const BEGIN = 17;

// The number of fields in open, begin, attach, flow, transfer, disposition, detach, end and close, by descriptor.
const FIELDS: Readonly<Record<number, number>> = { 16: 10, 17: 8, 18: 14, 19: 11, 20: 11, 21: 6, 22: 3, 23: 1, 24: 1 };

/** rhea leaves out a frame's trailing nulls, as AMQP allows. Azure does not, and the Python Event Hubs SDK relies on that. */
export function writeFullFrames(connection: Connection): void {
  const writer = connection as unknown as {
    _write_frame(channel: number, frame?: Performative, payload?: Buffer): void;
  };
  const write = writer._write_frame.bind(writer);
  writer._write_frame = (channel, frame, payload) => {
    while (frame && frame.value.length < (FIELDS[frame.constructor.descriptor.numeric] ?? 0))
      frame.value.push(undefined);
    // That SDK also needs a number here, where AMQP lets a null stand for the default.
    if (frame?.constructor.descriptor.numeric === BEGIN) frame.handle_max = 0xffff_ffff;
    write(channel, frame, payload);
  };
}

export const DISPOSITIONS = ["accepted", "modified", "released", "rejected"] as const;

export type Disposition = (typeof DISPOSITIONS)[number];

// eslint-disable-next-line @typescript-eslint/no-require-imports -- rhea declares this module's types elsewhere
const frames = require("rhea/lib/frames") as Frames;
const states = rhea.message as unknown as Record<Disposition, (fields: object) => { described(): unknown }>;

/**
 * Settles a delivery in either direction, in a frame of its own. rhea would put two neighbouring deliveries in one
 * frame, and give both the outcome of the first.
 */
export function settle(delivery: Delivery, disposition: Disposition, error?: AmqpError): void {
  const { id, link, remote_settled: answered } = delivery;
  // Marked so, rhea writes no frame of its own, and frees the delivery's slot. It stalls once 2,048 slots are in use.
  (delivery as { remote_settled: boolean }).remote_settled = true;
  delivery.update(true);
  if (answered) return;
  const state = states[disposition]({ error }).described();
  (link.session as unknown as { output(frame: unknown): void }).output(
    frames.disposition({
      role: link.is_receiver(),
      first: id,
      last: id,
      settled: true,
      state,
    }),
  );
}
