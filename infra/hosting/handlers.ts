import { join } from "node:path";
import type { QueueConfig } from "../config/queue";
import type { Unchecked, UncheckedList } from "../config/partial";
import { compileApp, type Compiled, HandlerError, PACKAGE_ROOT } from "./compile";
import { projectRoot } from "./project";

const EXAMPLES = { tier: "job-message.ts", consumer: "order-event.ts" };

type Kind = keyof typeof EXAMPLES;

export function handlerOrExample(kind: Kind, handler: string | undefined): string {
  return handler ?? join(PACKAGE_ROOT, "functions", "handlers", EXAMPLES[kind]);
}

export function compileHandler(kind: Kind, handler: string | undefined): Compiled {
  return compileApp(projectRoot(), kind, handlerOrExample(kind, handler));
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
    if (handler) compileHandler(kind, handler);
    return [];
  } catch (error) {
    if (!(error instanceof HandlerError)) throw error;
    return [`${path}.handler: ${error.message}`];
  }
}
