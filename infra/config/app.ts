/** The keys that every app has: a tier or a consumer. */
import ms from "ms";
import type { z } from "zod";
import { ROLES } from "../facts/roles";
import { dictionary, list, section } from "./collections";
import {
  Advice,
  choice,
  deferrable,
  duration,
  field,
  flag,
  integer,
  isDeferred,
  losesDigits,
  matching,
  nearest,
  readDuration,
  textOf,
} from "./fields";
import { forward } from "./forward";
import type { Text } from "./options";
import { rate, sizeFor } from "./rate";

const MAX_NAME = 30;
const NAME = /^[a-z0-9]+(-[a-z0-9]+)*$/;
export const GUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** Flex Consumption refuses these, or fails a deployment because of them. */
const NOT_ON_FLEX =
  /^(FUNCTIONS_(WORKER_RUNTIME(_VERSION)?|EXTENSION_VERSION|WORKER_PROCESS_COUNT)|WEBSITE_(RUN_FROM_PACKAGE|CONTENT\w+|SKIP_CONTENTSHARE_VALIDATION|VNET_ROUTE_ALL|TIME_ZONE)|SCM_DO_BUILD_DURING_DEPLOYMENT|ENABLE_ORYX_BUILD|TZ)$/i;
const OURS =
  /^(Switchyard|AzureWebJobs|AzureFunctionsJobHost|APPLICATIONINSIGHTS_(CONNECTION|AUTHENTICATION)_STRING$|AZURE_CLIENT_ID$)/i;

export const name = field(`Use up to ${MAX_NAME} letters and digits, with single hyphens between them.`, (value) => {
  const text = textOf(value)?.toLowerCase() ?? "";
  return NAME.test(text) && text.length <= MAX_NAME ? text : undefined;
});

const role = field(
  "Use a built-in role's name, or a role's GUID.",
  (value) => {
    const text = textOf(value)?.toLowerCase();
    if (!text) return undefined;
    const guid = GUID.test(text) ? text : Object.entries(ROLES).find(([known]) => known.toLowerCase() === text)?.[1];
    if (!guid) throw new Advice(`Use its GUID, or a name that Switchyard knows. ${nearest(text, Object.keys(ROLES))}`);
    return guid;
  },
  { metadata: { anyOf: [{ enum: Object.keys(ROLES) }, { type: "string" }], tsType: "string" } },
);

const env = dictionary(
  field<Text>(
    "Use text, a number, or true or false.",
    (value) => {
      if (losesDigits(value)) throw new Advice("A number this large loses digits. Put it in quotes.");
      return typeof value === "string" || isDeferred(value) ? value : textOf(value);
    },
    { secret: true, metadata: { type: ["string", "number", "boolean", "object"], tsType: "Text | number | boolean" } },
  ),
  (key) => {
    if (!/^[a-z_][\w.]*$/i.test(key))
      return "is not a name that a Linux app can have. Use letters, digits, _ and full stops.";
    if (NOT_ON_FLEX.test(key)) return "is a setting that Flex Consumption does not support. Remove it.";
    return OURS.test(key) ? "belongs to Switchyard. Use another name." : undefined;
  },
);

const resumeAfter = field<number | "manual">("Use manual, or a duration with its unit from 1ms to 1d.", (value) =>
  textOf(value)?.toLowerCase() === "manual" ? "manual" : readDuration(value, "1ms", "1d"),
);

export const breakerShape = {
  failures: integer(1, 1_000_000)
    .prefault(100)
    .describe(
      "The breaker opens on more than this many failures in `window`, over all instances. A tier counts new messages that fail with no success between them, and a consumer counts attempts.",
    ),
  window: duration("1s", "1h").prefault("30s").describe("How far back failures are counted."),
  stalledFor: duration("1s", "1d")
    .prefault("2m")
    .describe(
      "Work that is stuck for this long sends a notice, and a consumer with no success for this long is stopped. Backoff and polling scale with it.",
    ),
  resumeAfter: resumeAfter
    .prefault("1m")
    .describe(
      "The wait before a trial. It doubles after each that fails, up to `4m` for a tier and `30m` for a consumer. `manual` waits for a person.",
    ),
};

const breaker = section(breakerShape, { title: "BreakerOptions" });

const grant = section(
  {
    role: role.describe("A built-in data role's name, or any role's GUID."),
    scope: deferrable(/^\/subscriptions\/[^/\s]+(\/[^/\s]+)*$/i, "Use a resource id: /subscriptions/...").describe(
      "The resource id that it applies to.",
    ),
  },
  { title: "RoleOptions" },
);

export const APP_DEFAULTS = {
  maxInstances: 40,
  memoryMb: 2048,
  alwaysReady: 0,
  concurrency: 16,
  attempts: 3,
  retryFor: 86_400_000,
  timeout: 60_000,
  breaker: breaker.parse({}),
};

function path(advice: string): z.ZodType<string> {
  return field(advice, (value) => textOf(value)?.replaceAll("\\", "/") || undefined);
}

export const modulePath = path("Use the path of a module.").optional();

export const appShape = {
  handler: modulePath.describe(
    "The path of a [module that handles one item](handlers.md), from the folder of `Pulumi.yaml`.",
  ),
  forward: forward
    .optional()
    .describe(
      "A URL or `{url, audience, health}`. Each item is [posted to that service](forward.md), in place of `handler`.",
    ),
  preload: modulePath.describe(
    "A module that runs before the handler and its packages, such as [the set-up of OpenTelemetry or Sentry](telemetry.md).",
  ),
  include: list(path("Use the path of a file or a folder, or a glob."), 100)
    .prefault([])
    .describe("Files, folders or globs to [ship beside the handler](handlers.md#packages-and-files)."),
  external: list(matching(/^(@[\w.-]+\/)?\w[\w.-]*$/, "Use the name of an npm package."), 50)
    .prefault([])
    .describe(
      "Packages to [install for Linux instead of bundling](handlers.md#packages-and-files), as native modules need.",
    ),
  maxInstances: integer(1, 1000).optional().meta({
    lateDefault: APP_DEFAULTS.maxInstances,
    description:
      "Up to 1000. All Flex apps in a subscription and region share a quota of 250 cores. A consumer uses at most one for each partition, and as many again for redrives.",
  }),
  memoryMb: choice(512, 2048, 4096).optional().meta({
    lateDefault: APP_DEFAULTS.memoryMb,
    description: "512 (a quarter of a core), 2048 (one core) or 4096 (two).",
  }),
  alwaysReady: integer(0, 1000).optional().meta({
    lateDefault: APP_DEFAULTS.alwaysReady,
    description: "Instances that are kept warm, and billed while idle. They come on top of `maxInstances`.",
  }),
  concurrency: integer(1, 1000).optional().meta({
    lateDefault: APP_DEFAULTS.concurrency,
    description: "Handlers that run at once on each instance. A partition runs one at a time, unless `order` is `key`.",
  }),
  rate: rate.optional().meta({
    defaultText: "no limit",
    description:
      "Attempts started, over all instances: `100/s`, `600/m` or `5000/h`. It [lowers the defaults](rates.md#instances-and-slots) of `maxInstances` and `concurrency`.",
  }),
  attempts: integer(1, 20).optional().meta({
    lateDefault: APP_DEFAULTS.attempts,
    description:
      "Tries in a row, up to 20, before a message [waits to be retried](reliability.md#when-a-handler-fails) or an event is poisoned.",
  }),
  retryFor: duration("0s", "30d").optional().meta({
    defaultText: "`24h`, or `0s` for a consumer",
    description:
      "How long an item that keeps failing is retried before it is poisoned, up to `30d`. A retried event comes out of order.",
  }),
  timeout: duration("100ms", "6h")
    .optional()
    .meta({
      lateDefault: ms(APP_DEFAULTS.timeout),
      description: "The time allowed for one attempt, up to `6h`.",
    }),
  breaker: breaker
    .optional()
    .describe("When the app is stopped, and [when it is tried again](configuration.md#breaker)."),
  sendsTo: list(name, 20)
    .optional()
    .describe(
      "The tiers that its handler may address with [`context.send`](jobs.md#from-a-handler). It grants the role.",
    ),
  paused: flag.prefault(false).describe("Stops the work, and keeps what arrives."),
  env: env
    .prefault({})
    .describe("The handler's environment variables. A value may be a secret or a Key Vault reference."),
  roles: list(grant, 50)
    .prefault([])
    .describe("`[{role, scope}]`: access to the handler's own data, which is granted before its code is deployed."),
  identity: matching(
    /^\/subscriptions\/[^/]+\/resourceGroups\/[^/]+\/providers\/Microsoft\.ManagedIdentity\/userAssignedIdentities\/[^/]+$/i,
    "Use the resource id of a user-assigned identity.",
  )
    .optional()
    .meta({ defaultText: "a new one", description: "The resource id of a user-assigned identity to run as." }),
};

/** As it was given: a pool must know which keys a tier sets for itself. */
export type GivenApp = z.output<z.ZodObject<typeof appShape>>;

export type AppConfig = Omit<GivenApp, keyof typeof APP_DEFAULTS> & typeof APP_DEFAULTS;

export function withDefaults<App extends GivenApp>(app: App, defaults: Partial<AppConfig> = {}): App & AppConfig {
  const given = Object.entries(app as object).filter(([, value]) => value !== undefined);
  const size = app.rate && sizeFor({ ...app, rate: app.rate }, APP_DEFAULTS);
  return { ...APP_DEFAULTS, ...size, ...defaults, ...Object.fromEntries(given) } as App & AppConfig;
}
