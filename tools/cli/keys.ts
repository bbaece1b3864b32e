import * as operations from "../operate/keys";
import type { GivenLimits, KeyRow } from "../operate/status-types";
import { counted, keyNamed, keyText, since, trialText } from "../operate/words";
import { operatingOnParked, type OperatorOptions, printReport, reporting } from "./operating";
import { confirm, interruptibly, lines, print, type Row, table } from "./terminal";

const MAX_ROWS = 50;

export function list(tier: string | undefined, options: OperatorOptions): Promise<void> {
  return operatingOnParked(options, async (target) => {
    const found = await operations.keysOf(target, tier);
    print(options, found, () => forPeople(found.keys));
  });
}

export function pause(tier: string, key: string, options: OperatorOptions): Promise<void> {
  return reporting(options, (target) => operations.pause(target, tier, key));
}

export function resume(tier: string, key: string, options: OperatorOptions): Promise<void> {
  return reporting(options, (target) => operations.resume(target, tier, key));
}

export function limit(tier: string, key: string, options: OperatorOptions & GivenLimits): Promise<void> {
  return reporting(options, (target) => operations.limit(target, tier, key, options));
}

export function drop(tier: string, key: string, options: OperatorOptions): Promise<void> {
  return operatingOnParked(options, async (target) => {
    const names = await operations.waitingOf(target, tier, key);
    const total = names.length;
    if (total > 0) await confirm(`Drop ${counted(total, "message")} of ${keyNamed(key)} in ${tier} for good?`, options);
    const result = await interruptibly(total, (progressing) => operations.drop(target, tier, key, names, progressing));
    if (result.busy > 0 || result.stopped) process.exitCode = 1;
    printReport(options, result);
  });
}

function forPeople(keys: readonly KeyRow[]): string {
  if (keys.length === 0) return "No key has parked or retrying messages, a hold or a pause.";
  // Those that a person may have to act on come first.
  const isStopped = ({ held, paused }: KeyRow): number => Number(held || paused);
  const shown = keys.toSorted((a, b) => isStopped(b) - isStopped(a)).slice(0, MAX_ROWS);
  const rest = keys.length - shown.length;
  return lines(table(shown.map(rowOf)), rest > 0 && `--json also lists the other ${counted(rest, "key")}.`);
}

function rowOf(row: KeyRow): Row {
  const { tier, key, parked, retrying, more, error } = row;
  const plus = more ? "+" : "";
  return {
    Tier: tier,
    Key: keyText(key),
    Parked: `${parked}${plus}`,
    Retrying: `${retrying}${plus}`,
    State: stateOf(row),
    Error: error ?? "",
  };
}

function stateOf({ paused, parkedSince, heldSince, nextTrialAt }: KeyRow): string {
  if (paused) return "paused";
  if (!heldSince) return parkedSince ? "taking turns" : "not yet due";
  return `held for ${since(heldSince)}${trialText(nextTrialAt)}`;
}
