/** The part of `plan` that says what a stack costs, and whether it carries a load. */
import archy from "archy";
import { NAMESPACE } from "../../infra/config/schema";
import { counted } from "../operate/words";
import { TYPES } from "../plan/arm/kinds";
import { type Cost, costOf, type RunningCost, SMALLEST_MEMORY_MB } from "../plan/cost";
import { type Limit, limitsOf, skuOf } from "../plan/limits";
import { type Plan, planStack } from "../plan/plan";
import { InputError, type StackFile } from "../plan/stack-file";
import type { Load } from "../plan/usage";
import { labelled } from "./plan-tree";

export interface LoadOptions {
  /** Items a second. */
  readonly load?: number;
  readonly peak?: number;
  /** In milliseconds. */
  readonly jobTime?: number;
}

export interface Demand extends Load {
  readonly peakPerSecond: number;
}

export interface UnderLoad extends Demand {
  readonly cost: Cost;
  readonly carriesPeak: boolean;
  /** The lowest first. */
  readonly limits: readonly Limit[];
  /** If Standard Service Bus cannot carry the peak, and the stack file chooses the SKU. */
  readonly costOnPremium?: Cost;
}

const DEFAULT_JOB_MS = 1_000;
const MAX_LIMITS_SHOWN = 5;

export function demandOf({ load, peak, jobTime }: LoadOptions): Demand | undefined {
  if (load === undefined) {
    if ((peak ?? jobTime) === undefined) return undefined;
    throw new InputError("--peak and --job-time need --load, the mean rate. For example: --load 30/s --peak 300/s.");
  }
  if (peak !== undefined && peak < load)
    throw new InputError(
      `--peak is ${aSecond(peak)}, which is below the --load of ${aSecond(load)}. Give the highest rate.`,
    );
  return { perSecond: load, peakPerSecond: peak ?? load, jobSeconds: (jobTime ?? DEFAULT_JOB_MS) / 1000 };
}

export async function underLoad(planned: Plan, file: StackFile, demand: Demand): Promise<UnderLoad> {
  const limits = limitsOf(planned, demand.jobSeconds);
  const exceeded = exceededIn({ ...demand, limits });
  const premium = exceeded.some(({ kind }) => kind === "sku") ? await planOnPremium(file) : undefined;
  return {
    ...demand,
    cost: costOf(planned, demand),
    carriesPeak: exceeded.length === 0,
    limits,
    ...(premium && { costOnPremium: costOf(premium, demand) }),
  };
}

/** It is planned again, since the SKU also decides the hub's price and, by default, the zones. */
async function planOnPremium(file: StackFile): Promise<Plan | undefined> {
  const sku = `${NAMESPACE}sku`;
  const others = Object.entries(file.config).filter(([key]) => key.toLowerCase() !== sku);
  const planned = await planStack({ ...file, config: { ...Object.fromEntries(others), [sku]: "premium" } });
  return skuOf(planned, TYPES.serviceBus)?.name === "Premium" ? planned : undefined;
}

function exceededIn({ limits, peakPerSecond }: Pick<UnderLoad, "limits" | "peakPerSecond">): Limit[] {
  return limits.filter(({ perSecond }) => perSecond < peakPerSecond);
}

const dollars = (amount: number): string => `$${Math.round(amount).toLocaleString("en-US")}`;

function aSecond(rate: number): string {
  const digits = rate < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  return `${rate.toLocaleString("en-US", digits)} a second`;
}

export function costTreeOf({ monthly, pricesAsOf, parts, awakeWatchers }: Cost, title = "Idle cost"): string {
  const priced = parts.map(({ part, quantities, monthly: amount }) =>
    labelled(
      `${part}: ${amount === null ? "not priced" : dollars(amount)}`,
      ...Object.entries(quantities).map(([noun, count]) => count && counted(count, noun)),
    ),
  );
  const awake = `Not counted: up to ${dollars(awakeWatchers)} while retries or parked work keep the watcher awake`;
  return archy({
    label: `${title}: about ${dollars(monthly)} a month, at US list prices of ${pricesAsOf}`,
    nodes: [...priced, ...(awakeWatchers > 0 ? [awake] : [])],
  });
}

export function runningCostTreeOf(costs: readonly RunningCost[]): string {
  return archy({
    label: "Running cost: one item a second keeps an instance billed, and each such instance adds",
    nodes: costs.map(({ app, memoryMb, alwaysReady, monthly, monthlyIfSmallest }) =>
      labelled(
        `${app}: ${dollars(monthly)} a month`,
        alwaysReady && "always ready",
        memoryMb > SMALLEST_MEMORY_MB && `or ${dollars(monthlyIfSmallest)} with memoryMb: ${SMALLEST_MEMORY_MB}`,
      ),
    ),
  });
}

export function loadTreesOf(loaded: UnderLoad, planned: Plan): string[] {
  const { perSecond, peakPerSecond, jobSeconds, cost, carriesPeak, limits } = loaded;
  const shown = limits.slice(0, MAX_LIMITS_SHOWN).map((limit) => `${limit.name}: ${aSecond(limit.perSecond)}`);
  const isPremium = skuOf(planned, TYPES.serviceBus)?.name === "Premium";
  const first = limits[0] ? ` The first limit is ${limits[0].name}.` : "";
  const jobTime = jobSeconds < 1 ? `${Math.round(1000 * jobSeconds)}ms` : `${jobSeconds}s`;
  return [
    "Each queue and each stream is given the whole load. Tiers share it evenly, but a peak may all go to one.\n",
    costTreeOf(cost, `Cost at ${aSecond(perSecond)}, with jobs of ${jobTime}`),
    archy({
      label: `A peak of ${aSecond(peakPerSecond)} is ${carriesPeak ? "carried" : "not carried"}.${first}`,
      nodes: [
        ...shown,
        ...(limits.length > shown.length ? [`and ${limits.length - shown.length} more, which --json lists`] : []),
        ...(isPremium
          ? ["Premium Service Bus states no limit, so only a load test shows how many units it needs"]
          : []),
      ],
    }),
  ];
}

/** One for each kind of limit that the peak passes, since the lowest may hide one that cannot be changed later. */
export function loadWarningsOf(loaded: UnderLoad): string[] {
  const { costOnPremium } = loaded;
  const exceeded = exceededIn(loaded);
  const lowestOfEachKind = exceeded.filter((limit) => exceeded.find(({ kind }) => kind === limit.kind) === limit);
  return lowestOfEachKind.map(({ kind, name, perSecond, remedy }) => {
    const others = exceeded.filter((each) => each.kind === kind).slice(1);
    const alike = others.length > 0 ? ` The same goes for ${counted(others.length, "other")}.` : "";
    const price =
      kind === "sku" && costOnPremium ? ` This load then costs about ${dollars(costOnPremium.monthly)} a month.` : "";
    return `The peak is too high for ${name}, with a limit of ${aSecond(perSecond)}. ${remedy}${price}${alike}`;
  });
}
