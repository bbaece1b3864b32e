import archy from "archy";
import ms from "ms";
import type { CronSchedule } from "../../functions/contract/cron";
import { rateText } from "../../functions/contract/rate";
import { UNROUTED } from "../../functions/contract/routing";
import type { WorkerSettings } from "../../functions/contract/settings";
import { REGION_CORES, SUBSCRIPTION_ROLE_ASSIGNMENTS } from "../../infra/facts/ceilings";
import { counted } from "../operate/words";
import { type Consumer, consumersOf, type Tier, tiersOf } from "../operate/workloads";
import { appsOf, isWorker, type Worker } from "../plan/apps";
import { TYPES } from "../plan/arm/kinds";
import { isSystem } from "../plan/components";
import { nodesOf, outputsOf } from "../plan/graph";
import { coresAtFullScale, messagesPerSecondOf, skuOf } from "../plan/limits";
import { isFromStackFile, systemParts } from "../plan/parts";
import type { Plan } from "../plan/plan";
import { describeSchedule, planSchedule } from "./firings";
import { describeTaking } from "./takes";

type Branch = archy.Data;

export const labelled = (name: string, ...notes: unknown[]): string => [name, ...notes.filter(Boolean)].join(", ");

const runs = ({ handler = "", forward }: Pick<Tier, "handler" | "forward">): string =>
  forward ? `forwards to ${forward}` : `runs ${handler}`;

const atMost = ({ rate }: Pick<WorkerSettings, "rate"> = {}): string | undefined =>
  rate && `at most ${rateText(rate)} in all`;

/** A plan's tiers and consumers, and the limits that they share. */
export function treeOf(plan: Plan): string {
  const branches = [...systemParts(plan).flatMap(systemBranches), ceilingsBranch(plan)];
  return `\n${branches.map((branch) => archy(branch)).join("\n")}`;
}

/** With the component's name, unless it is one of the stack file's. */
function ofComponent({ resources }: Plan, text: string): string {
  const system = resources.find(isSystem);
  return !system || isFromStackFile(system) ? text : `${system.name}: ${text}`;
}

function systemBranches(part: Plan): Branch[] {
  const outputs = outputsOf(part);
  const branch = outputs.messages ? queueBranch(part, tiersOf(outputs)) : streamBranch(part, consumersOf(outputs));
  const schedules = outputs.messages?.schedules;
  return [branch, ...(schedules ? [schedulesBranch(schedules)] : [])].map((each) => ({
    ...each,
    label: ofComponent(part, each.label),
  }));
}

function sizesOf(part: Plan): Map<string, string> {
  const workers = appsOf(part).filter(isWorker);
  return new Map(workers.map((app) => [app.name, sizeOf(app)]));
}

function sizeOf({ role, settings, most, memoryMb }: Worker): string {
  const inOrder = role === "consumer" && settings.order === "partition";
  return labelled(
    `up to ${counted(most.main, "instance")} of ${memoryMb} MB`,
    inOrder ? "each partition in order" : `${settings.concurrency} at once on each`,
    atMost(settings),
    most.redrive && `and ${most.redrive} more for a redrive`,
  );
}

function queueBranch(plan: Plan, tiers: readonly Tier[]): Branch {
  const apps = appsOf(plan);
  const sizes = sizesOf(plan);
  const queue = apps.find((app) => app.role === "watcher")?.settings.queue;
  const pool = apps.find((app) => app.role === "pool");
  const { scheduling, tiers: pooled = [] } = pool?.settings ?? {};

  const tierBranch = (tier: Tier, index: number): Branch => {
    const { name, key, targetMs, paused, draining, window, perKey } = tier;
    const promoteAfterMs = queue?.tiers[index]?.promoteAfterMs;
    const label = labelled(
      name,
      scheduling === "weighted" && `weight ${String(pooled[index]?.weight)}`,
      atMost(pooled[index]),
      perKey?.by && `keys from ${perKey.by}`,
      perKey?.concurrency && `${perKey.concurrency} at once for each key`,
      perKey?.rate && `at most ${rateText(perKey.rate)} for each key`,
      targetMs && `target ${ms(targetMs)}`,
      promoteAfterMs && `moves up after ${ms(promoteAfterMs)}`,
      window && "in a window",
      paused && "paused",
      draining && "draining",
    );
    return { label, nodes: [describeTaking(tier), runs(tier), ...(pool ? [] : [sizes.get(key) ?? ""])] };
  };
  const own = tiers.map(tierBranch);
  return {
    label: "Topic messages",
    nodes: [
      ...(pool ? [{ label: `One ${String(scheduling)} pool: ${sizeOf(pool)}`, nodes: own }] : own),
      { label: `${UNROUTED} keeps the rest` },
    ],
  };
}

function schedulesBranch(schedules: readonly CronSchedule[]): Branch {
  return {
    label: "Schedules",
    nodes: schedules.map((schedule) => describeSchedule(planSchedule(schedule, Date.now()))),
  };
}

function streamBranch(plan: Plan, consumers: readonly Consumer[]): Branch {
  const [hub] = nodesOf<{ partitionCount: number }>(plan, TYPES.hub);
  const { events } = outputsOf(plan);
  const sizes = sizesOf(plan);
  return {
    label: labelled(
      `Hub ${events?.hub ?? ""}`,
      hub ? counted(hub.inputs.partitionCount, "partition") : "another team's",
      `keeps events for ${ms(events?.retentionMs ?? 0)}`,
    ),
    nodes: consumers.map(({ name, key, handler, forward, group, shadow, paused, drainsAt }) => ({
      label: labelled(name, `group ${group}`, shadow && "shadow", paused && "paused", drainsAt && "draining"),
      nodes: [runs({ handler, forward }), sizes.get(key) ?? ""],
    })),
  };
}

function ceilingsBranch(plan: Plan): Branch {
  const roles = nodesOf(plan, TYPES.roleAssignment).length;
  const nodes = [
    `${counted(coresAtFullScale(plan), "core")} at full scale, of the ${REGION_CORES} for all Flex apps in the subscription and region`,
    `${counted(roles, "role assignment")}, of the ${SUBSCRIPTION_ROLE_ASSIGNMENTS.toLocaleString("en-US")} for the subscription`,
    ...systemParts(plan).flatMap((part) => brokerCeilings(part).map((ceiling) => ofComponent(part, ceiling))),
  ];
  return { label: "Shared ceilings", nodes };
}

function brokerCeilings(part: Plan): string[] {
  const [topic] = nodesOf<{ maxSizeInMegabytes: number }>(part, TYPES.topic);
  const messages = messagesPerSecondOf(part);
  const { name: hubSku, capacity: units = 1 } = skuOf(part, TYPES.eventHubs) ?? {};
  const nodes = [
    topic && `${topic.inputs.maxSizeInMegabytes / 1024} GB for all backlogs; a full topic refuses every tier`,
    messages &&
      `about ${messages} messages a second for all tiers, on Standard with ${nodesOf(part, TYPES.rule).length} rules`,
    hubSku === "Standard" &&
      `${units},000 events or ${units} MB a second into the hub, and ${2 * units} MB out for all consumers`,
  ];
  return nodes.filter((node) => typeof node === "string");
}
