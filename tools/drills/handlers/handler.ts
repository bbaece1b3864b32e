import { setTimeout } from "node:timers/promises";
import type { Handler, Message, StreamEvent } from "../../../functions/contract/handler";
import { PermanentError } from "../../../functions/runtime/errors";
import type { Payload } from "../rig/payload";

const STEP_MS = 50;

/** An ordinary handler, plus the faults that only a handler can have. */
export function drillHandler(fixed: boolean): Handler<Message | StreamEvent> {
  return async (item, context) => {
    const { ref, fault } = item.json() as Payload;
    if (fault?.handler === "exit") process.exit(1);
    while (fault?.handler === "spin");
    if (fault?.handler === "reject-until-fixed" && !fixed) throw new PermanentError("this handler has a bug");
    for (let step = 0; step < (fault?.steps ?? 0); step++) {
      await setTimeout(STEP_MS);
      await context.yield();
    }

    if (context.shadow) return context.log(`Would write ${ref}.`);

    const headers = {
      "Idempotency-Key": item.id,
      Attempt: String(context.attempt),
      Redriven: String(item.redriven),
      ...("tier" in item && { Tier: item.tier }),
    };
    const response = await fetch(String(process.env.DOWNSTREAM_URL), {
      method: "POST",
      body: item.bytes,
      headers,
      signal: context.signal,
    });
    await response.arrayBuffer();
    if (!response.ok) throw new Error(`the downstream answered ${response.status}`, { cause: response });
  };
}
