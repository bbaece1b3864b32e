import { join } from "node:path";
import type { GivenApp } from "../config/app";
import type { Unchecked, UncheckedList } from "../config/partial";
import type { QueueConfig } from "../config/queue";
import { type CompiledHandler, compileHandler, HandlerError, PACKAGE_ROOT } from "./compile";
import { externalFiles } from "./external";
import { includedFiles } from "./included";
import { projectRoot } from "./project";
import type { Files } from "./zip";

const EXAMPLES = { tier: "job-message.ts", consumer: "order-event.ts" };

type Kind = keyof typeof EXAMPLES;
type Source = Unchecked<Pick<GivenApp, "handler" | "include" | "external">>;

/** The module that an app names, or else its pool's, or else the example. */
export function handlerFor(kind: Kind, app: Source, pool: Source = {}): CompiledHandler {
  const handler = app.handler ?? pool.handler ?? join(PACKAGE_ROOT, "functions", "handlers", EXAMPLES[kind]);
  const compiled = compileHandler(projectRoot(), handler, listed([app, pool], "external"));
  if (compiled.exports.default || (kind === "consumer" && compiled.exports.batch)) return compiled;
  const other = kind === "consumer" ? ", or one that handles many as batch" : "";
  throw new HandlerError(
    `${handler} has no default export. Export the function that handles one item as its default${other}.`,
  );
}

/** What these ship beside their handlers. */
export function filesFor(...apps: Source[]): Files {
  return {
    ...includedFiles(projectRoot(), listed(apps, "include")),
    ...externalFiles(projectRoot(), listed(apps, "external")),
  };
}

/** Builds what a list of apps names, so that its mistakes are reported with all the others. */
export function handlerMistakes(kind: Kind, apps: UncheckedList<Source>, path: string, pool?: Source): string[] {
  return (apps ?? []).flatMap((app, index) => mistakesIn(kind, app ?? {}, `${path}[${index}]`, pool));
}

export function queueHandlerMistakes({ tiers, pool }: Unchecked<QueueConfig>): string[] {
  return [...mistakesIn("tier", pool ?? {}, "pool"), ...handlerMistakes("tier", tiers, "tiers", pool)];
}

function mistakesIn(kind: Kind, app: Source, path: string, pool?: Source): string[] {
  const steps = {
    handler: () => app.handler && handlerFor(kind, app, pool),
    include: () => filesFor({ include: app.include }),
    external: () => filesFor({ external: app.external }),
  };
  return Object.entries(steps).flatMap(([key, step]) => {
    try {
      step();
      return [];
    } catch (error) {
      if (!(error instanceof HandlerError)) throw error;
      return [`${path}.${key}: ${error.message}`];
    }
  });
}

// An entry that was a mistake is missing, and reported already.
function listed(apps: readonly Source[], key: "include" | "external"): string[] {
  return [...new Set(apps.flatMap((app) => app[key] ?? []).filter(Boolean))].sort();
}
