/** The apps that run a queue's tiers: one each, or one for all. */
import * as pulumi from "@pulumi/pulumi";
import { ALWAYS } from "../../functions/contract/filter/syntax";
import { TICKETS } from "../../functions/contract/routing";
import { CONNECTIONS, creationSetting, type PoolSettings } from "../../functions/contract/settings";
import { declareGuardedApp, type GuardedApp, type GuardedAppArgs } from "../breaker/guarded-app";
import { declareItemStores, type ItemStores, namedStoreConnections, ownStoreConnections } from "../breaker/stores";
import { codeOf, codeOfPool } from "../bundler/handlers";
import { CreationTime } from "../changes/creation-time";
import type { Access } from "../foundation/grants";
import type { SharedResources } from "../foundation/shared-resources";
import { poolHost, tierHost } from "../hosting/host-json";
import type { AppPlan } from "../plan/app";
import type { TierPlan } from "../plan/queue";
import { TIER_DELIVERIES } from "../facts/ceilings";
import type { OutcomesTable } from "./tables";
import type { Topic } from "./topic";

/** What a tier has, whichever app runs it. */
export interface Tier extends TierPlan, ItemStores {
  readonly receiving: Access;
  /** Its `TierCreation`, as JSON. */
  readonly creation: pulumi.Output<string>;
}

export interface QueueContext {
  readonly shared: SharedResources;
  readonly topic: Topic;
  readonly outcomes: OutcomesTable | undefined;
  /** Nothing is made before it has passed. Otherwise a refused rename would leave a protected store, and could not be undone. */
  readonly guard: pulumi.Resource;
  readonly parent: pulumi.Resource;
}

// Few are needed, since the watcher sends a new ticket for one that is lost.
const TICKET_DELIVERIES = 10;

export function declareTier(plan: TierPlan, pooled: boolean, { shared, topic, guard, parent }: QueueContext): Tier {
  const { key, route, rank, lockMs, draining } = plan;
  const maxDeliveryCount = pooled ? undefined : TIER_DELIVERIES;
  const { rule, receiving } = topic.subscribe(route, { lockMs, rank, dispensable: draining, maxDeliveryCount });
  const first = new CreationTime(`${key}-first-rule`, { parent, dependsOn: [rule] }, JSON.stringify(route.filter));
  return {
    ...plan,
    receiving,
    ...declareItemStores(key, shared, { ...shared.protection(draining), parent, dependsOn: [guard] }),
    creation: pulumi.jsonStringify({ until: first.settled, filter: pulumi.jsonParse(first.note) }),
  };
}

export function creationSettings(tiers: readonly Tier[]): Record<string, pulumi.Output<string>> {
  return Object.fromEntries(tiers.map(({ name, creation }) => [creationSetting(name), creation]));
}

export function declareDedicatedApp(tier: Tier, context: QueueContext): GuardedApp {
  const { hosting, code, settings } = tier.app;
  const app = { hosting, settings, code: codeOf("tier", code), hostJson: tierHost(settings) };
  return declareApp([tier], [], { ...app, connections: ownStoreConnections(tier) }, context);
}

/** Returns the right to receive them. */
export function declareTickets(tiers: readonly Tier[], { topic }: QueueContext): Access {
  // When an instance dies, its tickets must be back as soon as its messages are.
  const lockMs = Math.min(...tiers.map((tier) => tier.lockMs));
  const options = { lockMs, dispensable: true, maxDeliveryCount: TICKET_DELIVERIES };
  return topic.subscribe({ subscription: TICKETS, filter: ALWAYS }, options).receiving;
}

export function declarePool(
  { hosting, code, settings }: AppPlan<PoolSettings>,
  { tiers, tickets }: { readonly tiers: readonly Tier[]; readonly tickets: Access },
  context: QueueContext,
): GuardedApp {
  const app = { hosting, settings, code: codeOfPool(code, membersOf(tiers)), hostJson: poolHost(settings) };
  return declareApp(tiers, [tickets], { ...app, connections: namedStoreConnections(tiers) }, context);
}

/** Wires an app to the topic. It receives from its `tiers`, and a pool from its `tickets` too. */
function declareApp(
  tiers: readonly Tier[],
  tickets: readonly Access[],
  app: Omit<GuardedAppArgs, "shared" | "members">,
  { shared, topic, outcomes, guard, parent }: QueueContext,
): GuardedApp {
  const sends = tiers.some(({ settings }) => settings.sendsTo?.length);
  const receiving = [...tickets, ...tiers.map((tier) => tier.receiving)];
  const serviceBus = topic.connection(...receiving, topic.counting(), ...(sends ? [topic.sending()] : []));
  return declareGuardedApp(
    {
      ...app,
      shared,
      members: membersOf(tiers),
      code: { ...app.code, sends },
      extraSettings: creationSettings(tiers),
      connections: { [CONNECTIONS.serviceBus]: serviceBus, ...app.connections, ...outcomes?.connections },
    },
    { parent, dependsOn: [guard] },
  );
}

function membersOf(tiers: readonly Tier[]): GuardedAppArgs["members"] {
  return new Map(tiers.map(({ name, app }) => [name, app.code]));
}
