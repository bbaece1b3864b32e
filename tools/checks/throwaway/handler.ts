/** The throwaway stack's handler. It misbehaves as an item's body asks, and reports each success to a paused tier. */
import { setTimeout } from "node:timers/promises";
import { ManagedIdentityCredential } from "@azure/identity";
import { type HandlerContext, type Message, PermanentError, type StreamEvent } from "../../../functions";
import type { Arrival } from "../../drills/rig/payload";

/** A paused tier. It keeps every report in order, so no service has to be deployed to hear them. */
export const LEDGER = "ledger";
export const CONSUMER = "orders";

export interface Request {
  readonly workMs?: number;
  /** `workMs` applies only in this release of the code. */
  readonly inRelease?: number;
  readonly workUntil?: number;
  readonly fails?: "at-first" | "until-redriven";
  /** Until then it meets a refused connection. */
  readonly outageUntil?: number;
  /** URLs to get. Service Bus is given the app's token. */
  readonly reads?: readonly string[];
}

export interface Report extends Arrival {
  readonly body: string;
  readonly contentType: string | undefined;
  readonly release: number;
  /** The HTTP status of each of its `reads`. */
  readonly statuses: readonly number[];
}

export function handlerOf(release: number): (item: Message | StreamEvent, context: HandlerContext) => Promise<void> {
  return async (item, context) => {
    const request = item.json() as Request & { ref: string };
    const { ref, workMs = 0, inRelease = release, workUntil = 0, fails, outageUntil = 0, reads = [] } = request;
    const { id, redriven, contentType } = item;
    const { attempt, signal } = context;
    if (fails === "until-redriven" && !redriven) throw new PermanentError("it was asked to fail until it is redriven");
    if (fails === "at-first" && attempt === 1 && !redriven) throw new Error("it was asked to fail at first");
    if (Date.now() < outageUntil) throw Object.assign(new Error("connect ECONNREFUSED"), { code: "ECONNREFUSED" });
    await setTimeout(Math.max(inRelease === release ? workMs : 0, workUntil - Date.now()), undefined, { signal });
    const statuses = await Promise.all(reads.map(statusOf));

    const seen = {
      ref,
      app: "tier" in item ? item.tier : CONSUMER,
      id,
      attempt,
      redriven,
      overlapped: false,
      at: Date.now(),
    };
    const report: Report = { ...seen, body: item.bytes.toString("base64"), contentType, release, statuses };
    context.send(LEDGER, { body: report });
  };
}

async function statusOf(url: string): Promise<number> {
  if (!new URL(url).hostname.endsWith(".servicebus.windows.net")) return (await fetch(url)).status;
  const credential = new ManagedIdentityCredential({ clientId: process.env.AZURE_CLIENT_ID });
  const { token } = await credential.getToken("https://servicebus.azure.net//.default");
  return (await fetch(url, { headers: { Authorization: `Bearer ${token}` } })).status;
}
