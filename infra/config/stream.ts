import type { z } from "zod";
import { appShape, modulePath, name } from "./app";
import { checkApps, checkPartitions } from "./apps";
import { list, section } from "./collections";
import {
  choice,
  field,
  flag,
  integer,
  matching,
  readDuration,
  type Report,
  textOf,
  type Unchecked,
  type UncheckedList,
  under,
} from "./fields";
import type { Sku } from "./foundation";
import { perKey } from "./per-key";
import { checkSendsTo, type Tiers } from "./sends-to";
import { lineage, startFrom } from "./start-from";

export const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const PARTITIONS = 4;

export const HUB_ID =
  /^\/subscriptions\/([\w-]+)\/resourceGroups\/([\p{L}\p{N}_().-]+)\/providers\/Microsoft\.EventHub\/namespaces\/([a-z0-9-]+)\/eventhubs\/([\w.-]+)$/iu;

// Every hub has this consumer group, which leaves one fewer for consumers.
const DEFAULT_GROUP = "$default";
export const LIMITS = {
  standard: { partitions: 32, days: 7, consumers: 19 },
  premium: { partitions: 100, days: 90, consumers: 99 },
};

const group = field(
  "Use up to 50 letters, digits and . - _, with a letter or digit at both ends.",
  (value) => /^(\$default|[a-z0-9]([\w.-]{0,48}[a-z0-9])?)$/.exec(textOf(value)?.toLowerCase() ?? "")?.input,
);

const retention = field(`Use whole hours or days, from 1h to 7d, or to 90d with sku premium.`, (value) => {
  const length = readDuration(value, "1h", "90d");
  return length && length % HOUR_MS === 0 ? length : undefined;
});

export const consumerShape = {
  name: name.describe("Up to 30 letters and digits, with single hyphens."),
  group: group.optional().meta({
    defaultText: "the consumer's name",
    description: "Its consumer group. Checkpoints are kept by group, so it cannot change later.",
  }),
  order: choice("partition", "key")
    .prefault("partition")
    .describe(
      "`partition` runs one event at a time in each partition. `key` runs [different keys side by side](handlers.md#faster-streams).",
    ),
  batchSize: integer(1, 1000)
    .prefault(100)
    .describe(
      "The most events between two checkpoints, and in one call of a batch handler, up to 1000. A crash repeats at most this many in a partition.",
    ),
  startFrom: startFrom
    .prefault("start")
    .describe(
      "Where it begins while it has no checkpoint: `start`, `now`, a time with its zone, or [another consumer's name](changes.md#migrate-to-a-new-app).",
    ),
  shadow: flag.prefault(false).describe("Sets `context.shadow`, so that the handler can skip its writes."),
  draining: flag
    .prefault(false)
    .describe("Finishes the events that the hub has now and takes no more, [before it is removed](changes.md)."),
};

const consumer = section(
  { ...consumerShape, ...appShape },
  { title: "ConsumerOptions", shorthand: "name", elsewhere: { "a tier: only messages have keys": { perKey } } },
);

export const streamShape = {
  partitions: integer(1, LIMITS.premium.partitions).optional().meta({
    lateDefault: PARTITIONS,
    description: "Up to 32, or 100 on Premium. It cannot change later, so [size it](performance.md#sizing) first.",
  }),
  retention: retention.optional().meta({
    lateDefault: `${LIMITS.standard.days}d`,
    description: "Whole hours, up to `7d`, or `90d` on Premium. A consumer that is stopped for longer loses events.",
  }),
  existing: matching(HUB_ID, "Use the resource id of an event hub.").optional().meta({
    defaultText: "a new hub",
    description:
      "The resource id of [another team's hub](deploy.md#another-teams-hub). `retention` then says what its owner has set, and defaults to `1d`.",
  }),
  preload: modulePath.describe("The [`preload`](telemetry.md) of every consumer that names none."),
  consumers: list(consumer, LIMITS.premium.consumers).prefault([]).meta({
    tsRequired: true,
    description: "Up to 19 consumers, or 99 on Premium. Each gets every event.",
  }),
};

export type ConsumerConfig = z.output<typeof consumer>;
export type StreamConfig = z.output<z.ZodObject<typeof streamShape>>;

/** Another team's hub is taken to have Azure's default retention, which is short, so that a warning comes early and not late. */
export function hubDefaults({ partitions = PARTITIONS, retention, existing }: StreamConfig): {
  partitions: number;
  retentionMs: number;
} {
  return { partitions, retentionMs: retention ?? (existing ? 1 : LIMITS.standard.days) * DAY_MS };
}

export function checkStream(
  stream: Unchecked<StreamConfig>,
  { sku, tiers }: { sku?: Sku | undefined; tiers?: Tiers },
  report: Report,
): void {
  const consumers: UncheckedList<ConsumerConfig> = stream.consumers;
  if (consumers?.length === 0) report(["consumers"], "is empty. Name at least one consumer.");
  if (stream.existing && stream.partitions) report(["partitions"], "has no effect, since the hub exists. Remove it.");
  if (sku === "standard" && !("existing" in stream)) checkStandard(stream, report);
  checkApps(consumers, under(report, "consumers"));
  consumers?.forEach((consumer, index) => {
    if (!consumer) return;
    const error = under(report, "consumers", index);
    if (!("handler" in consumer || "forward" in consumer))
      error(["handler"], "is missing. Name the module that handles this consumer's events, or set forward.");
    checkSendsTo(consumer, tiers, error);
    checkPartitions(consumer, stream.partitions ?? PARTITIONS, error);
    const group = consumer.group ?? consumer.name;
    const sharer = consumers
      .slice(0, index)
      .find((other) => (other?.group ?? other?.name) === group && other?.name !== consumer.name);
    if (group && sharer)
      error(
        ["group"],
        `is "${group}", as for ${sharer.name ?? "another consumer"}. Each would get only some events: give each its own group.`,
      );
    if (group === DEFAULT_GROUP && !("existing" in stream))
      error(["group"], "is $Default, which is kept for looking at the hub. Use another name.");

    const origin = lineage(consumer, consumers).at(-1)?.startFrom;
    if (consumer.startFrom?.kind !== "consumer" || origin?.kind !== "consumer") return;
    error(
      ["startFrom"],
      consumers.some((other) => other?.name === origin.name)
        ? "leads in a circle. Name a consumer that has been running."
        : `leads to "${origin.name}", but there is no such consumer. If this one has started already, remove startFrom: its own checkpoints now decide.`,
    );
  });
}

function checkStandard(
  { partitions = 0, retention = 0, consumers = [] }: Unchecked<StreamConfig>,
  report: Report,
): void {
  const limit = (key: string, is: string, max: string | number): void =>
    report([key], `${is}. Use at most ${max}, or sku premium.`);
  const max = LIMITS.standard;
  if (partitions > max.partitions) limit("partitions", `is ${partitions}`, max.partitions);
  if (retention > max.days * DAY_MS) limit("retention", `is ${retention / DAY_MS}d`, `${max.days}d`);
  if (consumers.length > max.consumers) limit("consumers", `has ${consumers.length} entries`, max.consumers);
}
