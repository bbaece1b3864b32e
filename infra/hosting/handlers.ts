import { join } from "node:path";
import type { AppConfig } from "../config/app";
import type { UncheckedList } from "../config/partial";
import { compileApp, type Compiled, HandlerError, PACKAGE_ROOT } from "./compile";
import { projectRoot } from "./project";

const EXAMPLES = { tier: "job-message.ts", consumer: "order-event.ts" };

export function compileHandler(trigger: keyof typeof EXAMPLES, handler: string | undefined): Compiled {
  return compileApp(projectRoot(), trigger, handler ?? join(PACKAGE_ROOT, "functions", "handlers", EXAMPLES[trigger]));
}

/** Compiles the handlers that a list of apps names, so that their mistakes are reported with all the others. */
export function handlerMistakes(
  trigger: keyof typeof EXAMPLES,
  apps: UncheckedList<AppConfig>,
  path: string,
): string[] {
  return (apps ?? []).flatMap((app, index) => {
    try {
      if (app?.handler) compileHandler(trigger, app.handler);
      return [];
    } catch (error) {
      if (!(error instanceof HandlerError)) throw error;
      return [`${path}[${index}].handler: ${error.message}`];
    }
  });
}
