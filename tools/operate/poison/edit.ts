/** A redrive with another body. The original is stored first, and the app removes it once the edited item is handled. */
import { randomUUID } from "node:crypto";
import { withOriginal } from "../../../functions/azure/redrive";
import { resend } from "../../../functions/azure/service-bus/topic";
import type { PoisonClaim } from "../../../functions/azure/storage/poison-store";
import type { Taken } from "../../../functions/contract/item-state";
import { asEdited, asPoisoned, deliveryOf, isParked, type ItemRecord } from "../../../functions/runtime/item/records";
import {
  KeptError,
  OPERATOR_CLAIM_MS,
  type RedrivePorts,
  redriveRecord,
  redriving,
  withClaim,
} from "../../../functions/runtime/operator/claimed";
import { originalName } from "../../../functions/runtime/shapes/poison";
import type { Claim } from "../../../functions/runtime/store/claims";
import { nameOf } from "../../../functions/runtime/store/parking-rows";
import { InputError } from "../../plan/stack-file";
import { problemWith } from "../bodies";
import { outlookOf } from "../outlook";
import { type Report, reportOf } from "../remedy";
import type { Target } from "../target";
import { type Consumer, tierToSendTo, type Workload, workloadsNamed, workloadsOf } from "../workloads";
import { itemOf, originalRef } from "./reading";
import type { Item } from "./source";
import { blobName, keyOf, queueEvent } from "./stored";

export interface EditOptions {
  /** The tier for a message, in place of its own. */
  readonly to?: string | undefined;
  /** The body need not be JSON. */
  readonly raw?: boolean | undefined;
}

export interface Edited extends Report {
  readonly id: string;
  /** Its `ref`. An item that is edited again keeps its first. */
  readonly original: string;
}

interface Checked {
  readonly item: Item;
  readonly from: Workload;
  readonly to: Workload;
}

const LINE_END = /\r\n|\r|\n/g;
const CLAIM_OPTIONS = { forMs: OPERATOR_CLAIM_MS };
// Service Bus Premium's, the largest that either broker can be set to. A tier's own limit shows when it is sent.
const MAX_BODY_BYTES = 100 * 2 ** 20;

/** Changes nothing, and rejects if the edit cannot be made. */
export async function checkEdit(
  target: Target,
  ref: string,
  body: Buffer,
  options: EditOptions = {},
): Promise<Checked> {
  const problem = problemWith({ number: 0, bytes: body }, { maxBytes: MAX_BODY_BYTES, raw: options.raw });
  if (problem) throw new InputError(`The new body ${problem}. Nothing was changed.`);
  const tier = tierToSendTo(target.outputs, options.to);
  const item = await itemOf(target, { refs: [ref] });
  if (item && !item.editable)
    throw new InputError(
      `Only a poisoned or retrying item can be edited. Redrive ${ref} as it is, and edit it if it fails.`,
    );
  const [from] = item ? workloadsNamed(workloadsOf(target.outputs), item.app) : [];
  if (!item || !from) throw notThere(ref);
  if (from.kind === "consumer" && tier) throw new InputError(`An event goes back to ${from.name}, and to no tier.`);
  if (from.kind === "tier" && (await target.outcomes?.get(item.id))?.state === "done")
    throw new InputError(
      `A message with the id ${item.id} is done, so no other with that id is run. Send the new body with an id of its own.`,
    );
  return { item, from, to: tier ?? from };
}

export async function redriveEdited(
  target: Target,
  ref: string,
  body: Buffer,
  options: EditOptions = {},
): Promise<Edited> {
  const checked = await checkEdit(target, ref, body, options);
  const { item, from, to } = checked;
  const newBody = (options.raw ? body : withoutMark(body)).toString("base64");
  let edit = "";
  const send = async (claim: Claim | PoisonClaim): Promise<Taken> => {
    if (claim.item.stage.kind === "queued") return "queued";
    const record = await claim.read();
    const sendEdited = async (): Promise<Taken> => {
      const earlier = claim.item.edit;
      edit = earlier ?? randomUUID();
      if (!earlier) await target.poison(to).put(asPoisoned(record), originalName(edit));
      const edited = asEdited(record, newBody, edit);
      return to.kind === "tier" ? sendMessage(target, checked, claim, edited) : sendEvent(target, to, claim, edited);
    };
    const marks = to.kind === "tier" ? target.marks : undefined;
    return redriving(marks, deliveryOf(record), sendEdited).catch((error: unknown) => {
      throw error instanceof KeptError ? new InputError(`Nothing was changed, because ${error.message}.`) : error;
    });
  };
  const taken = await (item.kind === "retrying"
    ? withClaim<Claim>(target.parking(from).claim(keyOf(ref), CLAIM_OPTIONS), send)
    : withClaim<PoisonClaim>(target.poison(from).claim(blobName("poison", keyOf(ref))), send));
  if (taken === "gone") throw notThere(ref);
  if (taken !== "done")
    throw new InputError(
      `${ref} is on its way back to its handler, or another command has it. Edit it if it fails again.`,
    );
  const original = originalRef(to.label, edit);
  const report = reportOf(
    `${item.id} is redriven to ${to.name} with the new body. Until that is handled, its original is kept as ${original}.`,
    await outlookOf(target, to, [item.key]),
  );
  return { id: item.id, original, ...report };
}

/** A browser's text box turns every line end into LF. If lines were added or removed, all get the commonest one. */
export function withLineEndsOf(original: string, edited: string): string {
  const ends = original.match(LINE_END) ?? [];
  const lines = edited.split(LINE_END);
  const usual = 2 * ends.filter((end) => end === "\r\n").length > ends.length ? "\r\n" : "\n";
  if (ends.length !== lines.length - 1) return lines.join(usual);
  return lines.map((line, index) => line + (ends[index] ?? "")).join("");
}

function notThere(ref: string): InputError {
  return new InputError(`There is no ${ref} now: it may be on its way back to its handler.`);
}

// Windows editors add a byte order mark, which JSON does not allow and a service behind `forward` may refuse.
function withoutMark(json: Buffer): Buffer {
  return Buffer.from(new TextDecoder().decode(json));
}

/** A consumer reads an event from its store, so the edited record takes the place of the claimed one. */
async function sendEvent(
  target: Target,
  consumer: Consumer,
  claim: Claim | PoisonClaim,
  edited: ItemRecord,
): Promise<Taken> {
  // An event has an envelope only to hold a body that is an AMQP value, and the new body replaces that.
  const record = { ...edited, envelope: undefined };
  const queue = target.redriveQueue(consumer);
  if (!isParked(record)) return "replace" in claim && (await claim.replace(record)) ? queueEvent(claim, queue) : "busy";
  const store = target.parking(consumer);
  await store.put(record);
  // A new body is stored under a new name, so the old record goes. If the body is unchanged, `put` has overwritten
  // that record and ended the claim, and this does nothing.
  await claim.remove();
  // If the watcher has it by now, that sends it.
  await withClaim(store.claim(nameOf(record), CLAIM_OPTIONS), (next) => queueEvent(next, queue));
  return "done";
}

async function sendMessage(
  target: Target,
  { from, to }: Checked,
  claim: Claim | PoisonClaim,
  edited: ItemRecord,
): Promise<Taken> {
  const source = target.poison(from);
  const destination = target.poison(to);
  const earlier = claim.item.edit;
  const tooLarge = new InputError("The new body is too large for the broker. Nothing was changed.");
  const ports: RedrivePorts = {
    clock: Date,
    // `redriveEdited` has checked for a cancel already, before it changed anything.
    marks: undefined,
    resend: (delivery, tier) => resend(target.topic, delivery, tier),
    park: () => Promise.reject(tooLarge),
  };
  const send = (): Promise<void> => redriveRecord(edited, ports, to.name);
  try {
    await withOriginal(to.name === from.name ? undefined : earlier, source, destination, send);
  } catch (error) {
    if (error !== tooLarge) throw error;
    const { edit } = deliveryOf(edited);
    if (edit && (!earlier || to.name !== from.name)) await destination.removeOriginal(edit);
    throw error;
  }
  await claim.remove();
  return "done";
}
