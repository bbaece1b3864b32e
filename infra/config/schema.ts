import { z } from "zod";
import { appShape } from "./app";
import { list, section } from "./collections";
import { checkDiscard, discardShape } from "./discard";
import { matching, type Report, reportTo, type Unchecked, under } from "./fields";
import { checkFoundation, type FoundationConfig, foundationShape } from "./foundation";
import { perKey } from "./per-key";
import { checkQueue, type QueueConfig, queueShape } from "./queue";
import type { Tiers } from "./sends-to";
import { checkStream, type StreamConfig, streamShape } from "./stream";

/** Every error in a stack file or in a component's arguments, one a line. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";

  constructor(
    source: string,
    readonly errors: readonly string[],
  ) {
    super(
      `${source} has ${errors.length === 1 ? "an error" : `${errors.length} errors`}:\n${errors.map((line) => `  - ${line}`).join("\n")}`,
    );
  }
}

export interface Reading<Config> {
  /** Whole only if there are no errors. */
  readonly config: Unchecked<Config>;
  readonly errors: string[];
}

type Reader<Config> = (input: unknown) => Reading<Config>;

/** What the tiers and the stream each take besides their own keys. */
export interface Discarding {
  readonly discard: readonly string[];
}

export interface StackConfig extends FoundationConfig, QueueConfig, Discarding {
  readonly stream?: StreamConfig;
}

// Only the policy pack reads these.
const waiver = section({
  policy: matching(/^[a-z0-9-]+$/i, "Use a policy's name."),
  resource: matching(/\S/, "Use the resource's name, as the violation gives it."),
  reason: matching(/\S/, "Write down why this is safe."),
});

export const readFoundation: Reader<FoundationConfig> = reader(section(foundationShape), checkFoundation);

const FOUNDATION_DEFAULTS = accept("The defaults", readFoundation({}));

export function readStream(
  input: unknown,
  { sku } = FOUNDATION_DEFAULTS,
  tiers: Tiers = [],
): Reading<StreamConfig & Discarding> {
  return reader(section({ ...streamShape, ...discardShape }), (stream, report) => {
    checkStream(stream, { sku, tiers }, report);
    checkDiscard(stream, report);
  })(input);
}

export function readQueue(input: unknown, shared = FOUNDATION_DEFAULTS): Reading<QueueConfig & Discarding> {
  return reader(section({ ...queueShape, ...discardShape }), (queue, report) => {
    if (queue.tiers?.length === 0) report(["tiers"], "is empty. Name at least one tier.");
    checkQueue(queue, shared, report);
    checkDiscard(queue, report);
  })(input);
}

export const stackShape = {
  ...queueShape,
  stream: section(streamShape, { title: "StreamOptions", elsewhere: { "each consumer": appShape } })
    .optional()
    .describe("The event hub and its consumers. A stack needs `tiers`, `stream` or both."),
  ...foundationShape,
  ...discardShape,
  waivers: list(waiver, 200)
    .optional()
    .describe("`[{policy, resource, reason}]`: [exceptions](policies.md#waivers) to the policies."),
};

const stackSection = section(stackShape, {
  elsewhere: { "a tier, a consumer or pool": appShape, stream: streamShape, "a tier": { perKey } },
});

export const readStack: Reader<StackConfig> = reader(stackSection, (stack, report) => {
  if (stack.tiers?.length === 0 && !("stream" in stack))
    report(["tiers"], "is missing, and so is stream. Set either, or both.");
  checkQueue(stack, stack, report);
  if (stack.stream) checkStream(stack.stream, stack, under(report, "stream"));
  checkFoundation(stack, report);
  checkDiscard({ ...stack, consumers: stack.stream?.consumers }, report);
});

export function accept<Config>(source: string, { config, errors }: Reading<Config>): Config {
  if (errors.length > 0) throw new ConfigError(source, errors);
  return config as Config;
}

function reader<Config>(
  schema: z.ZodType<Config>,
  check: (config: Unchecked<Config>, report: Report) => void,
): Reader<Config> {
  return (input) => {
    let config: Unchecked<Config> = {};
    const across = (value: Config, context: z.RefinementCtx): void => {
      config = value ?? {};
      check(config, reportTo(context));
    };
    // By default zod would skip these after any other error.
    const { error } = schema.superRefine(across, { when: () => true }).safeParse(input);
    const issues = error?.issues.toSorted((one, other) => rankOf(one) - rankOf(other)) ?? [];
    return { config, errors: issues.map(({ path, message }) => `${z.core.toDotPath(path)} ${message}`) };
  };
}

/** Misspelt keys come first, from the outside in, since they often explain the other errors. */
function rankOf(issue: z.core.$ZodIssue): number {
  return issue.code === "custom" && issue.params?.extraKey ? issue.path.length : Number.MAX_SAFE_INTEGER;
}

export const NAMESPACE = "switchyard:";

/** Switchyard's keys among a stack's config. Pulumi passes every value as text, and lists and maps as JSON. */
export function ownConfig(all: Readonly<Record<string, string>>): Record<string, unknown> {
  const ours = Object.entries(all).filter(([key]) => key.startsWith(NAMESPACE));
  return Object.fromEntries(ours.map(([key, text]) => [key.slice(NAMESPACE.length), decode(text)]));
}

function decode(text: string): unknown {
  try {
    return /^[[{]/.test(text) ? JSON.parse(text) : text;
  } catch {
    // The schema then says what it should have been.
    return text;
  }
}
