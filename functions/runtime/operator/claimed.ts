/** What an operator does with one stored message that it has claimed. The commands, the console and the client all end here. */
import type { Taken } from "../../contract/item-state";
import { isTooLarge } from "../errors/describe";
import { asRedriven, type Delivery, sentAtOf } from "../item/delivery";
import { deliveryOf, dueAt, type ItemRecord, type ParkedRecord, parkedRecordOf } from "../item/records";
import type { Clock } from "../ports";
import type { Marks } from "../remember/marks";
import type { MessagePosition } from "../shapes/poison";

/** Of a poison record or of a parked item. */
export interface RecordClaim {
  readonly item: { readonly edit?: string | undefined };
  read(): Promise<ItemRecord>;
  remove(): Promise<boolean>;
  release(): Promise<void>;
}

export type Claiming<Claim> = Promise<
  { readonly kind: "claimed"; readonly claim: Claim } | { readonly kind: "gone" | "busy" }
>;

export interface RedrivePorts {
  readonly clock: Pick<Clock, "now">;
  /** Absent without `remember`. */
  readonly marks: Marks | undefined;
  readonly resend: (delivery: Delivery<MessagePosition>, tier: string) => Promise<void>;
  /** For a message that has no room for the properties that address it. The watcher has a way to send that. */
  readonly park: (record: ParkedRecord) => Promise<void>;
}

export interface DropPorts extends Pick<RedrivePorts, "marks"> {
  readonly poison: { removeOriginal(edit: string): Promise<void> };
}

/** As long as a broker's client waits for a send, and short enough to wait out after a command was killed. */
export const OPERATOR_CLAIM_MS = 60_000;

/** Thrown for an item that stays where it is. Its message follows "because". */
export class KeptError extends Error {}

/** Its `cause` says what went wrong. */
export class PartlyDoneError extends Error {
  override readonly name = "PartlyDoneError";
}

/** Has `work` end a claim, and releases it if `work` fails or leaves the item as it is. */
export async function withClaim<Claim extends Pick<RecordClaim, "release">>(
  claiming: Claiming<Claim>,
  work: (claim: Claim) => Promise<Taken>,
): Promise<Taken> {
  const claimed = await claiming;
  if (claimed.kind !== "claimed") return claimed.kind;
  let taken: Taken | undefined;
  try {
    return (taken = await work(claimed.claim));
  } finally {
    // A claim that cannot be released runs out.
    if (taken !== "done") await claimed.claim.release().catch(() => undefined);
  }
}

/** Throws a `KeptError` if the message would not run. Otherwise its id no longer counts as ended, unless `send` fails. */
export async function redriving<Result>(
  marks: Marks | undefined,
  message: Delivery,
  send: () => Promise<Result>,
): Promise<Result> {
  const stop = await marks?.stopOf(message);
  if (stop) throw new KeptError(stop.by === "cancel" ? "it was cancelled" : "a later message has replaced it");
  const resent = { id: message.id, sentAt: sentAtOf(message) };
  try {
    // The mark may be written although this fails.
    await marks?.noteResent([resent], "redrive");
    return await send();
  } catch (error) {
    // The send's error is the one to report. A later redrive puts the mark right in any case.
    await marks?.withdrawResent(resent).catch(() => undefined);
    throw error;
  }
}

/** Sends a stored message to run again, by default in the tier where it failed. */
export async function redriveRecord(record: ItemRecord, ports: RedrivePorts, to?: string): Promise<void> {
  const { position, app, summary, error } = record;
  if (position.kind !== "message") throw new Error(`${app} is a stream consumer: use redriveConsumer.`);
  const tier = to ?? position.tier;
  const message = asRedriven({ ...deliveryOf(record), position });
  await redriving(ports.marks, message, async () => {
    try {
      await ports.resend(message, tier);
    } catch (refusal) {
      if (!isTooLarge(refusal)) throw refusal;
      const now = ports.clock.now();
      const moved = { ...message, position: { ...position, tier } };
      await ports.park(await parkedRecordOf(moved, { app, summary, error, wait: dueAt(now) }, now));
    }
  });
}

/** The record goes only once its message is on its way, so an interruption can repeat it but not lose it. */
export async function redriveClaimed(claim: RecordClaim, ports: RedrivePorts, to?: string): Promise<Taken> {
  await redriveRecord(await claim.read(), ports, to);
  await claim.remove();
  return "done";
}

export async function dropClaimed(claim: RecordClaim, { marks, poison }: DropPorts): Promise<Taken> {
  const record = marks && (await claim.read());
  if (!(await claim.remove())) return "busy";
  if (claim.item.edit) await poison.removeOriginal(claim.item.edit);
  if (record) await marks.noteDropped(deliveryOf(record));
  return "done";
}
