// `npm run schema` writes this file from the schemas beside it.

/** A number and a unit: "500ms", "30s", "5m", "2h", "7d". Azure's "PT5M" and "00:05:00" work too. */
export type Duration = string;

/** In a program this may also be a Pulumi output or a promise. */
export type Text = string | DeferredText;
export type DeferredText = Promise<string> | { apply(use: (value: string) => unknown): unknown };

export interface WindowOptions {
  /** The days on which it opens: "sat", "mon-fri", or a list of those. @default "sun-sat" */
  readonly days?: string | readonly string[];
  /** When it opens. @default "00:00" */
  readonly from?: string;
  /** When it closes. If this is before `from`, it is on the next day. @default "24:00" */
  readonly to?: string;
  /** An IANA name, such as "Europe/Berlin". @default "UTC" */
  readonly timeZone?: string;
}

export interface PerKeyOptions {
  /** The property that holds the key of a message that was sent with none. */
  readonly by?: string;
  /** Handlers that run at once for each key, over all instances. */
  readonly concurrency?: number;
  /** Attempts started for each key, over all instances: `10/s`, `600/m` or `5000/h`. */
  readonly rate?: string;
}

export interface TierOptions extends AppOptions {
  /** Up to 30 letters and digits, with single hyphens. Renaming a tier replaces it. */
  readonly name: string;
  /** Properties that must all match: `{ Plan: [pro, team], Paid: true }`. `"*"` takes all that is left. @default `Priority` is the tier's name */
  readonly match?: "*" | Readonly<Record<string, string | number | boolean | readonly (string | number | boolean)[]>>;
  /** A Service Bus SQL filter, in place of `match`: `"Amount > 1000"`. */
  readonly filter?: string;
  /** The longest that a message should wait. A miss is counted, and raises an alert. */
  readonly target?: Duration;
  /** The wait after which a message moves up a tier. Both tiers must have the same handler. @default never */
  readonly promoteAfter?: Duration;
  /** `{days, from, to, timeZone}`: runs the tier only then. They default to every day, all day, in UTC. @default always */
  readonly window?: WindowOptions;
  /** Its share of a weighted pool, against the other tiers' weights. @default 1 */
  readonly weight?: number;
  /** `{by, concurrency, rate}`: the property that holds a message's key, and what each key may use over all instances. @default no limits */
  readonly perKey?: PerKeyOptions;
  /** How long a message stays hidden after its instance dies, from `5s` to `5m`. A running handler's lock is renewed. @default "1m" */
  readonly lockDuration?: Duration;
  /** Takes no new messages and works off its backlog, before it is removed. @default false */
  readonly draining?: boolean;
}

export interface ForwardOptions {
  /** Takes each item as a POST. It must be https, or on this machine. */
  readonly url: Text;
  /** The service's application ID URI. Each request then carries the app's token for it. @default no token */
  readonly audience?: Text;
  /** A URL, or a path from `url`, that answers 2xx while the service is healthy. It decides between an outage and a failure. */
  readonly health?: Text;
}

export interface BreakerOptions {
  /** The breaker opens on more than this many failures in `window`, over all instances. A tier counts new messages that fail with no success between them, and a consumer counts attempts. @default 100 */
  readonly failures?: number;
  /** How far back failures are counted. @default "30s" */
  readonly window?: Duration;
  /** Work that is stuck for this long sends a notice, and a consumer with no success for this long is stopped. Backoff and polling scale with it. @default "2m" */
  readonly stalledFor?: Duration;
  /** The wait before a trial. It doubles after each that fails, up to `4m` for a tier and `30m` for a consumer. `manual` waits for a person. @default "1m" */
  readonly resumeAfter?: string;
}

export interface RoleOptions {
  /** A built-in data role's name, or any role's GUID. */
  readonly role: string;
  /** The resource id that it applies to. */
  readonly scope: Text;
}

export interface AppOptions {
  /** The path of a module that handles one item, from the folder of `Pulumi.yaml`. */
  readonly handler?: string;
  /** A URL or `{url, audience, health}`. Each item is posted to that service, in place of `handler`. */
  readonly forward?: ForwardOptions | Text;
  /** A module that runs before the handler and its packages, such as the set-up of OpenTelemetry or Sentry. */
  readonly preload?: string;
  /** Files, folders or globs to ship beside the handler. */
  readonly include?: readonly string[];
  /** Packages to install for Linux instead of bundling, as native modules need. */
  readonly external?: readonly string[];
  /** Up to 1000. All Flex apps in a subscription and region share a quota of 250 cores. A consumer uses at most one for each partition, and as many again for redrives. @default 40 */
  readonly maxInstances?: number;
  /** 512 (a quarter of a core), 2048 (one core) or 4096 (two). @default 2048 */
  readonly memoryMb?: 512 | 2048 | 4096;
  /** Instances that are kept warm, and billed while idle. They come on top of `maxInstances`. @default 0 */
  readonly alwaysReady?: number;
  /** Handlers that run at once on each instance. A partition runs one at a time, unless `order` is `key`. @default 16 */
  readonly concurrency?: number;
  /** Attempts started, over all instances: `100/s`, `600/m` or `5000/h`. It lowers the defaults of `maxInstances` and `concurrency`. @default no limit */
  readonly rate?: string;
  /** Tries in a row, up to 20, before a message waits to be retried or an event is poisoned. @default 3 */
  readonly attempts?: number;
  /** How long an item that keeps failing is retried before it is poisoned, up to `30d`. A retried event comes out of order. @default `24h`, or `0s` for a consumer */
  readonly retryFor?: Duration;
  /** The time allowed for one attempt, up to `6h`. @default "1m" */
  readonly timeout?: Duration;
  /** When the app is stopped, and when it is tried again. */
  readonly breaker?: BreakerOptions;
  /** The tiers that its handler may address with `context.send`. It grants the role. */
  readonly sendsTo?: readonly string[];
  /** Stops the work, and keeps what arrives. @default false */
  readonly paused?: boolean;
  /** The handler's environment variables. A value may be a secret or a Key Vault reference. */
  readonly env?: Readonly<Record<string, Text | number | boolean>>;
  /** `[{role, scope}]`: access to the handler's own data, which is granted before its code is deployed. */
  readonly roles?: readonly RoleOptions[];
  /** The resource id of a user-assigned identity to run as. @default a new one */
  readonly identity?: string;
}

export interface ScheduleOptions {
  /** Each firing's message has the id `NAME@TIME`. */
  readonly name: string;
  /** The minute, hour, day, month and weekday: "30 2 * * mon-fri". With six fields, the first is the second. */
  readonly cron: string;
  /** An IANA name, such as "Europe/Berlin". @default "UTC" */
  readonly timeZone?: string;
  /** The tier that gets the message. */
  readonly tier: string;
  /** The message's subject, by which a handler can tell its jobs apart. */
  readonly subject?: string;
  /** The message's key, which says whose work it is. */
  readonly key?: string;
  /** It is sent as JSON, and is no place for a secret. */
  readonly body?: unknown;
}

export interface QueueOptions {
  /** The handler of every tier that names none. */
  readonly handler?: string;
  /** The `preload` of every app that names none. */
  readonly preload?: string;
  /** Up to 20 tiers, most urgent first. A name alone is a tier with every default. */
  readonly tiers: readonly (TierOptions | string)[];
  /** `dedicated` gives each tier its own app. `strict` and `weighted` run all tiers in one shared pool. @default "dedicated" */
  readonly scheduling?: "dedicated" | "strict" | "weighted";
  /** The shared app's settings. Its `handler`, `attempts`, `retryFor` and `timeout` are the tiers' defaults. */
  readonly pool?: AppOptions;
  /** Adds an app that sends 10 low and 10 high messages every 30 s. Some tier must take each kind. @default false */
  readonly sender?: boolean;
  /** `[{name, cron, timeZone, tier, subject, key, body}]`: up to 100 schedules, each of which sends a message at every firing. */
  readonly schedules?: readonly ScheduleOptions[];
  /** How long each message's outcome is kept, up to `90d`. It gives producers results, and a repeated id is not run again. @default off */
  readonly remember?: Duration;
}

export interface ConsumerOptions extends AppOptions {
  /** Up to 30 letters and digits, with single hyphens. */
  readonly name: string;
  /** Its consumer group. Checkpoints are kept by group, so it cannot change later. @default the consumer's name */
  readonly group?: string;
  /** `partition` runs one event at a time in each partition. `key` runs different keys side by side. @default "partition" */
  readonly order?: "partition" | "key";
  /** The most events between two checkpoints, and in one call of a batch handler, up to 1000. A crash repeats at most this many in a partition. @default 100 */
  readonly batchSize?: number;
  /** Where it begins while it has no checkpoint: `start`, `now`, a time with its zone, or another consumer's name. @default "start" */
  readonly startFrom?: string;
  /** Sets `context.shadow`, so that the handler can skip its writes. @default false */
  readonly shadow?: boolean;
  /** Finishes the events that the hub has now and takes no more, before it is removed. @default false */
  readonly draining?: boolean;
}

export interface StreamOptions {
  /** Up to 32, or 100 on Premium. It cannot change later, so size it first. @default 4 */
  readonly partitions?: number;
  /** Whole hours, up to `7d`, or `90d` on Premium. A consumer that is stopped for longer loses events. @default "7d" */
  readonly retention?: string;
  /** The resource id of another team's hub. `retention` then says what its owner has set, and defaults to `1d`. @default a new hub */
  readonly existing?: string;
  /** The `preload` of every consumer that names none. */
  readonly preload?: string;
  /** Up to 19 consumers, or 99 on Premium. Each gets every event. */
  readonly consumers: readonly (ConsumerOptions | string)[];
}

export interface TypedPrincipal {
  /** An object id in Microsoft Entra. */
  readonly id: string;
  /** Give it for a principal that was made in the last few minutes. */
  readonly type?: "ServicePrincipal" | "Group" | "User";
}

export interface NetworkOptions {
  /** The resource id of a subnet that is delegated to Microsoft.App/environments. */
  readonly appSubnet: string;
  /** The resource id of the subnet for private endpoints. */
  readonly endpointSubnet: string;
  /** The private DNS zones for blobs, queues, tables, Service Bus and Event Grid, or none if an Azure Policy registers endpoints. */
  readonly dnsZones: readonly string[];
}

export interface FoundationOptions {
  /** The addresses that are mailed on an alert. */
  readonly notify?: readonly string[];
  /** An on-call service's URL, which gets every alert. Set it with `pulumi config set --secret`. */
  readonly alertWebhook?: Text;
  /** The ids of up to four action groups that exist, which get every alert too. */
  readonly actionGroups?: readonly Text[];
  /** The URL of your own runbook. Each alert links to the heading with its name there. */
  readonly runbook?: string;
  /** The Microsoft 365 mailbox that sends notices and the restart link. */
  readonly mailFrom?: string;
  /** A Slack or Teams URL that gets the same notices. Set it with `pulumi config set --secret`. */
  readonly webhook?: Text;
  /** Who may send: object ids, or `{id, type}`. */
  readonly producers?: readonly (TypedPrincipal | string)[];
  /** Who may use the operator's commands, in the same form as `producers`. */
  readonly operators?: readonly (TypedPrincipal | string)[];
  /** `standard` or `premium`, for Service Bus and Event Hubs. It cannot change later. @default "standard" */
  readonly sku?: "standard" | "premium";
  /** Spreads the brokers, the storage and the apps over a region's zones, and bills two instances for each function. @default on with Premium */
  readonly zoneRedundant?: boolean;
  /** `public`, `private`, or your own `{appSubnet, endpointSubnet, dnsZones}`. A stack cannot change between public and private later. @default "public" */
  readonly network?: "public" | "private" | NetworkOptions;
  /** Makes Pulumi refuse to delete or replace whatever holds data. @default false */
  readonly protect?: boolean;
  /** The name of a resource group that exists. @default a new one */
  readonly resourceGroup?: string;
  /** Tags for every resource that takes them. */
  readonly tags?: Readonly<Record<string, string>>;
}

export interface DiscardOptions {
  /** Tiers and consumers that this change removes with all that they hold. `unread/NAME` lets a shorter `retention` drop a consumer's unread events. */
  readonly discard?: readonly string[];
}
