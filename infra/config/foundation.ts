import { z } from "zod";
import { deferrable, dictionary, field, list, report, type Reporter, textOf } from "./fields";
import type { Unchecked } from "./partial";

const address = field(
  "Use one mail address; several go in a list.",
  (value) => z.email().safeParse(textOf(value)?.toLowerCase()).data,
);

const tags = dictionary(
  field("Use text of up to 256 characters.", (value) => /^.{0,256}$/.exec(textOf(value) ?? "\n")?.input),
  (key) =>
    /^[^<>%&\\?/]{1,128}$/.test(key)
      ? undefined
      : "is not a tag name. Use up to 128 characters, without < > % & \\ ? /.",
);

export const foundationShape = {
  notify: list(address, 100).prefault([]),
  mailFrom: address.optional(),
  webhook: deferrable(
    /^https:\/\/[^\s/]+(\/\S*)?$/i,
    "Use the https URL that Slack or Teams gave you.",
    true,
  ).optional(),
  tags: tags.prefault({}),
};

export type FoundationConfig = z.output<z.ZodObject<typeof foundationShape>>;

export function checkFoundation({ notify, mailFrom, tags }: Unchecked<FoundationConfig>, reporter: Reporter): void {
  if (mailFrom && notify?.length === 0)
    report(reporter, ["mailFrom"], "is set, but there is nobody to mail. Add notify.");
  if (Object.keys(tags ?? {}).length > 50) report(reporter, ["tags"], "has too many entries. Azure allows 50.");
}
