import type { HandlerContext, Item } from "switchyard";

/** Posts an item to `DOWNSTREAM_URL`, which the stack file sets under `env`. With none set, the examples only log. */
export async function forward(path: string, item: Item, { signal, log, traceparent }: HandlerContext): Promise<void> {
  const downstream = process.env.DOWNSTREAM_URL;
  if (!downstream) return log(`Handled ${item.id}. Set DOWNSTREAM_URL to forward it.`);

  const response = await fetch(new URL(path, downstream), {
    method: "POST",
    // An item can arrive twice. Its id is the same each time, so the downstream can ignore the repeat.
    headers: { "Content-Type": "application/json", "Idempotency-Key": encodeURIComponent(item.id), traceparent },
    body: item.bytes,
    signal,
  });
  await response.arrayBuffer();
  // With the response as its cause, a 503 counts as an outage and a 429 as throttling.
  if (!response.ok) throw new Error(`the downstream answered ${response.status}`, { cause: response });
}
