import { posix } from "node:path";
import type { z } from "zod";
import { intervalOf, rateText } from "../../functions/contract/rate";
import { tierAbove } from "../../functions/contract/routing";
import { appShape, type GivenApp, modulePath, name } from "./app";
import { checkApp, checkApps, checkSlots } from "./apps";
import { list, section } from "./collections";
import {
  choice,
  duration,
  flag,
  integer,
  isDeferred,
  type Report,
  type Unchecked,
  type UncheckedList,
  under,
} from "./fields";
import type { Forward } from "./forward";
import type { FoundationConfig } from "./foundation";
import { checkPerKey, perKey } from "./per-key";
import { checkRouting, filter, match } from "./routing";
import { checkSchedules, schedules } from "./schedules";
import { checkTiersSendTo } from "./sends-to";
import { window } from "./window";

export const MAX_TIERS = 20;
export const DEFAULT_WEIGHT = 1;

/** What belongs to an app, and so to the pool if there is one. */
const HOSTING_KEYS = [
  "maxInstances",
  "memoryMb",
  "alwaysReady",
  "concurrency",
  "breaker",
  "identity",
  "preload",
] as const;

export const tierShape = {
  name: name.describe(
    "Up to 30 letters and digits, with single hyphens. Renaming a tier [replaces it](changes.md#remove-or-rename-a-tier).",
  ),
  match: match.optional().meta({
    defaultText: "`Priority` is the tier's name",
    description: 'Properties that must all match: `{ Plan: [pro, team], Paid: true }`. `"*"` takes all that is left.',
  }),
  filter: filter.optional().describe('A Service Bus SQL filter, in place of `match`: `"Amount > 1000"`.'),
  target: duration("1ms", "30d")
    .optional()
    .describe(
      "The longest that a message should wait. A miss is [counted](priorities.md#targets), and raises an alert.",
    ),
  promoteAfter: duration("1s", "30d").optional().meta({
    defaultText: "never",
    description:
      "The wait after which a message [moves up a tier](priorities.md#aging). Both tiers must have the same handler.",
  }),
  window: window.optional().meta({
    defaultText: "always",
    description:
      "`{days, from, to, timeZone}`: [runs the tier only then](priorities.md#pause-and-off-peak). They default to every day, all day, in UTC.",
  }),
  weight: integer(1, 1000, "To stop a tier, use paused.").optional().meta({
    lateDefault: DEFAULT_WEIGHT,
    description: "Its share of a weighted pool, against the other tiers' weights.",
  }),
  perKey: perKey.optional().meta({
    defaultText: "no limits",
    description:
      "`{by, concurrency, rate}`: the property that holds a message's [key](keys.md), and what each key may use over all instances.",
  }),
  lockDuration: duration("5s", "5m")
    .prefault("1m")
    .describe(
      "How long a message stays hidden after its instance dies, from `5s` to `5m`. A running handler's lock is renewed.",
    ),
  draining: flag
    .prefault(false)
    .describe(
      "Takes no new messages and works off its backlog, [before it is removed](changes.md#remove-or-rename-a-tier).",
    ),
};

const tier = section({ ...tierShape, ...appShape }, { title: "TierOptions", shorthand: "name" });

export const queueShape = {
  handler: modulePath.describe("The handler of every tier that names none."),
  preload: modulePath.describe("The [`preload`](telemetry.md) of every app that names none."),
  tiers: list(tier, MAX_TIERS).prefault([]).meta({
    tsRequired: true,
    description: "Up to 20 tiers, most urgent first. A name alone is a tier with every default.",
  }),
  scheduling: choice("dedicated", "strict", "weighted")
    .prefault("dedicated")
    .describe(
      "`dedicated` gives each tier its own app. `strict` and `weighted` run all tiers in [one shared pool](priorities.md).",
    ),
  pool: section(appShape, { title: "AppOptions", elsewhere: { "a tier": { perKey } } })
    .optional()
    .describe(
      "The shared app's settings. Its `handler`, `attempts`, `retryFor` and `timeout` are the tiers' defaults.",
    ),
  sender: flag
    .prefault(false)
    .describe("Adds an app that sends 10 low and 10 high messages every 30 s. Some tier must take each kind."),
  schedules: schedules.describe(
    "`[{name, cron, timeZone, tier, subject, key, body}]`: up to 100 schedules, each of which [sends a message at every firing](jobs.md#on-a-schedule).",
  ),
  remember: duration("1s", "90d").optional().meta({
    defaultText: "off",
    description:
      "How long each message's outcome is kept, up to `90d`. It gives producers [results](results.md), and a repeated id is not run again.",
  }),
};

export type TierConfig = z.output<typeof tier>;
export type QueueConfig = z.output<z.ZodObject<typeof queueShape>>;

/** The handler that a tier runs: its own, or else the pool's, or else the queue's. It has none if it forwards. */
export function handlerOf(
  tier: Unchecked<TierConfig> | undefined,
  { pool, handler }: Unchecked<QueueConfig>,
): string | undefined {
  return tier?.handler ?? (forwardOf(tier, { pool }) ? undefined : (pool?.handler ?? handler));
}

/** Its own, or else the pool's unless it names a handler. */
export function forwardOf(
  tier: Unchecked<TierConfig> | undefined,
  { pool }: Unchecked<QueueConfig>,
): Forward | undefined {
  return tier?.forward ?? (tier?.handler ? undefined : pool?.forward);
}

export function checkQueue(
  queue: Unchecked<QueueConfig>,
  { sku, network = "public" }: Unchecked<FoundationConfig>,
  report: Report,
): void {
  const { tiers, scheduling, pool, sender } = queue;
  if (tiers?.length && sku === "standard" && network !== "public")
    report(["network"], "is private, and only Premium Service Bus has private endpoints. Set sku to premium.");
  const pooled = scheduling === "strict" || scheduling === "weighted";
  const needsTiers = sender ? "sender" : pooled && "scheduling";
  if (needsTiers && tiers?.length === 0)
    report([needsTiers], "is set, but there are no tiers. Add tiers, or remove it.");
  if (pool && scheduling === "dedicated")
    report(["pool"], "has no effect, since each tier has its own app. Set scheduling to strict or weighted.");
  checkApp(pool ?? {}, under(report, "pool"), { isPool: true });
  checkApps(tiers, under(report, "tiers"));
  checkRouting(tiers, sender, report);
  checkHandlers(queue, report);
  checkAging(queue, report);
  checkTiersSendTo(tiers, pool, report);
  checkSchedules(queue.schedules, tiers, under(report, "schedules"));
  if (queue.remember && tiers?.length === 0)
    report(["remember"], "is for tiers, and there are none. On a stream it would make rewind skip everything.");
  if (pooled) checkPooled(tiers, pool, report);
  else tiers?.forEach((tier, index) => checkSlots(tier, under(report, "tiers", index)));
  tiers?.forEach((tier: TierConfig | undefined, index) => {
    checkPerKey(tier?.perKey, [tier?.rate, pool?.rate], under(report, "tiers", index, "perKey"));
    if (tier?.weight && scheduling && scheduling !== "weighted")
      report(["tiers", index, "weight"], "has no effect. Set scheduling to weighted, or remove it.");
  });
}

function checkHandlers(queue: Unchecked<QueueConfig>, report: Report): void {
  const tiers: UncheckedList<TierConfig> = queue.tiers;
  if (queue.handler && tiers?.length === 0)
    report(["handler"], "is for tiers, and there are none. Give each consumer its own handler.");
  tiers?.forEach((tier, index) => {
    // A key that is there with no value is reported already.
    if (tier && ![tier, queue.pool ?? {}, queue].some((level) => "handler" in level || "forward" in level))
      report(
        ["tiers", index, "handler"],
        "is missing. Name the module that handles this tier's messages, or set handler beside tiers for all of them. For a service of your own, set forward.",
      );
  });
}

function checkAging(queue: Unchecked<QueueConfig>, report: Report): void {
  const tiers: UncheckedList<TierConfig> = queue.tiers;
  const moduleOf = (index: number): string => {
    const url = forwardOf(tiers?.[index], queue)?.url;
    // Secrets and outputs cannot be compared.
    if (url) return typeof url === "string" ? url : "a URL";
    return posix.normalize(handlerOf(tiers?.[index], queue) ?? "");
  };
  tiers?.forEach((tier, index) => {
    if (!tier?.promoteAfter) return;
    const path = ["tiers", index, "promoteAfter"];
    const upper = tierAbove(tiers, index);
    if (upper < 0) report(path, "is set on the most urgent tier, which has none above it. Remove it.");
    else if (moduleOf(index) !== moduleOf(upper))
      report(
        path,
        `would hand its messages to the other handler of ${tiers[upper]?.name ?? "the tier above"}. Give both tiers one handler, or one forward.`,
      );
  });
}

function checkPooled(tiers: UncheckedList<TierConfig>, pool: Unchecked<GivenApp> | undefined, report: Report): void {
  checkSlots(pool, under(report, "pool"));
  const env = new Map(Object.entries(pool?.env ?? {}).map(([key, value]) => [key.toLowerCase(), value]));
  tiers?.forEach((tier, index) => {
    for (const key of HOSTING_KEYS) {
      if (tier?.[key] !== undefined)
        report(["tiers", index, key], "has no effect, since the tiers share one app. Move it to pool.");
    }
    if (tier?.rate && pool?.rate && intervalOf(tier.rate) < intervalOf(pool.rate))
      report(
        ["tiers", index, "rate"],
        `has no effect, since the whole pool keeps to ${rateText(pool.rate)}. Lower it, or remove it.`,
      );
    for (const [key, value] of Object.entries(tier?.env ?? {})) {
      const earlier = env.get(key.toLowerCase()) ?? value;
      env.set(key.toLowerCase(), earlier);
      if (earlier === value) continue;
      const problem = isDeferred(value) ? "is set twice" : "has another value elsewhere";
      report(
        ["tiers", index, "env", key],
        `${problem}, and the tiers share one environment. Set it once, in pool.env.`,
      );
    }
  });
}
