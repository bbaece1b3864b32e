/** A tier's `perKey`. */
import { intervalOf, MAX_KEY_CONCURRENCY, type Rate, rateText } from "../../functions/contract/rate";
import { isReserved, RESERVED } from "../../functions/contract/routing";
import type { PerKey } from "../../functions/contract/settings";
import { section } from "./collections";
import { Advice, field, integer, type Report, textOf, type Unchecked } from "./fields";
import { rate } from "./rate";

const property = field("Use the name of a message's property, such as Tenant.", (value) => {
  const name = textOf(value) ?? "";
  if (isReserved(name))
    throw new Advice(`Name a property of your own, or leave by out: ${RESERVED.key} is always read.`);
  return name || undefined;
});

export const perKey = section(
  {
    by: property.optional().describe("The property that holds the key of a message that was sent with none."),
    concurrency: integer(1, MAX_KEY_CONCURRENCY, "To stop a key, use switchyard keys pause.")
      .optional()
      .describe("Handlers that run at once for each key, over all instances."),
    rate: rate.optional().describe("Attempts started for each key, over all instances: `10/s`, `600/m` or `5000/h`."),
  },
  { title: "PerKeyOptions" },
);

/** `shared` are the rates that all of the tier's keys keep to together. */
export function checkPerKey(
  given: Unchecked<PerKey> | undefined,
  shared: readonly (Rate | undefined)[],
  report: Report,
): void {
  const tighter = shared.find((each) => each && given?.rate && intervalOf(each) > intervalOf(given.rate));
  if (tighter)
    report(["rate"], `has no effect, since all keys together keep to ${rateText(tighter)}. Lower it, or remove it.`);
}
