import { peek as peekAt, type Peeked, type PeekOptions } from "../operate/peek";
import { ago, counted, keyText, until } from "../operate/words";
import { describeReport, operatingOnParked, type OperatorOptions } from "./operating";
import { lines, print, type Row, table } from "./terminal";

const MAX_SHOWN = 50;

export function peek(tier: string, options: OperatorOptions & PeekOptions): Promise<void> {
  return operatingOnParked(options, async (target) => {
    const found = await peekAt(target, tier, options);
    const { messages, cursor } = found;
    const keyed = messages.some(({ key }) => key !== undefined);
    const rows = messages.map((message) => rowOf(message, keyed));
    print(options, found, () =>
      lines(table(rows), describeReport(found), cursor && `To go on, add --cursor ${cursor}`),
    );
  });
}

function rowOf(message: Peeked, keyed: boolean): Row {
  const { id, enqueuedAt, body, text = `${counted(Buffer.byteLength(body, "base64"), "byte")}, not text` } = message;
  const preview = text.length > MAX_SHOWN ? `${text.slice(0, MAX_SHOWN).toWellFormed()}...` : text;
  return {
    Id: keyText(id),
    ...(keyed && { Key: message.key === undefined ? "" : keyText(message.key) }),
    State: stateOf(message),
    Sent: ago(enqueuedAt),
    Body: preview.replace(/\s+/g, " "),
  };
}

function stateOf({ state, dueAt, redriven, attempts }: Peeked): string {
  if (dueAt) return `${state}, due in ${until(dueAt)}`;
  return redriven ? `${state}, redriven` : attempts > 0 ? `${state}, after ${counted(attempts, "attempt")}` : state;
}
