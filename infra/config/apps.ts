/** The checks across an app's keys, which tiers, pools and consumers share. */
import { APP_DEFAULTS, type GivenApp } from "./app";
import { checkNames, type Report, type Unchecked, type UncheckedList, under } from "./fields";
import { checkWait, sizeFor } from "./rate";

export function checkApp(app: Unchecked<GivenApp>, report: Report, { isPool = false } = {}): void {
  if ("forward" in app && "handler" in app) report(["forward"], "is set, but so is handler. Keep one.");
  // A pool that forwards may still have tiers with handlers.
  const runsCode = isPool || !("forward" in app) || "handler" in app || "preload" in app;
  for (const key of ["include", "external", "sendsTo"] as const)
    if (!runsCode && app[key]?.length) report([key], "has no effect, since forward runs no code of yours. Remove it.");

  const { alwaysReady = 0, maxInstances = APP_DEFAULTS.maxInstances } = app;
  if (alwaysReady > maxInstances)
    report(["alwaysReady"], `is ${alwaysReady}. Use at most maxInstances, which is ${maxInstances}.`);
}

/** What must hold for a list of tiers or of consumers. */
export function checkApps(apps: UncheckedList<GivenApp & { name: string; draining: boolean }>, report: Report): void {
  checkNames(apps, report);
  apps?.forEach((app = {}, index) => {
    if (app.draining && app.paused)
      report([index, "draining"], "is set, but so is paused, so it would never empty. Remove one.");
    checkApp(app, under(report, index));
  });
}

/** For a tier's own app, or a pool. */
export function checkSlots(app: Unchecked<GivenApp> | undefined, report: Report): void {
  if (!app?.rate) return;
  const { maxInstances, concurrency } = sizeFor({ ...app, rate: app.rate }, APP_DEFAULTS);
  const instances = maxInstances + (app.alwaysReady ?? 0);
  const why = `the app's instances (${instances}), with a concurrency of ${concurrency},`;
  checkWait(app.rate, { held: instances * concurrency, why, remedy: "Lower maxInstances or concurrency" }, report);
}

/** For a consumer. Each partition has an event waiting, or one for each key that it runs. */
export function checkPartitions(
  app: Unchecked<GivenApp & { order: string }>,
  partitions: number,
  report: Report,
): void {
  if (!app.rate) return;
  const keys = app.order === "key" ? sizeFor({ ...app, rate: app.rate }, APP_DEFAULTS).concurrency : 1;
  const why = `the partitions (${partitions})${keys > 1 ? `, with a concurrency of ${keys},` : ""}`;
  const remedy = keys > 1 ? "Lower concurrency" : "Use fewer partitions";
  checkWait(app.rate, { held: partitions * keys, why, remedy }, report);
}
