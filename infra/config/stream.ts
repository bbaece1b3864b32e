import type { z } from "zod";
import { appShape, name } from "./app";
import { checkApps } from "./apps";
import { field, integer, list, readDuration, report, type Reporter, section, textOf } from "./fields";
import type { Unchecked, UncheckedList } from "./partial";

export const HOUR_MS = 3_600_000;

const group = field(
  "Use up to 50 letters, digits and . - _, with a letter or digit at both ends.",
  (value) => /^[a-z0-9]([\w.-]{0,48}[a-z0-9])?$/.exec(textOf(value)?.toLowerCase() ?? "")?.input,
);

const retention = field("Use whole hours or days, from 1h to 7d.", (value) => {
  const length = readDuration(value, "1h", "7d");
  return length && length % HOUR_MS === 0 ? length : undefined;
});

const consumer = section(
  { name, group: group.optional(), batchSize: integer(1, 1000).prefault(100), ...appShape },
  "name",
);

export const streamShape = {
  partitions: integer(1, 32).prefault(4),
  retention: retention.prefault("7d"),
  consumers: list(consumer, 19, "A Standard hub has 20 consumer groups, and $Default is one of them.").prefault([]),
};

export type ConsumerConfig = z.output<typeof consumer>;
export type StreamConfig = z.output<z.ZodObject<typeof streamShape>>;

export function checkStream(stream: Unchecked<StreamConfig>, path: string[], reporter: Reporter): void {
  const consumers: UncheckedList<ConsumerConfig> = stream.consumers;
  if (consumers?.length === 0) report(reporter, [...path, "consumers"], "is empty. Name at least one consumer.");
  checkApps(consumers, [...path, "consumers"], reporter);
  consumers?.forEach((consumer, index) => {
    const group = consumer?.group ?? consumer?.name;
    const rival = consumers
      .slice(0, index)
      .find((other) => (other?.group ?? other?.name) === group && other?.name !== consumer?.name);
    if (!group || !rival) return;
    report(
      reporter,
      [...path, "consumers", index, "group"],
      `is "${group}", as for ${rival.name ?? "another consumer"}. Each would get only some events: give each its own group.`,
    );
  });
}
