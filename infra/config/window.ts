import cldr from "cldr-core/supplemental/windowsZones.json";
import { DAYS, type RunWindow } from "../../functions/contract/run-window";
import { list, section } from "./collections";
import { Advice, field, reportTo, textOf } from "./fields";

const DAY_SECONDS = 86_400;

function dayOf(text: string): number {
  return DAYS.findIndex((day) => text.length >= 3 && day.toLowerCase().startsWith(text));
}

const days = field("Use a day, such as sat, or a range, such as mon-fri.", (value) => {
  const ends =
    textOf(value)
      ?.toLowerCase()
      .split(/\s*[-–]\s*/)
      .map(dayOf) ?? [];
  const [first = -1, last = first] = ends;
  if (first < 0 || last < 0 || ends.length > 2) return undefined;
  return Array.from({ length: ((last - first + 7) % 7) + 1 }, (_, offset) => (first + offset) % 7);
});

const time = field('Use a time on the 24-hour clock, in quotes: "22:00".', (value) => {
  const [, hours, minutes, seconds = 0] = /^(\d\d?):([0-5]\d)(?::([0-5]\d))?$/.exec(textOf(value) ?? "") ?? [];
  const total = Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds);
  return total <= DAY_SECONDS ? total : undefined;
});

function ianaNameOf(windowsName: string): string | undefined {
  // The territory 001 is the world, and has each zone's chief city.
  return cldr.supplemental.windowsZones.mapTimezones.find(
    ({ mapZone }) => mapZone._territory === "001" && mapZone._other.toLowerCase() === windowsName.toLowerCase(),
  )?.mapZone._type;
}

export const timeZone = field("Use an IANA time zone, such as Europe/Berlin.", (value) => {
  const text = textOf(value) ?? "";
  if (/^(UTC|GMT|Z)$/i.test(text)) return "UTC";
  const ianaName = ianaNameOf(text);
  if (ianaName) throw new Advice(`That is its name on Windows. Use its IANA name, ${ianaName}.`);
  try {
    // Only a place knows its daylight saving: "EST" would be a fixed offset, and "CST" is ambiguous.
    return /\/|^[a-z]{5,}$/i.test(text)
      ? new Intl.DateTimeFormat("en-US", { timeZone: text }).resolvedOptions().timeZone
      : undefined;
  } catch {
    return undefined;
  }
})
  .prefault("UTC")
  .describe('An IANA name, such as "Europe/Berlin".');

export const window = section(
  {
    days: list(days, 7).prefault("sun-sat").meta({
      tsType: "string | readonly string[]",
      description: 'The days on which it opens: "sat", "mon-fri", or a list of those.',
    }),
    from: time.prefault("00:00").describe("When it opens."),
    to: time.prefault("24:00").describe("When it closes. If this is before `from`, it is on the next day."),
    timeZone,
  },
  { title: "WindowOptions" },
).transform((given, context): RunWindow => {
  const report = reportTo(context);
  const open = [...new Set(given.days.flat())].sort();
  if (open.length === 0) report(["days"], "is empty, so the tier would never run. Name some days, or use paused.");
  if (given.from === given.to || given.from === DAY_SECONDS)
    report(["from"], "leaves no time before to. For whole days, leave both out.");
  return { ...given, days: open };
});
