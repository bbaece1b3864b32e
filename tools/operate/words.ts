/** What the commands and the console's page both say, so nothing here may need Node. */
import ms from "ms";
import type { PoisonRecord } from "../../functions/runtime/shapes/poison";
import type { Group } from "./poison/source";

const MAX_NAMED = 3;

/** Each reason is worded to follow "because". */
export const WHY_POISONED: Readonly<Record<PoisonRecord["reason"], string>> = {
  permanent: "its error is permanent",
  attempts: "it kept failing",
  stubborn: "it kept failing while others succeeded",
  crash: "it crashed its process",
  skipped: "an operator skipped it",
  stray: "it is a stray",
  unfinished: "work that its handler had not awaited failed, so it may be unfinished",
};

/** By the kind of a failure, why its redrive asks first. */
export const RUNS_TWICE: Partial<Record<string, string>> = {
  stray: "A stray is a copy of a message that its own tier has probably handled.",
  original: "An original is the body from before an edit. The edited item may run as well.",
};

export function counted(number: number, noun: string): string {
  return `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;
}

export function firstFew(names: readonly string[], between = ", "): string {
  return `${names.slice(0, MAX_NAMED).join(between)}${names.length > MAX_NAMED ? " and more" : ""}`;
}

/** As JSON, with an escape for each character that cannot be seen or would pass for a space. */
export function quoted(text: string): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/(?! )[\p{Z}\p{C}]/gu, (character) => character.split("").map(escape).join(""));
}

export function keyNamed(key: string): string {
  return `the key ${quoted(key)}`;
}

/** For a key that stands alone: in quotes if it could not be typed again from how it looks. */
export function keyText(key: string): string {
  return /^[^"\p{Z}\p{C}]+$/u.test(key) ? key : quoted(key);
}

/** Pasted text as it is, and then without the spaces, quotes, brackets and punctuation around it. */
export function readingsOf(pasted: string): string[] {
  const [bare = ""] = /[^\s"'`‘’“”<([{](?:.*[^\s"'`‘’“”>)\]},;.])?/su.exec(pasted) ?? [];
  return [...new Set([pasted, pasted.trim(), bare])].filter(Boolean);
}

/** For an action on an id or a key that may have been pasted with more than itself. */
export function asTypedWarning(noun: "id" | "key", typed: string): string | false {
  return (
    readingsOf(typed).length > 1 &&
    `The ${noun} was taken exactly as typed, with the quotes, spaces or punctuation at its ends.`
  );
}

/** A line for each wording among a group's errors, which together cover all its items. */
export function wordingsOf({ wordings, count }: { wordings: Readonly<Group["wordings"]>; count: number }): string[] {
  const rest = count - wordings.reduce((sum, each) => sum + each.count, 0);
  const lines = wordings.toSorted((a, b) => b.count - a.count).map((each) => `${each.count} × ${each.text}`);
  return rest > 0 ? [...lines, `${rest} with other wordings`] : lines;
}

/** How long it is since a time, as "5m". */
export function since(time: Date | string): string {
  return ms(Math.max(0, Date.now() - new Date(time).getTime()));
}

export function until(time: Date | string): string {
  return ms(Math.max(0, new Date(time).getTime() - Date.now()));
}

/** What follows the state of a held key or an open breaker, if it has a next trial. */
export function trialText(time: string | null): string {
  if (!time) return "";
  return Date.parse(time) > Date.now() ? `, trial in ${until(time)}` : ", trial due";
}

export function ago(time: Date | string): string {
  return `${since(time)} ago`;
}

/** "is due", or "is due in 5m". */
export function due(time: Date, now = Date.now()): string {
  return time.getTime() > now ? `is due in ${ms(time.getTime() - now)}` : "is due";
}

export function zoneTime(time: Date, timeZone: string): string {
  // Swedish writes a date and a time as ISO 8601 does.
  return time.toLocaleString("sv-SE", { timeZone });
}

/** Work that is slow but going on is never shown as 0. */
export function perSecondText(perSecond: number): string {
  return perSecond > 0 && perSecond < 0.1 ? perSecond.toPrecision(1) : perSecond.toFixed(1);
}

/** "shut" is what `status --json` and the stored row say. */
export function stateText(state: string): string {
  return state === "shut" ? "outside its window" : state;
}

/** What an earlier release has parked is in no listing until the watcher has moved it. */
export function describeUnmoved(app: string): string {
  return `${app} has items that an earlier release parked. They are left out until the watcher has moved them, which takes a minute or two.`;
}
