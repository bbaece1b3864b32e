import { clock } from "../../functions/azure/clock";
import { PartlySentError } from "../../functions/azure/producer";
import { isReserved, isSetByProducer } from "../../functions/contract/routing";
import { problemWithKey } from "../../functions/runtime/shapes/key";
import { dueAtOf, MAX_ID_LENGTH } from "../../functions/runtime/shapes/outgoing";
import { nextStamp } from "../../functions/runtime/shapes/stamp";
import { InputError } from "../plan/stack-file";
import { type Bodies, checkLines, keyOf, type Line } from "./bodies";
import { type Destination, destinationOf } from "./destination";
import { explain } from "./explain";
import { outlookOf } from "./outlook";
import { pacer } from "./pace";
import { type Report, reportOf } from "./remedy";
import type { Target } from "./target";

export interface SendRequest {
  /** How many times to send them all. */
  readonly count: number;
  readonly rate?: number;
  readonly property?: Readonly<Record<string, string | number | boolean>>;
  readonly key?: string;
  readonly keyField?: string;
  readonly raw?: boolean;
  /** A body of any other type than JSON need not be JSON. @default "application/json", unless `raw` */
  readonly contentType?: string;
  readonly subject?: string;
  /** For a single item. */
  readonly id?: string;
  /** From when each message is sent, so that `rate` also spaces out their arrival. */
  readonly delay?: string;
  readonly at?: Date;
}

export interface Sent extends Accepted, Report {
  readonly to: string;
}

interface Accepted {
  /** How many the broker accepted. */
  readonly sent: number;
  /** Of the first hundred messages. An event gets its id from the hub. */
  readonly ids: readonly string[];
  /** When the first joins its tier, if it has to wait. */
  readonly dueAt?: Date;
}

/** Runs `work`, which tells it of each step toward `total`. */
export type Progress = <Result>(
  total: number,
  work: (advance: (count: number) => void) => Promise<Result>,
) => Promise<Result>;

/** Sending failed after it had begun, so some items may have gone. */
export class InterruptedSendError extends Error {}

const MAX_AT_ONCE = 500;
const MAX_IDS = 100;
const MEDIA_TYPE = /^[\w.+-]+\/[\w.+-]+( *;[ -~]*)?$/;
// For the id, the headers and our own properties.
const ENVELOPE_BYTES = 512;
// For the properties that a delay or a key adds. They count twice, since a batch repeats its first message's.
const DELAY_BYTES = 384;
const KEY_BYTES = 1_100;

/** Sends nothing unless all of it is good. `to` is a tier, or the stack's own hub. */
export async function sendItems(
  target: Target,
  to: string,
  bodies: Bodies,
  typed: SendRequest,
  progress: Progress = (_total, work) => work(() => undefined),
): Promise<Sent> {
  // A pasted id often comes with a space, and would then be found under no id that a person could type.
  const request = { ...typed, id: typed.id?.trim() };
  const destination = destinationOf(target, to, request.rate);
  try {
    check(destination, request);
    const { property = {}, id = "", contentType = "", subject = "", delay, at, count } = request;
    const besideBody =
      ENVELOPE_BYTES +
      (delay || at ? DELAY_BYTES : 0) +
      (destination.kind === "tier" && (request.key ?? request.keyField) ? KEY_BYTES : 0) +
      Buffer.byteLength(JSON.stringify(property) + (id + contentType + subject).repeat(2));
    const raw = request.raw ?? (contentType !== "" && !/json/i.test(contentType) && !request.keyField);
    const rules = { ...request, raw, ...(destination.kind === "tier" && { problemWithKey }) };
    const total =
      count * (await checkLines(bodies, { ...rules, maxBytes: (await destination.maxBytes()) - besideBody }));
    if (id && total > 1)
      throw new InputError(`An id names one item, and there are ${total}. Leave it out, or send them one by one.`);
    // This is read before sending, or the new message's own outcome could be taken for an earlier one's.
    const earlier = id ? await target.outcomes?.get(id).catch(() => undefined) : undefined;
    if (id) await target.marks?.noteResent([{ id, sentAt: nextStamp(clock) }]).catch(() => undefined);
    const accepted = await progress(total, (advance) => sendAll(destination, bodies, request, advance));
    const { sent, dueAt } = accepted;
    const report = reportOf(
      `Sent ${sent} to ${to}${dueAt ? `, due ${sent === 1 ? "at" : "from"} ${dueAt.toISOString()}` : ""}.`,
      earlier?.state === "done" &&
        "A message with this id is done. While that is remembered, this one is not run, and is poisoned if its body, subject, key or tier differs.",
      // By the time a delayed message is due, things may have changed.
      ...(await Promise.all(
        dueAt ? [] : destination.receivers.map((receiver) => outlookOf(target, receiver, [request.key])),
      )),
    );
    return { to, ...accepted, ...report };
  } finally {
    await destination.close();
  }
}

function check({ kind }: Destination, request: SendRequest): void {
  const { key, property = {}, id, contentType, subject, delay, at } = request;
  const problem = kind === "tier" && problemWithKey(key ?? "");
  if (problem) throw new InputError(`A key ${problem}.`);
  if (kind === "hub" && (delay ?? at) !== undefined)
    throw new InputError("Only messages can be delayed: a hub keeps its events in order.");
  if (kind === "hub" && id !== undefined)
    throw new InputError("Only a message can be given an id: the hub gives an event its own.");
  if (kind === "hub" && subject !== undefined) throw new InputError("Only messages have a subject.");
  if (contentType !== undefined && !MEDIA_TYPE.test(contentType))
    throw new InputError("Use a content type such as text/plain, or application/xml; charset=utf-8.");
  if (id === "" || (id?.length ?? 0) > MAX_ID_LENGTH)
    throw new InputError(`Use an id of 1 to ${MAX_ID_LENGTH} characters.`);
  const ours = Object.keys(property).find(kind === "tier" ? isSetByProducer : isReserved);
  if (ours) throw new InputError(`Switchyard sets the property ${ours} itself. Leave it out.`);
  try {
    dueAtOf(request, Date.now());
  } catch (error) {
    throw new InputError((error as Error).message);
  }
}

async function sendAll(
  destination: Destination,
  bodies: Bodies,
  request: SendRequest,
  advance: (count: number) => void,
): Promise<Accepted> {
  const { count, rate, property: properties, key, keyField, id, subject, raw } = request;
  const { contentType = raw ? undefined : "application/json" } = request;
  const pace = pacer(rate);
  const atOnce = Math.min(MAX_AT_ONCE, Math.ceil((rate ?? Infinity) / 10));
  const ids: string[] = [];
  let batch: Line[] = [];
  let sent = 0;
  let dueAt: Date | undefined;
  const flush = async (): Promise<void> => {
    await pace(batch.length);
    const at = dueAtOf(request, Date.now());
    dueAt ??= at;
    const items = batch.map((line) => ({
      id,
      at,
      subject,
      contentType,
      body: line.bytes,
      properties,
      [destination.kind === "tier" ? "key" : "partitionKey"]: keyField ? keyOf(line, keyField) : key,
    }));
    const given = await destination.send(items).catch((error: unknown) => {
      const why = explain(error instanceof PartlySentError ? error.cause : error);
      throw new InterruptedSendError(
        `The first ${sent} were sent, and perhaps some of the next ${batch.length}. ${why}`,
      );
    });
    if (Array.isArray(given)) ids.push(...(given as string[]).slice(0, MAX_IDS - ids.length));
    advance(batch.length);
    sent += batch.length;
    batch = [];
  };
  for (let round = 0; round < count; round++)
    for await (const line of bodies.lines()) if (batch.push(line) >= atOnce) await flush();
  if (batch.length > 0) await flush();
  return { sent, ids, ...(dueAt && { dueAt }) };
}
