/** A drill's stack file and handlers, and how the demo changes a user's. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../infra/bundler/compile";
import { isMap } from "../../infra/config/fields";
import type { StackFile } from "../plan/stack-file";
import type { Drill, DrillOptions } from "./drill";
import type { Downstream } from "./rig/downstream";
import { POOL } from "./rig/traffic";

export type Settings = Readonly<Record<string, unknown>>;

export const PARTITIONS = 4;

/** An undefined change removes its key. Keys in a stack file may be in any case. */
export function override(settings: unknown, changes: Settings): Settings {
  const changed = Object.keys(changes).map((key) => key.toLowerCase());
  const kept = Object.entries(isMap(settings) ? settings : {}).filter(([key]) => !changed.includes(key.toLowerCase()));
  return Object.fromEntries([...kept, ...Object.entries(changes).filter(([, value]) => value !== undefined)]);
}

export function stackFileOf(
  drill: Drill,
  root: string,
  downstream: Downstream,
  { mode, base }: DrillOptions,
): StackFile {
  const { tiers, consumers, scheduling, pool, successor, remember, forwards, newborn } =
    mode === "pool" ? pooled(drill) : drill;
  const urlFor = (name: string): string =>
    name === successor ? downstream.urlFor(consumers?.[0]?.name ?? "") + name : downstream.urlFor(name);
  const hosted = (name: string, app: Drill["pool"]): object => ({
    ...(forwards ? { forward: urlFor(name) } : { handler: "handler.ts" }),
    ...app,
    env: { ...app?.env, DOWNSTREAM_URL: urlFor(name) },
  });
  const changes = {
    "switchyard:handler": undefined,
    "switchyard:schedules": undefined,
    "switchyard:sender": undefined,
    "switchyard:tiers": scheduling ? tiers : tiers?.map((tier) => hosted(tier.name, tier)),
    "switchyard:scheduling": scheduling,
    "switchyard:pool": scheduling && hosted(POOL, pool),
    "switchyard:remember": remember,
    "switchyard:stream": consumers && {
      partitions: PARTITIONS,
      consumers: consumers.map((each) => ({ ...hosted(each.name, each), ...(mode === "key" && { order: mode }) })),
    },
    "switchyard:notify": ["oncall@example.com"],
    "switchyard:mailFrom": "switchyard@example.com",
    "switchyard:webhook": "https://hooks.example.com/drill",
  };
  const config = override({ "azure-native:location": "westeurope", ...base }, changes);
  return { stack: "drill", root, config, ...(newborn && { now: new Date().toISOString() }) };
}

/** The first tier's app becomes the pool. */
function pooled(drill: Drill): Drill {
  const { maxInstances, concurrency, breaker, env } = drill.tiers?.[0] ?? {};
  const tiers = drill.tiers?.map(({ maxInstances, concurrency, breaker, env, ...tier }) => tier);
  return { ...drill, scheduling: "strict", pool: { maxInstances, concurrency, breaker, env }, tiers };
}

export function writeHandler(path: string, fixed: boolean, { mode }: DrillOptions): void {
  const source = JSON.stringify(join(PACKAGE_ROOT, "tools/drills/handlers/handler"));
  writeFileSync(
    path,
    `import { drillHandler } from ${source};\nconst handle = drillHandler(${String(fixed)});\nexport { handle as default${mode === "batch" ? ", handle as batch" : ""} };\n`,
  );
}
