/** What tells one cause of failure from another. It is stored beside a record, so that a listing is enough to group. */
import { createHash } from "node:crypto";
import type { Labels, StoredItem, StoredError } from "../shapes/poison";
import { framesOf } from "./describe";
import { printable } from "./redact";

// A blob's metadata holds 8 KB, and percent-encoding can spend twelve bytes on a character.
const MAX_LABEL = 128;
const MAX_PLACE = 80;
const FRAME = /^ {4}at (?:async )?(?:[^(]* \()?(.+:\d+):\d+\)?$/;
const NOT_THE_USERS = /^node:|(?:^|[\\/])(?:node_modules|_switchyard[\\/](?:runtime|index)\.js)/;
const IN_A_FILE = /^node:|\.[a-z]+:\d+$/i;
const TOKEN = /\w+(?:[@.,+-]\w+)*/g;
const DATA = [
  /[\d@]/,
  // Hexadecimal, and such ids as cus_NffrFe, INV-KQZP and VStGXRZjdHiB, that happen to have no digit.
  /^(?:[a-f-]{6,}|[A-F-]{6,})$/,
  /^[a-z]{2,8}_(?=\w*[A-Z])[A-Za-z]{4,}$/,
  /^[A-Z]{2,5}-[A-Z]{3,}$/,
  /^(?=\w{10,64}$)(?:\w*?[a-z][A-Z][a-z]?(?=[A-Z])){2}/,
  // No word has so many consonants in a row.
  /^[a-z]{2,8}_[a-z]*[b-df-hj-np-tv-xz]{6}[a-z]*$/,
];
const CURRENCIES = new Set(Intl.supportedValuesOf("currency"));
const AMOUNT = /(?:\b([a-z]{3}) |\p{Sc} ?)?#(?: ([a-z]{3})\b| ?\p{Sc})?/giu;
const BEFORE_STATUS = /(?:answered|status|code|HTTP|returned|responded|(?:ed|ing) with|error)\W{1,3}$|^$|[:(] ?$/i;
const BEFORE_AMOUNT = /(?:amount|total|price|balance|count|quantity|limit|expected|got)\W{1,3}$/i;
const STATUS = /^(?:30[1278]|40\d|41[0-8]|42[2-9]|431|451|50[0-47]|52\d)$/;
const ORACLE_CODE = /^(?:ORA|PLS|TNS)-\d{5}$/;
const BEFORE_CODE = /(?:error(?: code)?|errno|SQLSTATE)\W{1,2}$/i;
const CODE = /^\d[\dA-Z]{2,4}$/;
const LOOK_AROUND = 12;

export function labelsOf({ error, headers, key, position }: StoredItem): Labels {
  const places = [error, ...(error.causes ?? [])].map(ownPlacesOf).find(({ length }) => length > 0) ?? [];
  // One function may throw for many callers, and then only the caller's line tells their errors apart.
  const thrownAndCalled = places.slice(0, 2);
  const place = thrownAndCalled.map((each) => each.slice(-MAX_PLACE)).join(", called at ");
  const label = (text: string | null | undefined): string | undefined =>
    text ? Array.from(text).slice(0, MAX_LABEL).join("").toWellFormed() : undefined;
  return {
    fingerprint: fingerprintOf(error, thrownAndCalled.join(" ") || undefined),
    place: printable(place).toWellFormed() || undefined,
    subject: label(headers.subject),
    key: label(position.kind === "event" ? position.partitionKey : key),
  };
}

/**
 * Three hashes with dots between, from coarse to fine: the error's type, place and status; how its message begins; and
 * all of its message without the data in it. Whoever groups decides how many of them count.
 */
export function fingerprintOf({ name, message, code }: StoredError, place?: string): string {
  const template = withoutData(message);
  // With no place to go by, it takes more of the text to tell that two errors are alike.
  const opening = template.split(" ", place ? 1 : 3);
  return [[name, place, code, template.match(/\d+/g)], opening, template].map(shortHash).join(".");
}

/** With # for each id, number, amount and address. A status or an error's code stays, since it is part of what went wrong. */
export function withoutData(message: string): string {
  const masked = message.replace(TOKEN, (token, at: number) => {
    const isData = CURRENCIES.has(token) || DATA.some((pattern) => pattern.test(token));
    if (!isData) return token;
    const before = message.slice(Math.max(0, at - LOOK_AROUND), at);
    return isStatus(token, before, message.slice(at, at + LOOK_AROUND)) || isCode(token, before) ? token : "#";
  });
  const unlessCurrency = (word = ""): string => (isCurrency(word) ? "" : word);
  return masked
    .replace(/# #/g, "#")
    .replace(AMOUNT, (_, before?: string, after?: string) =>
      [unlessCurrency(before), "#", unlessCurrency(after)].join(" ").trim(),
    );
}

function isCurrency(word: string): boolean {
  return CURRENCIES.has(word.toUpperCase());
}

function isStatus(token: string, before: string, fromToken: string): boolean {
  if (!STATUS.test(token)) return false;
  const [, nextWord = ""] = fromToken.split(/\W/);
  return BEFORE_STATUS.test(before) && !BEFORE_AMOUNT.test(before) && !isCurrency(nextWord);
}

function isCode(token: string, before: string): boolean {
  return ORACLE_CODE.test(token) || (CODE.test(token) && BEFORE_CODE.test(before));
}

export function shortHash(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 10);
}

/** The innermost file and line that are the user's. */
export function placeOf(error: StoredError): string | undefined {
  return ownPlacesOf(error)[0];
}

function ownPlacesOf(error: StoredError): string[] {
  return placesOf(error).filter((place) => !NOT_THE_USERS.test(place));
}

/** The file and line of each frame. A stack can also hold lines of an earlier message, which name no file. */
export function placesOf(error: StoredError): string[] {
  const places = framesOf(error).flatMap((frame) => FRAME.exec(frame)?.[1] ?? []);
  return places.filter((place) => IN_A_FILE.test(place));
}
