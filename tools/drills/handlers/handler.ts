import { setTimeout } from "node:timers/promises";
import type { HandlerContext, Message, StreamEvent } from "../../../functions/runtime/shapes/handler";
import { PermanentError } from "../../../functions/runtime/errors/errors";
import { type Payload, post, type Write } from "../rig/payload";

const STEP_MS = 50;
const LIFE_MS = 300;

/** Ends the process as a dependency might: outside any item's handling. */
function die(how: string): void {
  setImmediate(() => {
    if (how === "exit") process.exit(7);
    throw new Error("the licence server said no");
  });
}

/** Starts a write that fails after the handler has returned, with an error that quotes the body. */
function failLater(how: "reject-later" | "throw-later", body: string): void {
  const fail = (): never => {
    throw new Error(`could not write ${body}`);
  };
  if (how === "reject-later") void setTimeout(STEP_MS).then(fail);
  else globalThis.setTimeout(fail, STEP_MS);
}

/** An ordinary handler of one item or of a batch, plus the faults that only a handler can have. */
export function drillHandler(
  fixed: boolean,
): (input: Message | StreamEvent | StreamEvent[], context: HandlerContext) => Promise<void> {
  if (!fixed && process.env.DIES_BY) void setTimeout(LIFE_MS, process.env.DIES_BY).then(die);
  return async (input, context) => {
    const writes: Write[] = [];
    for (const item of [input].flat()) {
      const { ref, fault } = item.json() as Payload;
      if (fault?.handler === "exit") process.exit(1);
      while (fault?.handler === "spin");
      if (fault?.handler === "reject-until-fixed" && !fixed) throw new PermanentError("this handler has a bug");
      if ((fault?.handler === "reject-later" || fault?.handler === "throw-later") && !item.redriven) {
        failLater(fault.handler, item.text());
        continue;
      }
      for (let step = 0; step < (fault?.steps ?? 0); step++) {
        await setTimeout(STEP_MS);
        await context.yield();
      }
      if (fault?.sendsTo) context.send(fault.sendsTo, { body: { ref: `${ref}/next` } }, item);
      const { id, redriven } = item;
      if (context.shadow) context.log(`Would write ${ref}.`);
      else
        writes.push({
          ref,
          fault,
          id,
          redriven,
          attempt: context.attempt,
          pid: process.pid,
          ...("tier" in item && { tier: item.tier, key: item.key }),
        });
    }
    if (writes.length > 0) await post(writes, context.signal);
  };
}
