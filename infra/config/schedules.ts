import type { z } from "zod";
import { MAX_KEY_LENGTH } from "../../functions/contract/routing";
import { name } from "./app";
import { list, section } from "./collections";
import { cron } from "./cron";
import { Advice, checkNames, field, isDeferred, losesDigits, type Report, textOf, type UncheckedList } from "./fields";
import { problemWithDestination, type Tiers } from "./sends-to";
import { timeZone } from "./window";

export const MAX_SCHEDULES = 100;
// They travel in one app setting, and Linux allows an environment variable 128 KB.
export const MAX_BODY_BYTES = 16 * 1024;
const MAX_SUBJECT_LENGTH = 128;

const subject = field(`Use text of up to ${MAX_SUBJECT_LENGTH} characters.`, (value) => {
  const text = textOf(value);
  return text && text.length <= MAX_SUBJECT_LENGTH ? text : undefined;
});

// It is not trimmed, so that it equals the same key from a producer.
const messageKey = field(`Use text of up to ${MAX_KEY_LENGTH} characters.`, (value) => {
  const text = typeof value === "string" ? value : textOf(value);
  return text && Array.from(text).length <= MAX_KEY_LENGTH ? text : undefined;
});

/** As JSON text. */
const body = field(
  "Use a value that JSON can hold.",
  (value) =>
    JSON.stringify(value, function (this: Record<string, unknown>, key, each: unknown) {
      // `each` has been through toJSON, which makes text of an output.
      if (isDeferred(this[key])) throw new Advice("Use plain values, and pass an output to the handler through env.");
      if (losesDigits(each)) throw new Advice("A number this large loses digits. Put it in quotes.");
      return each;
    }),
  { metadata: { tsType: "unknown" } },
);

const schedule = section(
  {
    name: name.describe("Each firing's message has the id `NAME@TIME`."),
    cron: cron.describe(
      'The minute, hour, day, month and weekday: "30 2 * * mon-fri". With six fields, the first is the second.',
    ),
    timeZone,
    tier: name.describe("The tier that gets the message."),
    subject: subject.optional().describe("The message's subject, by which a handler can tell its jobs apart."),
    key: messageKey.optional().describe("The message's [key](keys.md), which says whose work it is."),
    body: body.prefault({}).describe("It is sent as JSON, and is no place for a secret."),
  },
  { title: "ScheduleOptions" },
);

export const schedules = list(schedule, MAX_SCHEDULES).prefault([]);

export type ScheduleConfig = z.output<typeof schedule>;

export function checkSchedules(all: UncheckedList<ScheduleConfig>, tiers: Tiers, report: Report): void {
  checkNames(all, report);
  all?.forEach((each, index) => {
    const problem = problemWithDestination(each?.tier, tiers);
    if (problem) report([index, "tier"], problem);
  });
  const bytes = Buffer.byteLength(all?.map((each) => each?.body).join("") ?? "");
  if (bytes > MAX_BODY_BYTES)
    report(
      [],
      `have bodies of ${bytes} bytes in all. Use at most ${MAX_BODY_BYTES}, and let the handler fetch the rest.`,
    );
}
