/** Readers for options' values. They load with `--help`, so they import little. */
import { InvalidArgumentError } from "commander";
import { MAX_PER_SECOND, perSecondOf, readRate } from "../../functions/contract/rate";

export interface CommonOptions {
  readonly stack?: string;
  readonly config?: string;
  readonly json?: boolean;
}

function accepted<Value>(value: Value, acceptable: boolean, advice: string): Value {
  if (!acceptable) throw new InvalidArgumentError(advice);
  return value;
}

export function wholeNumber(min: number): (text: string) => number {
  return (text) =>
    accepted(Number(text), /^\d{1,9}$/.test(text) && Number(text) >= min, `Use a whole number from ${min}.`);
}

export function sequenceNumber(text: string): number {
  return accepted(Number(text), /^\d{1,15}$/.test(text), "Use an event's sequence number.");
}

export function rate(text: string): number {
  return accepted(
    Number(text),
    /^\d*\.?\d+$/.test(text) && Number(text) > 0,
    "Use a number of items a second, above 0.",
  );
}

export function duration(text: string): number {
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  const { readDuration } = require("../../infra/config/fields") as typeof import("../../infra/config/fields");
  const length = readDuration(text, "0s", "100y") ?? NaN;
  return accepted(length, length >= 0, "Use a duration with its unit: 30s, 2h, 7d, PT5M.");
}

/** Items a second, from a rate as a stack file has it, or from a bare number as `send --rate` takes it. */
export function loadRate(text: string): number {
  const given = readRate(text.includes("/") ? text : `${text}/s`);
  const perSecond = given ? perSecondOf(given) : NaN;
  return accepted(
    perSecond,
    perSecond > 0 && perSecond <= MAX_PER_SECOND,
    `Use a rate above 0 and up to ${MAX_PER_SECOND}/s, such as 30/s, 600/m, 5000/h or 20000/d.`,
  );
}

export function jobTime(text: string): number {
  const length = duration(text);
  return accepted(length, length > 0, "Use a duration of 1ms or more.");
}

export function groupId(id: string): { id: string } {
  return accepted({ id }, /^[0-9a-f]{10}(\.[0-9a-f]{10}){0,2}$/.test(id), "Use a group as `poison list` prints it.");
}

/** With its zone, since the same command must mean the same on every machine. */
export function zonedTime(text: string): Date {
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  const { z } = require("zod") as typeof import("zod");
  const isTime = z.iso.datetime({ offset: true }).safeParse(text.replace(/(T\d\d:\d\d)(?=[Z+-])/, "$1:00")).success;
  return accepted(new Date(text), isTime, "Use a date and a time with its zone: 2030-01-31T09:00+01:00.");
}

/**
 * Filters compare by type, so `Size=5` is a number, and `Size='"5"'` is text. A value that would change if read as a
 * number, such as 1.10, stays text.
 */
export function property(text: string, earlier: object = {}): object {
  const [name = "", value = ""] = (/^([^=]+)=(.*)$/s.exec(text) ?? []).slice(1).map((part) => part.trim());
  const isNumber = /^-?\d{1,15}(\.\d+)?$/.test(value) && String(Number(value)) === value;
  const isJson = isNumber || /^(true|false|"[^"\\\p{Cc}]*")$/u.test(value);
  // A filter takes no notice of a name's letter case.
  const isRepeated = Object.keys(earlier).some((each) => each.toLowerCase() === name.toLowerCase());
  return accepted(
    { ...earlier, [name]: isJson ? (JSON.parse(value) as unknown) : value },
    name !== "" && !isRepeated,
    isRepeated ? `The property ${name} is given twice, and can have only one value.` : "Use NAME=VALUE.",
  );
}
