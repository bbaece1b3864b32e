import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { unzipSync } from "fflate";
import { MARK_VERSION } from "../../functions/contract/draining";
import { SETTINGS } from "../../functions/contract/settings";
import { CODE_DEPLOYMENT, CREATION_TIME, TYPES } from "../../tools/plan/arm/kinds";
import { startEngine } from "./engine";
import { watchRouting } from "./routing-watch";

// Each test takes the stack as the one before left it.
let engine, routing;
const orders = { name: "orders", handler: "handler.ts" };
const night = { name: "night", handler: "handler.ts", window: { from: "02:00", to: "03:00" } };
const configure = (consumers, more = {}, location = undefined) =>
  engine.configure({ tiers: [night], ...(consumers && { stream: { consumers } }), ...more }, location);
const siteOf = (app) => engine.arm.all(TYPES.site).find(({ id }) => id.match(`-${app}-\\w{8}$`));
const settingsOf = (app) =>
  JSON.parse(siteOf(app).inputs.siteConfig.appSettings.find(({ name }) => name === SETTINGS).value);
const codeOf = (app) => {
  const { hash } = engine.sites.uploads.findLast(({ site }) => site === siteOf(app).outputs.name);
  const files = unzipSync(readFileSync(join(engine.root, ".switchyard", "bundles", `${hash}.zip`)));
  return {
    script: Buffer.from(files["handler.ts.cjs"] ?? "").toString(),
    host: JSON.parse(Buffer.from(files["host.json"])),
  };
};

async function up(options) {
  const steps = await engine.run("up", options);
  expect(routing.settle()).toEqual([]);
  return steps;
}

beforeAll(async () => {
  engine = await startEngine("stream", { "handler.ts": "export default () => 'first';" });
  routing = watchRouting(engine);
});

afterAll(() => engine.close());

test("a first up that fails twice, at a role and at a code deployment, is completed by the next", async () => {
  configure([orders]);
  let roles = 0;
  engine.hooks.before = (verb, urn) => {
    if (urn.includes(TYPES.roleAssignment) && ++roles === 9) throw new Error("Azure is having a bad day");
  };
  expect((await engine.attempt("up")).error).toContain("bad day");
  engine.sites.refusesUploads = true;
  expect((await engine.attempt("up")).error).toContain("The upload failed: 400");
  engine.sites.refusesUploads = false;
  await up();
  expect(new Set(engine.sites.uploads.map(({ site }) => site)).size).toBe(4);
  expect(await engine.run("preview")).toEqual([]);
});

test("a change that would replace everything, or that Azure refuses, is stopped with its reason", async () => {
  const before = routing.counts.operations;
  configure([orders], { sku: "premium", network: "private", resourceGroup: "other" }, "North Europe");
  for (const operation of ["preview", "up"]) {
    const { error } = await engine.attempt(operation);
    for (const reason of [
      "location was swedencentral, and is now northeurope. Azure cannot move",
      "sku was standard, and is now premium. Azure refuses",
      "network was public, and is now private",
      "resourceGroup was",
    ])
      expect(error).toContain(reason);
  }
  configure(undefined, { stream: { partitions: 8, consumers: [{ ...orders, group: "other" }] } });
  expect((await engine.attempt("preview")).error).toMatch(
    /partitions was 4, and is now 8.*group of orders was orders/s,
  );
  configure(undefined);
  expect((await engine.attempt("preview")).error).toContain("consumer orders is being removed");
  expect(routing.counts.operations).toBe(before);
});

test("a shorter retention is refused while it would expire unread events, unless that is meant", async () => {
  const hours = () => engine.arm.all(TYPES.hub)[0].inputs.retentionDescription.retentionTimeInHours;
  const keepFor = (retention, more) => configure(undefined, { stream: { retention, consumers: [orders] }, ...more });
  const behindBy = (minutes) =>
    engine.sites.marks.set("poison-events-consumer-orders", {
      finished: new Date(Date.now() - minutes * 60_000).toISOString(),
    });

  behindBy(300);
  keepFor("1h", { protect: true });
  for (const operation of ["preview", "up"])
    expect((await engine.attempt(operation)).error).toMatch(
      /retention is being shortened to 1h, but the consumer orders may have unread events.*add unread\/orders to discard/s,
    );
  expect(hours()).toBe(168);

  keepFor("1d");
  await up();
  expect(hours()).toBe(24);

  keepFor("1h", { discard: ["unread/orders"] });
  await up();
  expect(hours()).toBe(1);

  engine.sites.marks.clear();
  configure([orders]);
  await up();
  expect(hours()).toBe(168);
});

test.each([false, true])(
  "an open breaker and a shut window stay so, and get the new code (refresh: %s)",
  async (refresh) => {
    const stopped = ["orders", "night"].map((app) => siteOf(app));
    for (const { outputs } of stopped) engine.sites.stopped.add(outputs.name);
    engine.hooks.drift = (id) =>
      stopped.some((site) => site.id === id)
        ? { state: "Stopped" }
        : /\/poison-[^/]+$/.test(id)
          ? { metadata: { holds: "x" } }
          : {};
    writeFileSync(join(engine.root, "handler.ts"), `export default () => 'refresh ${refresh}';`);
    configure([orders]);
    // Neither the sites nor the tables that hold their state are written.
    expect((await up({ refresh })).map(({ op, type }) => `${op} ${type}`)).toEqual(
      Array(2).fill(`update ${CODE_DEPLOYMENT}`),
    );
    for (const app of ["orders", "night"]) expect(codeOf(app).script).toContain(`refresh ${refresh}`);
    expect(engine.sites.stopped).toEqual(new Set(stopped.map(({ outputs }) => outputs.name)));
  },
);

describe("a migration", () => {
  const next = { name: "next", handler: "handler.ts", startFrom: "orders" };
  const audit = { name: "audit", startFrom: "now", shadow: true };
  let start;

  test("shadows start from the old one's checkpoints, or from a moment", async () => {
    configure([orders, { ...next, shadow: true }, audit]);
    const began = new Date().toISOString();
    await up();
    expect(settingsOf("next")).toMatchObject({ shadow: true, inheritsFrom: "orders" });
    start = codeOf("audit").host.extensions.eventHubs.initialOffsetOptions;
    expect(start.type).toEqual("fromEnqueuedTime");
    expect(start.enqueuedTimeUtc >= began).toEqual(true);
  });

  test("in one change, the old one ends only after the new one is promoted; the moment stays", async () => {
    configure([{ ...orders, draining: true }, next, audit]);
    const steps = (await up()).map(({ type, name }) => `${type} ${name}`);
    const promoted = steps.indexOf(`${TYPES.site} events-consumer-next`);
    expect(promoted >= 0).toEqual(true);
    expect(steps.indexOf(`${CREATION_TIME} events-consumer-orders-end`) > promoted).toEqual(true);
    expect(settingsOf("next").shadow).toBeUndefined();
    expect(Date.parse(settingsOf("orders").drainsAt)).toBeGreaterThan(Date.now());
    expect(steps.filter((step) => step.includes("audit"))).toEqual([]);
  });

  test("the old one goes once it is empty, and a shadow at any time", async () => {
    configure([{ ...next, startFrom: undefined }]);
    expect((await engine.attempt("preview")).error).toMatch(/orders .*the watcher has not looked/);
    engine.sites.marks.set("poison-events-consumer-orders", {
      holds: "nothing",
      checked: new Date().toISOString(),
      version: MARK_VERSION,
    });
    await up();
    expect(engine.arm.all(TYPES.consumerGroup).map(({ outputs }) => outputs.name)).toEqual(["next"]);
  });
});

test("discard removes what may hold work", async () => {
  configure(undefined, { discard: ["next"] });
  await up();
  expect(engine.arm.all(TYPES.hub)).toEqual([]);
});
