import type { HandlerContext } from "../contract/handler";
import type { Delivery } from "./item";
import { newTraceparent, traceOf } from "./trace";

/** What a handler is given beside its item. The trace is looked at only if the handler asks, or logs. */
export function contextFor(delivery: Delivery, given: Omit<HandlerContext, "traceparent">): HandlerContext {
  let traceparent: string | undefined;
  return {
    ...given,
    log(...values) {
      const trace = traceOf(delivery);
      given.log(...values, ...(trace ? [`(trace ${trace.id})`] : []));
    },
    get traceparent() {
      return (traceparent ??= traceOf(delivery)?.parent ?? newTraceparent());
    },
  };
}
