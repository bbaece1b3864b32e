import type { Connection } from "rhea";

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
    // Likewise it takes a null here for no number, not for the default.
    if (frame?.constructor.descriptor.numeric === BEGIN) frame.handle_max = 0xffff_ffff;
    write(channel, frame, payload);
  };
}
