import type { HandlerContext } from "../contract/handler";
import type { Delivery } from "./item";
import type { Allowance } from "./time-limit";
import { newTraceparent, traceOf } from "./trace";

/** What a handler is given beside its item. The trace is looked at only if the handler asks, or logs. */
export function contextFor(
  delivery: Delivery,
  { log, attempt, shadow }: Pick<HandlerContext, "log" | "attempt" | "shadow">,
  { signal, offTheClock }: Allowance,
  makeWay: () => Promise<void>,
): HandlerContext {
  let traceparent: string | undefined;
  return {
    signal,
    attempt,
    shadow,
    yield: () => offTheClock(makeWay),
    log(...values) {
      const trace = traceOf(delivery);
      log(...values, ...(trace ? [`(trace ${trace.id})`] : []));
    },
    get traceparent() {
      return (traceparent ??= traceOf(delivery)?.parent ?? newTraceparent());
    },
  };
}
