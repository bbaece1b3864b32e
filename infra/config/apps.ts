import { APP_DEFAULTS, type GivenApp } from "./app";
import { report, type Reporter } from "./fields";
import type { Unchecked, UncheckedList } from "./partial";

export function checkApp(app: Unchecked<GivenApp> | undefined, path: PropertyKey[], reporter: Reporter): void {
  const { alwaysReady = 0, maxInstances = APP_DEFAULTS.maxInstances } = app ?? {};
  if (alwaysReady > maxInstances)
    report(
      reporter,
      [...path, "alwaysReady"],
      `is ${alwaysReady}. Use at most maxInstances, which is ${maxInstances}.`,
    );
}

/** What must hold for a list of tiers or of consumers. */
export function checkApps(apps: UncheckedList<GivenApp & { name: string }>, path: string[], reporter: Reporter): void {
  apps?.forEach((app, index) => {
    const name = app?.name;
    if (name && apps.findIndex((other) => other?.name === name) < index) {
      report(reporter, [...path, index, "name"], `is "${name}" a second time. Give each its own name.`);
    }
    checkApp(app, [...path, index], reporter);
  });
}
