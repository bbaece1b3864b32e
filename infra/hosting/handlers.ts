import { join } from "node:path";
import type { Unchecked, UncheckedList } from "../config/partial";
import type { QueueConfig } from "../config/queue";
import { type CompiledHandler, compileHandler, HandlerError, PACKAGE_ROOT } from "./compile";
import { projectRoot } from "./project";

const EXAMPLES = { tier: "job-message.ts", consumer: "order-event.ts" };

type Kind = keyof typeof EXAMPLES;

/** The module that an app names, or else the example. */
export function handlerFor(
  kind: Kind,
  handler = join(PACKAGE_ROOT, "functions", "handlers", EXAMPLES[kind]),
): CompiledHandler {
  const compiled = compileHandler(projectRoot(), handler);
  if (compiled.exports.default || (kind === "consumer" && compiled.exports.batch)) return compiled;
  const other = kind === "consumer" ? ", or one that handles many as batch" : "";
  throw new HandlerError(
    `${handler} has no default export. Export the function that handles one item as its default${other}.`,
  );
}

/** Compiles the handlers that a list of apps names, so that their mistakes are reported with all the others. */
export function handlerMistakes(kind: Kind, apps: UncheckedList<{ handler: string }>, path: string): string[] {
  return (apps ?? []).flatMap((app, index) => mistakesIn(kind, app?.handler, `${path}[${index}]`));
}

export function queueHandlerMistakes({ tiers, pool }: Unchecked<QueueConfig>): string[] {
  return [...mistakesIn("tier", pool?.handler, "pool"), ...handlerMistakes("tier", tiers, "tiers")];
}

function mistakesIn(kind: Kind, handler: string | undefined, path: string): string[] {
  try {
    if (handler) handlerFor(kind, handler);
    return [];
  } catch (error) {
    if (!(error instanceof HandlerError)) throw error;
    return [`${path}.handler: ${error.message}`];
  }
}
