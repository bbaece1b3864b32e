import { join } from "node:path";
import { PACKAGE_ROOT } from "../../infra/bundler/compile";
import { isMap } from "../../infra/config/fields";
import type { Downstream } from "../drills/rig/downstream";
import { POOL } from "../drills/rig/traffic";
import { override, type Settings } from "../drills/stack-file";
import { readingOf, type StackFile } from "../plan/stack-file";

const EXAMPLES = join(PACKAGE_ROOT, "functions", "handlers");

/** The tier that the demo adds, to show a delay, a rate and a result. */
export const QUOTES = { name: "quotes", rate: "10/s" } as const;

/**
 * The user's stack, changed only so that its story can be told in a minute and counted: the example handlers, a
 * downstream of ours, a quick breaker that waits for its link, no pauses or rates, and no other sender.
 */
export function demoStack(file: StackFile, downstream: Downstream): { file: StackFile; hasQuotes: boolean } {
  const { config, errors } = readingOf(file);
  // A file with errors is left as it is, so that planning reports them in the user's own terms.
  if (errors.length > 0) return { file, hasQuotes: false };

  const pooled = config.scheduling !== "dedicated";
  const plain = {
    handler: undefined,
    forward: undefined,
    preload: undefined,
    include: undefined,
    external: undefined,
    env: undefined,
    rate: undefined,
    perKey: undefined,
    paused: undefined,
    window: undefined,
    draining: undefined,
    shadow: undefined,
    startFrom: undefined,
  };
  const hosted = (name: string): Settings => ({
    env: { DOWNSTREAM_URL: downstream.urlFor(name) },
    breaker: { stalledFor: "3s", resumeAfter: "manual" },
  });
  const wired = (apps: unknown, names: readonly { name: string }[] = [], ownApps = true): Settings[] =>
    names.map(({ name }, index) => override([apps].flat()[index], { name, ...plain, ...(ownApps && hosted(name)) }));
  const stream = lookUp(file.config, "switchyard:stream");
  const consumers = wired(lookUp(stream, "consumers"), config.stream?.consumers).map((consumer) => ({
    ...consumer,
    handler: join(EXAMPLES, "order-event.ts"),
  }));
  const tiers = wired(lookUp(file.config, "switchyard:tiers"), config.tiers, !pooled);
  const changes = {
    "switchyard:sender": undefined,
    "switchyard:schedules": undefined,
    "switchyard:preload": undefined,
    "switchyard:handler": config.tiers?.length ? join(EXAMPLES, "job-message.ts") : undefined,
    "switchyard:tiers": tiers,
    "switchyard:pool": pooled
      ? override(lookUp(file.config, "switchyard:pool"), { ...plain, ...hosted(POOL) })
      : undefined,
    "switchyard:stream": config.stream && override(stream, { consumers, preload: undefined }),
    "switchyard:notify": config.notify?.length ? config.notify : ["oncall@example.com"],
    "switchyard:mailFrom": config.mailFrom ?? "switchyard@example.com",
  };
  const changed = (more: Settings): StackFile => ({ ...file, config: override(file.config, { ...changes, ...more }) });
  const quotes = { ...QUOTES, handler: join(EXAMPLES, "quote.ts"), ...(!pooled && hosted(QUOTES.name)) };
  // First, since the last tier may take everything.
  const withQuotes = changed({ "switchyard:tiers": [quotes, ...tiers], "switchyard:remember": "1h" });
  // The tier is left out if its name is taken, or if a private network has no DNS zone for the outcomes table.
  const hasQuotes = tiers.length > 0 && readingOf(withQuotes).errors.length === 0;
  return { file: hasQuotes ? withQuotes : changed({}), hasQuotes };
}

// Keys in a stack file may be in any case.
function lookUp(settings: unknown, key: string): unknown {
  return Object.entries(isMap(settings) ? settings : {}).find(
    ([typed]) => typed.toLowerCase() === key.toLowerCase(),
  )?.[1];
}
