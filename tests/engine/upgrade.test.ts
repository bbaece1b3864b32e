/** The changelog's upgrade steps, on stacks that the real earlier releases have deployed. It needs the repository's history. */
import { join } from "node:path";
import { NOTHING } from "../../functions/contract/draining";
import { EXTRA_TICKET } from "../../functions/contract/routing";
import { CHANGE_GUARD } from "../../infra/facts/types";
import { deployedOutputs } from "../../tools/operate/deployed";
import { CODE_DEPLOYMENT, TYPES } from "../../tools/plan/arm/kinds";
import { checkOut } from "../helpers/project";
import { THEIRS } from "../helpers/theirs";
import { RELEASES } from "../helpers/upgrade";
import { startEngine } from "./engine";
import { watchRouting } from "./routing-watch";

const FILES = { "handler.ts": "export default () => {};" };
const stream = { consumers: [{ name: "orders", handler: "handler.ts" }] };
// Its tiers ran an example, since they name no handler.
const BEFORE = { tiers: ["high", "low"], handler: undefined, stream, protect: true, notify: ["oncall@example.com"] };
const AFTER = { ...BEFORE, handler: "handler.ts" };

const STEPS_ON_STORES = [
  { op: "create", type: TYPES.table, name: "events-consumer-orders-parking" },
  // Their maxDeliveryCount, which Azure changes in place.
  { op: "update", type: TYPES.subscription, name: "messages-highPriority" },
  { op: "update", type: TYPES.subscription, name: "messages-lowPriority" },
  { op: "create", type: TYPES.table, name: "messages-tier-high-parking" },
  { op: "create", type: TYPES.table, name: "messages-tier-low-parking" },
];

function stepsOnStores(steps) {
  return steps
    .filter(({ type }) => /:(servicebus|eventhub|storage):/.test(type))
    .sort((a, b) => a.name.localeCompare(b.name));
}

/** The model refuses two things that 0.2.0 did, as Azure may: alerts before any logs, and a setting for Windows. */
async function leniently({ arm, conditions }, deploy) {
  conditions.hasTelemetry = true;
  const create = arm.create.bind(arm);
  const spy = jest.spyOn(arm, "create").mockImplementation((type, inputs) => {
    if (type !== TYPES.site) return create(type, inputs);
    const { netFrameworkVersion, localMySqlEnabled, ...siteConfig } = inputs.siteConfig;
    return create(type, { ...inputs, siteConfig });
  });
  return deploy().finally(() => spy.mockRestore());
}

test("an up from 0.2.0 replaces nothing that holds work, and stopped apps get the new code and stay stopped", async () => {
  const engine = await startEngine("upgrade", FILES);
  try {
    const routing = watchRouting(engine);
    engine.configure(BEFORE);
    const created = await leniently(engine, () =>
      engine.run("up", { program: join(checkOut(RELEASES["0.2.0"]), "infra") }),
    );
    expect(created.filter(({ type }) => type === TYPES.site)).toHaveLength(5);
    routing.settle();
    const stopped = engine.arm
      .all(TYPES.site)
      .map(({ outputs }) => outputs.name)
      .filter((name) => /-(high|orders)-\w{8}$/.test(name));
    expect(stopped).toHaveLength(2);
    for (const name of stopped) engine.sites.stopped.add(name);
    const uploadsBefore = engine.sites.uploads.length;

    expect((await engine.attempt("up")).error).toMatch(/tiers\[0\].handler is missing/);
    engine.configure(AFTER);
    const steps = await engine.run("up");

    // A rule holds no work, and the routing is checked after every step.
    const others = steps.filter(({ type }) => type !== TYPES.rule);
    expect(stepsOnStores(others)).toEqual(STEPS_ON_STORES);
    expect(others.filter(({ op, type }) => /delete|replace/.test(op) && type !== TYPES.roleAssignment)).toEqual([]);
    // Until it is replaced, the old rule of `unrouted` would take a pool's tickets. This stack has no pool.
    expect(routing.settle().filter((fault) => !fault.includes(EXTRA_TICKET))).toEqual([]);
    expect(routing.takersOf({ SwitchyardTier: EXTRA_TICKET })).toEqual([]);
    expect(new Set(engine.sites.uploads.slice(uploadsBefore).map(({ site }) => site)).size).toBe(5);
    expect(engine.sites.stopped).toEqual(new Set(stopped));
    expect(await engine.run("preview")).toEqual([]);
  } finally {
    engine.close();
  }
});

test("an up from a public 0.3.0 only adds and updates, and a stopped app gets the new code and stays stopped", async () => {
  const engine = await startEngine("public", FILES);
  try {
    const routing = watchRouting(engine);
    engine.configure({ ...AFTER, remember: "1d" });
    await engine.run("up", { program: join(checkOut(RELEASES["0.3.0"]), "infra") });
    routing.settle();
    const stopped = engine.arm
      .all(TYPES.site)
      .map(({ outputs }) => outputs.name)
      .filter((name) => /-high-\w{8}$/.test(name));
    expect(stopped).toHaveLength(1);
    engine.sites.stopped.add(stopped[0]);
    const uploadsBefore = engine.sites.uploads.length;

    const steps = await engine.run("up");

    const marks = { op: "create", type: TYPES.table, name: "messages-marks" };
    expect(stepsOnStores(steps)).toEqual(stepsOnStores([...STEPS_ON_STORES, marks]));
    expect(steps.filter(({ op }) => /delete|replace/.test(op))).toEqual([]);
    expect(routing.settle()).toEqual([]);
    expect(new Set(engine.sites.uploads.slice(uploadsBefore).map(({ site }) => site)).size).toBe(5);
    expect(engine.sites.stopped).toEqual(new Set(stopped));
    expect(await engine.run("preview")).toEqual([]);
  } finally {
    engine.close();
  }
});

test("an up from a private 0.3.0 replaces nothing, and no app gets the new code before it can reach its table", async () => {
  const engine = await startEngine("private", FILES);
  try {
    const config = {
      ...AFTER,
      sku: "premium",
      network: THEIRS.network,
      tiers: ["high", { name: "low", draining: true }],
    };
    const dnsZones = THEIRS.network.dnsZones.filter((id) => !id.includes(".table."));
    const asItWas = { ...config, network: { ...THEIRS.network, dnsZones } };
    engine.configure(asItWas);
    await engine.run("up", { program: join(checkOut(RELEASES["0.3.0"]), "infra") });
    const uploadsBefore = engine.sites.uploads.length;
    expect((await engine.attempt("preview")).error).toMatch(/dnsZones lacks privatelink.table.core.windows.net/);

    engine.configure(config);
    let uploadsAtEndpoint;
    engine.hooks.after = () => {
      const groups = engine.arm.all(TYPES.zoneGroup).filter(({ id }) => id.includes("-data-table-"));
      if (groups.length > 0) uploadsAtEndpoint ??= engine.sites.uploads.length;
    };
    const steps = await engine.run("up");

    expect(stepsOnStores(steps)).toEqual(STEPS_ON_STORES);
    expect(steps.filter(({ op }) => /delete|replace/.test(op))).toEqual([]);
    expect(uploadsAtEndpoint).toBe(uploadsBefore);
    expect(new Set(engine.sites.uploads.slice(uploadsBefore).map(({ site }) => site)).size).toBe(5);
  } finally {
    engine.close();
  }
});

test("an up from 0.4.0 only updates, and comes before the new commands and before a drained tier's removal", async () => {
  const engine = await startEngine("keys", FILES);
  const locate = () => {
    const environment = jest.replaceProperty(process, "env", engine.env);
    return deployedOutputs({ stack: "keys", cwd: engine.root, secrets: false }).finally(() => environment.restore());
  };
  try {
    const routing = watchRouting(engine);
    const config = { ...AFTER, remember: "1d", tiers: ["high", { name: "low", draining: true }] };
    engine.configure(config);
    await engine.run("up", { program: join(checkOut(RELEASES["0.4.0"]), "infra") });
    routing.settle();
    const namesOfResources = () => engine.arm.all().map(({ id }) => id);
    const namesBefore = namesOfResources();
    const uploadsBefore = engine.sites.uploads.length;
    await expect(locate()).rejects.toThrow("run `pulumi up --stack keys`");

    const mark = { holds: NOTHING, checked: new Date().toISOString(), version: "2" };
    engine.sites.marks.set("poison-messages-tier-low", mark);
    engine.configure({ ...config, tiers: ["high"] });
    expect((await engine.attempt("preview")).error).toMatch(/tier low .* from another version of Switchyard/);

    engine.configure(config);
    const steps = await engine.run("up");

    expect(steps.filter(({ op }) => op !== "update")).toEqual([]);
    expect(new Set(steps.map(({ type }) => type))).toEqual(
      new Set([TYPES.site, CODE_DEPLOYMENT, TYPES.queryRule, CHANGE_GUARD]),
    );
    expect(namesOfResources().sort()).toEqual(namesBefore.sort());
    expect(routing.settle()).toEqual([]);
    expect(new Set(engine.sites.uploads.slice(uploadsBefore).map(({ site }) => site)).size).toBe(5);
    expect(await engine.run("preview")).toEqual([]);
    expect(await locate()).toHaveProperty("messages");
  } finally {
    engine.close();
  }
});
