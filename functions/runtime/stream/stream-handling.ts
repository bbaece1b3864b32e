import type { ConsumerModule } from "../../contract/handler";
import type { ConsumerSettings } from "../../contract/settings";
import type { Processor, UserCode } from "../processor";
import { inBulk, singly } from "./bulk";
import { byKey } from "./by-key";
import { oneByOne, type Run } from "./run";

/** The processor for a consumer's module, and its way through a batch. */
export function streamHandling(
  module: ConsumerModule,
  { order, concurrency }: Pick<ConsumerSettings, "order" | "concurrency">,
  createProcessor: (code: UserCode) => Processor,
): { processor: Processor; run: Run } {
  const { batch, probe } = module;
  if (batch !== undefined && typeof batch !== "function")
    throw new TypeError("The handler's export batch is not a function.");
  const processor = createProcessor({ default: batch ? singly(batch) : module.default, probe } as UserCode);
  const run = batch ? inBulk(processor, batch) : order === "key" ? byKey(processor, concurrency) : oneByOne(processor);
  return { processor, run };
}
