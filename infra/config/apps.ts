import type { AppConfig } from "./app";
import { report, type Reporter } from "./fields";
import type { UncheckedList } from "./partial";

/** What must hold for a list of tiers or of consumers. */
export function checkApps(apps: UncheckedList<AppConfig & { name: string }>, path: string[], reporter: Reporter): void {
  apps?.forEach((app, index) => {
    const { name, alwaysReady = 0, maxInstances = Infinity } = app ?? {};
    if (name && apps.findIndex((other) => other?.name === name) < index) {
      report(reporter, [...path, index, "name"], `is "${name}" a second time. Give each its own name.`);
    }
    if (alwaysReady > maxInstances) {
      report(
        reporter,
        [...path, index, "alwaysReady"],
        `is ${alwaysReady}. Use at most maxInstances, which is ${maxInstances}.`,
      );
    }
  });
}
