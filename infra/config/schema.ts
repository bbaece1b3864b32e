import { z } from "zod";
import { report, type Reporter, section } from "./fields";
import { checkFoundation, type FoundationConfig, foundationShape } from "./foundation";
import type { Unchecked } from "./partial";
import { checkQueue, type QueueConfig, queueShape } from "./queue";
import { checkStream, type StreamConfig, streamShape } from "./stream";

/** Every mistake in a stack file or in a component's arguments, one a line. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";

  constructor(
    source: string,
    readonly mistakes: readonly string[],
  ) {
    super(
      `${source} has ${mistakes.length === 1 ? "a mistake" : `${mistakes.length} mistakes`}:\n${mistakes.map((line) => `  - ${line}`).join("\n")}`,
    );
  }
}

export interface Reading<Config> {
  /** Whole only if there are no mistakes. */
  readonly config: Unchecked<Config>;
  readonly mistakes: string[];
}

type Reader<Config> = (input: unknown) => Reading<Config>;

export interface StackConfig extends FoundationConfig, QueueConfig {
  readonly stream?: StreamConfig;
}

export const readFoundation: Reader<FoundationConfig> = reader(section(foundationShape), checkFoundation);

export const readStream: Reader<StreamConfig> = reader(section(streamShape), (stream, reporter) =>
  checkStream(stream, [], reporter),
);

export const readQueue: Reader<QueueConfig> = reader(section(queueShape), (queue, reporter) => {
  if (queue.tiers?.length === 0) report(reporter, ["tiers"], "is empty. Name at least one tier.");
  checkQueue(queue, reporter);
});

export const readStack: Reader<StackConfig> = reader(
  section({ ...queueShape, stream: section(streamShape).optional(), ...foundationShape }),
  (stack, reporter) => {
    if (stack.tiers?.length === 0 && !("stream" in stack))
      report(reporter, ["tiers"], "is missing, and so is stream. Set either, or both.");
    checkQueue(stack, reporter);
    if (stack.stream) checkStream(stack.stream, ["stream"], reporter);
    checkFoundation(stack, reporter);
  },
);

export function accept<Config>(source: string, { config, mistakes }: Reading<Config>): Config {
  if (mistakes.length > 0) throw new ConfigError(source, mistakes);
  return config as Config;
}

function reader<Config>(
  schema: z.ZodType<Config>,
  check: (config: Unchecked<Config>, reporter: Reporter) => void,
): Reader<Config> {
  return (input) => {
    let config: Unchecked<Config> = {};
    const across = (value: Config, reporter: Reporter): void => {
      config = value ?? {};
      check(config, reporter);
    };
    // By default zod would skip these after any other mistake.
    const { error } = schema.superRefine(across, { when: () => true }).safeParse(input);
    return { config, mistakes: error?.issues.map(({ path, message }) => `${z.core.toDotPath(path)} ${message}`) ?? [] };
  };
}
