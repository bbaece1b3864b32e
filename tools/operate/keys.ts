/** A tier's keys: which have parked messages or a hold, and an operator's say over one of them. */

import { arrayOf } from "../../functions/runtime/concurrently";
import {
  dropWaiting,
  type KeyStatus,
  limitKey,
  type Progressing,
  statusOfKey,
  waitingOfKey,
} from "../../functions/runtime/operator/key-actions";
import { browse } from "../../functions/runtime/queue/browse";
import { withKey } from "../../functions/runtime/queue/message";
import { checkKey } from "../../functions/runtime/shapes/key";
import { listKeys, pauseKey, resumeKey } from "../../functions/runtime/store/key-status";
import { InputError } from "../plan/stack-file";
import { ratesOf } from "./limits";
import { outlookOf } from "./outlook";
import { type Report, reportOf, unmet } from "./remedy";
import type { GivenLimits, KeyRow } from "./status-types";
import type { Target } from "./target";
import { asTypedWarning, counted, keyNamed } from "./words";
import { type Tier, tierNamed } from "./workloads";

export interface Dropped extends Report {
  readonly dropped: number;
  /** Those that the watcher or another command had taken. */
  readonly busy: number;
  /** The drop was ended early by its abort signal. */
  readonly stopped: boolean;
}

// Each message that is read from a subscription costs the namespace a credit.
const MAX_BROWSED = 1_000;

/** Most urgent tier first, and in each the key with the most messages. */
export async function keysOf(target: Target, name?: string): Promise<{ keys: KeyRow[] }> {
  const iso = (time: number | undefined): string | null => (time === undefined ? null : new Date(time).toISOString());
  const rowsOf = async (tier: Tier): Promise<KeyRow[]> =>
    (await listKeys(target.parking(tier), Date.now())).map(
      ({ parkedSince, heldSince, error, nextTrialAt, ...rest }) => ({
        tier: tier.name,
        ...rest,
        parkedSince: iso(parkedSince),
        heldSince: iso(heldSince),
        error: error ?? null,
        nextTrialAt: iso(nextTrialAt),
      }),
    );
  const tiers = (name === undefined ? target.queue.order : [name]).map((each) => keyedTier(target, each));
  return { keys: (await Promise.all(tiers.map(rowsOf))).flat() };
}

export async function pause(target: Target, name: string, key: string): Promise<Report> {
  const tier = keyedTier(target, name);
  await pauseKey(target.parking(tier), checked(key), Date.now()).catch(asInputError);
  return reportOf(
    `Paused ${keyNamed(key)} in ${tier.name}. Within seconds its messages are parked, until it is resumed. What is running finishes.`,
    asTypedWarning("key", key),
  );
}

/** It ends a hold too. */
export async function resume(target: Target, name: string, key: string): Promise<Report> {
  const tier = keyedTier(target, name);
  if (!(await resumeKey(target.parking(tier), checked(key), Date.now())))
    return unmet(reportOf(`Nothing was changed: ${keyNamed(key)} is neither paused nor held in ${tier.name}.`));
  return reportOf(
    `Resumed ${keyNamed(key)} in ${tier.name}. Its parked messages go back in their turn.`,
    await outlookOf(target, tier),
  );
}

/** Given nothing, it only looks. */
export async function limit(
  target: Target,
  name: string,
  key: string,
  given: GivenLimits = {},
): Promise<Report & Pick<KeyStatus, "limits" | "ownLimits">> {
  const otherwise = given.clear ? null : undefined;
  const { rate = otherwise, concurrency = otherwise } = given;
  const isChange = rate !== undefined || concurrency !== undefined;
  const tier = keyedTier(target, name);
  const operated = target.operated(tier);
  if (isChange) await limitKey(operated, checked(key), { rate, concurrency }).catch(asInputError);
  const { limits, ownLimits } = await statusOfKey(operated, checked(key));
  const describe = (field: keyof typeof limits): string => {
    if (limits[field] === null) return `no limit on its ${field}`;
    return `the ${field} ${limits[field]} (${ownLimits[field] === null ? "the tier's perKey" : "its own"})`;
  };
  const [shared] = ratesOf(tier, []);
  const report = reportOf(
    `In ${tier.name}, ${keyNamed(key)} ${isChange ? "now has" : "has"} ${describe("rate")} and ${describe("concurrency")}.`,
    limits.rate !== null && shared && `All keys together still keep to ${shared.text}.`,
  );
  return { limits, ownLimits, ...report };
}

/** The names of what the key has parked or retrying, for `drop`. */
export function waitingOf(target: Target, name: string, key: string): Promise<string[]> {
  return waitingOfKey(target.operated(keyedTier(target, name)), checked(key));
}

/** Deletes the messages that `waitingOf` has named, and none that came since. A pause stays, and a hold ends with its last message. */
export async function drop(
  target: Target,
  name: string,
  key: string,
  names: readonly string[],
  options: Progressing = {},
): Promise<Dropped> {
  const tier = keyedTier(target, name);
  const { done, busy, gone } = await dropWaiting(target.operated(tier), names, options);
  const stopped = options.signal?.aborted ?? false;
  const report = reportOf(
    names.length === 0
      ? `Nothing of ${keyNamed(key)} is parked or retrying in ${tier.name}.`
      : `Dropped ${done} of ${counted(names.length, "message")} of ${keyNamed(key)}.`,
    stopped && "It was stopped, and the rest are where they were.",
    busy + gone > 0 && `${busy + gone} not dropped: sent back to run meanwhile, or taken by another command.`,
    await describeRest(target, tier, key).catch(() => "What else it has could not be counted."),
  );
  return { dropped: done, busy, stopped, ...(done < names.length ? unmet(report) : report) };
}

/** What the key still has after a drop. A flood is parked bit by bit, so much of it may have been in the tier still. */
async function describeRest(target: Target, tier: Tier, key: string): Promise<string> {
  const { parked, retrying, more, paused } = await statusOfKey(target.operated(tier), key);
  const ahead = await arrayOf(browse(target.subscription(tier), 0n, MAX_BROWSED));
  const waiting = ahead.filter(({ delivery }) => withKey(delivery, tier.perKey).key === key).length;
  const stored = `${parked + retrying}${more ? "+" : ""} parked or retrying`;
  const inLine = `${waiting}${ahead.length >= MAX_BROWSED ? "+" : ""} waiting in ${tier.name}`;
  const outlook = paused
    ? "It stays paused, so any more are parked for another drop"
    : "It is not paused, so any more will run";
  return `It now has ${stored} and ${inLine}, besides any that are delayed. ${outlook}.`;
}

function keyedTier({ outputs }: Target, name: string): Tier {
  return tierNamed(outputs, name, "only a tier's messages have keys");
}

function checked(key: string): string {
  try {
    return checkKey(key);
  } catch (error) {
    return asInputError(error);
  }
}

function asInputError(error: unknown): never {
  throw error instanceof RangeError ? new InputError(error.message) : error;
}
