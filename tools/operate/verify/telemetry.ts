import { tiersOf } from "../holders";
import { waitFor } from "../pace";
import type { Target } from "../target";
import { type Check, checked } from "./check";

/** The alerts and the scaler fail silently, so these look at what they leave in the logs. */
export async function telemetryChecks(target: Target, patienceMs: number): Promise<Check[]> {
  const watchers = [target.outputs.messages, target.outputs.events].flatMap((system) => system?.watcher ?? []);
  let rounds = new Map<string, number>();
  await waitFor(patienceMs, async () => {
    rounds = await target.ask("rounds");
    return watchers.every((watcher) => rounds.has(watcher));
  });
  const checks = watchers.map((watcher) =>
    checked(
      `${watcher} finishes its rounds, and its logs arrive`,
      !rounds.has(watcher) &&
        "Application Insights has none from the last 15 minutes, so no alert can fire. New roles and logs take up to ten minutes; after that, look at the watcher's exceptions.",
    ),
  );
  if (!target.outputs.messages) return checks;
  const warned = await target.ask("blindScalers");
  const blind = [...new Set(tiersOf(target.outputs).map(({ app }) => app))].filter((app) => warned.has(app));
  return [
    ...checks,
    checked(
      "No app has said that it cannot read its backlog",
      blind.length > 0 &&
        `${blind.join(", ")} scales in small steps. Reader on the topic is not enough: add Azure Service Bus Data Owner on it under roles.`,
    ),
  ];
}
