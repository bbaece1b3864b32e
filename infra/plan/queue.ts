/** A queue's config as plain data, with every default settled. The components only declare what is here. */
import { standardMessagesPerSecond } from "../facts/ceilings";
import { type Route, routesOf, type TierCondition } from "../../functions/contract/routes";
import { tierAbove, TOPIC } from "../../functions/contract/routing";
import type {
  DedicatedSettings,
  KeyBudget,
  PoolSettings,
  TierSettings,
  WatchedQueue,
} from "../../functions/contract/settings";
import { type AppConfig, type GivenApp, withDefaults } from "../config/app";
import type { Sku } from "../config/foundation";
import { DEFAULT_WEIGHT, forwardOf, handlerOf, type QueueConfig, type TierConfig } from "../config/queue";
import { conditionOf } from "../config/routing";
import { type AppPlan, type NoKeysLeft, type Only, planApp } from "./app";

// The most that one peek returns.
const MAX_PROMOTED = 250;
const BARE_POOL: GivenApp = { paused: false, env: {}, roles: [], include: [], external: [] };

export interface TierPlan extends TierCondition {
  readonly key: string;
  readonly draining: boolean;
  /** 1 for the most urgent. */
  readonly rank: number;
  readonly route: Route;
  readonly lockMs: number;
  readonly promoteAfterMs: number | undefined;
  /** What the app that runs it and the watcher are told. */
  readonly settings: TierSettings;
  /** Its keys as an app of its own. A pool takes only the code, the environment and the roles from them. */
  readonly app: AppPlan<DedicatedSettings>;
}

export interface QueuePlan {
  readonly tiers: readonly TierPlan[];
  readonly unrouted: Route;
  /** Absent if each tier has its own app. */
  readonly pool: AppPlan<PoolSettings> | undefined;
  readonly watched: WatchedQueue;
  readonly sender: boolean;
}

export function planQueue(key: string, queue: QueueConfig, sku: Sku): QueuePlan {
  const {
    tiers: configs,
    handler,
    preload,
    scheduling,
    pool: given,
    sender,
    schedules,
    remember: rememberMs,
    ...unplanned
  } = queue;
  unplanned satisfies NoKeysLeft;
  const pooled = scheduling !== "dedicated";
  const poolConfig = withDefaults(given ?? BARE_POOL, { preload });
  const { attempts, retryFor, timeout, sendsTo } = poolConfig;
  const defaults = pooled ? { attempts, retryFor, timeout, sendsTo } : { preload };
  const routes = routesOf(configs.map(conditionOf));
  const tiers = configs.map((config, index) =>
    planTier(
      { ...config, handler: handlerOf(config, { pool: given, handler }), forward: forwardOf(config, queue) },
      { key: `${key}-tier-${config.name}`, rank: index + 1, route: routes[index] as Route },
      { defaults, rememberMs },
    ),
  );
  const pool = pooled ? planPool(planApp(`${key}-pool`, poolConfig), tiers, { scheduling, rememberMs }) : undefined;

  const watched: WatchedQueue = {
    topic: TOPIC,
    pooled,
    ...(schedules.length > 0 && { schedules: schedules.map(({ body, ...schedule }) => ({ ...schedule, json: body })) }),
    rememberMs,
    keyBudget: keyBudgetOf(sku, tiers.length, pooled),
    tiers: tiers.map(({ settings, draining, promoteAfterMs, app }) => {
      const { settings: runner, hosting } = pool ?? app;
      const runsIn = { concurrency: runner.concurrency, maxInstances: hosting.maxInstances, rate: runner.rate };
      // What one instance runs at once, so that the tier's own messages wait for one round of handlers at most.
      const promotedAtOnce = Math.min(runner.concurrency, MAX_PROMOTED);
      const paused = settings.paused || runner.paused;
      return { ...settings, app: runner.app, runsIn, paused, draining, promoteAfterMs, promotedAtOnce };
    }),
  };
  return { tiers, unrouted: routes.at(-1) as Route, pool, watched, sender };
}

/** Most jobs may be short enough all the same, so this is no error. */
export function agingWarnings(tiers: readonly TierPlan[]): string[] {
  return tiers.flatMap(({ name, promoteAfterMs, settings }, index) => {
    const upper = tiers[tierAbove(tiers, index)];
    if (promoteAfterMs === undefined || !upper || upper.settings.timeoutMs >= settings.timeoutMs) return [];
    return `promoteAfter moves messages of ${name} to ${upper.name}, whose timeout is shorter, so a long job would time out there. Give ${upper.name} the timeout of ${name}.`;
  });
}

function planTier(
  config: TierConfig,
  position: Pick<TierPlan, "key" | "rank" | "route">,
  { defaults, rememberMs }: { defaults: Partial<AppConfig>; rememberMs: number | undefined },
): TierPlan {
  const { name, match, filter, target, promoteAfter, window, weight, perKey, lockDuration, draining, ...appKeys } =
    config;
  const app = planApp(position.key, withDefaults(appKeys satisfies Only<typeof appKeys, GivenApp>, defaults));
  const { attempts, timeoutMs, retryForMs, rate } = app.settings;
  const settings: TierSettings = {
    tier: name,
    subscription: position.route.subscription,
    attempts,
    timeoutMs,
    retryForMs,
    targetMs: target,
    weight: weight ?? DEFAULT_WEIGHT,
    paused: config.paused,
    window,
    // An empty list stays, since it takes the place of the pool's.
    sendsTo: config.sendsTo ?? defaults.sendsTo,
    rate,
    perKey,
  };
  return {
    ...position,
    ...conditionOf({ name, match, filter }),
    draining,
    lockMs: lockDuration,
    promoteAfterMs: promoteAfter,
    settings,
    app: { ...app, settings: { ...app.settings, ...settings, topic: TOPIC, rememberMs } },
  };
}

function planPool(
  { hosting, code, settings }: AppPlan,
  tiers: readonly TierPlan[],
  shared: Pick<PoolSettings, "scheduling" | "rememberMs">,
): AppPlan<PoolSettings> {
  const members = [hosting, ...tiers.map(({ app }) => app.hosting)];
  return {
    code,
    hosting: {
      ...hosting,
      env: Object.fromEntries(members.flatMap(({ env }) => Object.entries(env))),
      roles: members.flatMap(({ roles }) => roles),
    },
    settings: { ...settings, ...shared, topic: TOPIC, tiers: tiers.map((tier) => tier.settings) },
  };
}

/**
 * Sending back may take half of Standard's credits, and parking a tenth, which leaves the rest to producers. Premium states
 * no ceiling, and one watcher sends little more.
 */
export function keyBudgetOf(sku: "standard" | "premium", tiers: number, pooled: boolean): KeyBudget {
  if (sku === "premium") return { feedsPerSecond: 200, parksPerSecond: { least: 300, most: 300 } };
  // A pool's message also costs a rule and a receive for its ticket, and a peek.
  const feedsPerSecond = Math.floor(standardMessagesPerSecond(tiers + 1 + (pooled ? 3 : 0)) / 2);
  return { feedsPerSecond, parksPerSecond: pooled ? { least: 33, most: 200 } : { least: 100, most: 300 } };
}
