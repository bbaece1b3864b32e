import type { Handler, Item } from "../../../functions/contract/handler";
import { PermanentError } from "../../../functions/runtime/errors";
import type { Payload } from "../rig/payload";

/** An ordinary handler, plus the faults that only a handler can have. */
export function drillHandler(fixed: boolean): Handler<Item> {
  return async (item, { signal, attempt }) => {
    const { fault } = item.json() as Payload;
    if (fault?.handler === "exit") process.exit(1);
    while (fault?.handler === "spin");
    if (fault?.handler === "reject-until-fixed" && !fixed) throw new PermanentError("this handler has a bug");

    const headers = { "Idempotency-Key": item.id, Attempt: String(attempt), Redriven: String(item.redriven) };
    const response = await fetch(String(process.env.DOWNSTREAM_URL), {
      method: "POST",
      body: item.bytes,
      headers,
      signal,
    });
    await response.arrayBuffer();
    if (!response.ok) throw new Error(`the downstream answered ${response.status}`, { cause: response });
  };
}
