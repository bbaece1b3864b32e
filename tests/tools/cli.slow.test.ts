import { appendFileSync, chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { CredentialUnavailableError } from "@azure/identity";
import { ServiceBusError } from "@azure/service-bus";
import { RestError } from "@azure/storage-blob";
import { explain } from "../../tools/operate/explain";
import { TYPES } from "../../tools/plan/arm/kinds";
import { cli, folderWith, ROOT, stackFile, startCli } from "../helpers/project";

describe("plan --json, on the dev stack", () => {
  let clean, windows;
  beforeAll(async () => {
    const yaml = "Pulumi.dev.yaml";
    const handler = "functions/handlers/log-only.ts";
    const read = (name) => readFileSync(join(ROOT, name), "utf8");
    const copy = folderWith({
      [yaml]: `\uFEFF${read(yaml).replace("maxInstances: 100", 'maxInstances: "100"').replaceAll("\n", "\r\n\r\n")}`,
      [handler]: read(handler),
      "Pulumi.yaml": `\uFEFF${read("Pulumi.yaml").replaceAll("\n", "\r\n")}`,
      "infra/index.ts": `export = require(${JSON.stringify(join(ROOT, "infra"))});`,
    });
    [clean, windows] = await Promise.all([cli("plan", "--json"), cli("plan", "--json", "--config", join(copy, yaml))]);
  });

  test("prints JSON alone", () => {
    expect(clean.code).toEqual(0);
    expect(clean.stderr).toEqual("");
    expect(Object.keys(JSON.parse(clean.stdout).resources[0])).toEqual(["type", "name", "inputs", "protect"]);
  });

  test("has each tier's whole rule", () => {
    const rules = JSON.parse(clean.stdout).resources.filter(({ type }) => type === TYPES.rule);
    const { sqlFilter } = rules.find(({ inputs }) => inputs.subscriptionName === "highPriority").inputs;
    expect(sqlFilter.sqlExpression).toContain("SwitchyardTier IS NULL AND Priority IN ('High','high','HIGH')");
  });

  test("prices the stack as the manual does", () => {
    const { monthly, parts } = JSON.parse(clean.stdout).idleCost;
    const sender = parts.find(({ part }) => part === "Sender").monthly;
    const manual = readFileSync(join(ROOT, "docs", "cost.md"), "utf8");
    const [, whole, ofSender] = /comes to about \$(\d+)\. Of that, \$(\d+) is/.exec(manual).map(Number);
    expect(Math.abs(monthly / whole - 1)).toBeLessThan(0.1);
    expect(Math.round(sender)).toBe(ofSender);
  });

  test("prints the same for the file as Windows saves it", () => expect(windows).toEqual(clean));

  test("gives high the larger pool", () => {
    const [high, low] = ["high", "low"].map(
      (tier) =>
        JSON.parse(clean.stdout).resources.find(
          ({ type, name }) => type === TYPES.site && name === `messages-tier-${tier}`,
        ).inputs.functionAppConfig.scaleAndConcurrency.maximumInstanceCount,
    );
    expect(high).toBeGreaterThan(low);
  });
});

test("plan exits with 1 on a mandatory violation, and says how to mend it", async () => {
  const { code, stdout } = await cli(
    "plan",
    "--json",
    "--config",
    stackFile({ tiers: [{ name: "a", env: { DB: "Server=s;Password=p" } }] }),
  );
  expect(code).toEqual(1);
  expect(JSON.parse(stdout).violations).toEqual([
    {
      policy: "no-keys-in-settings",
      level: "mandatory",
      resource: "messages-tier-a",
      message: expect.stringMatching(/in DB.*Key Vault/),
    },
  ]);
});

test("plan shows people the tiers, the pool, the consumers and the ceilings", async () => {
  const config = {
    tiers: [{ name: "gold", weight: 3, match: { Plan: "pro" }, handler: "gold.ts" }, "low"],
    handler: "job.ts",
    scheduling: "weighted",
    pool: { alwaysReady: 2 },
    stream: { partitions: 1, consumers: [{ name: "orders", handler: "order.ts" }] },
  };
  const files = Object.fromEntries(
    ["gold", "job", "order"].map((name) => [`${name}.ts`, `export default () => "${name}";`]),
  );
  const { stdout } = await cli("plan", "--config", stackFile(config, files));
  for (const line of [
    /One weighted pool: up to 42 instances/,
    /gold, weight 3\n.*takes messages whose Plan is pro\n.*runs gold.ts/,
    /low, weight 1\n.*takes messages whose Priority is Low\n.*runs job.ts/,
    /orders, group orders\n.*runs order.ts\n.*up to 1 instance of 2048 MB, each partition in order, and 1 more for a redrive/,
    /45 cores/,
    /117 messages a second/,
    /Idle cost: about \$\d+ a month.*\n.*Service Bus: \$10, 1 Standard unit/,
    /Running cost: .*\n.*events-consumer-orders: \$137 a month, or \$34 with memoryMb: 512\n.*messages-pool: \$84 a month, always ready/,
  ])
    expect(stdout).toMatch(line);
});

test("every command's help has an example and --json, and loads no SDK", async () => {
  const commandsIn = (help) => [...help.matchAll(/^ {2}(?!help|switchyard)([a-z][a-z-]*)/gm)].map(([, name]) => name);
  const helpOf = async (...path) => (await cli(...path, "--help")).stdout;
  const paths = commandsIn(await helpOf()).map((name) => [name]);
  for (const path of paths) {
    const help = await helpOf(...path);
    expect(help).toContain(`Example:\n  switchyard ${path.join(" ")}`);
    if (help.includes("Commands:")) paths.push(...commandsIn(help).map((name) => [...path, name]));
    else expect(help).toContain("--json");
  }
  expect(paths.length).toBeGreaterThan(15);
  const run = startCli(["--help"], { env: { ...process.env, NODE_DEBUG: "module" } });
  await run.ended;
  expect(run.stderr.includes("commander")).toEqual(true);
  expect(/@azure|@pulumi|zod/.test(run.stderr)).toEqual(false);
});

test.each([
  ["no Pulumi", undefined, 1, /not on PATH: install it/],
  ["no stack", "echo \"error: no stack named 'dev' found\" >&2; exit 255", 2, /no stack dev: name one/],
  ["no Pulumi login", "echo 'error: PULUMI_ACCESS_TOKEN must be set for login' >&2; exit 255", 1, /run `pulumi login`/],
  ["nothing deployed", "echo {}", 1, /run `pulumi up --stack dev`/],
])("%s is one sentence with the fix", async (_name, script, code, message) => {
  const PATH = folderWith(script && { pulumi: `#!/bin/sh\n${script}\n` });
  if (script) chmodSync(join(PATH, "pulumi"), 0o755);
  const run = startCli(["status"], { env: { PATH } });
  expect(await run.ended).toEqual(code);
  expect(run.stderr.trim().split("\n")).toEqual([expect.stringMatching(message)]);
});

test.each([
  [new CredentialUnavailableError("Please run 'az login'"), /run `az login`/],
  [
    new RestError("no", { statusCode: 403, code: "AuthorizationPermissionMismatch" }),
    /add its object id to `operators`/,
  ],
  [new ServiceBusError("no", "UnauthorizedAccess"), /`operators`/],
  [new RestError("no", { statusCode: 403, code: "AuthorizationFailure" }), /private network/],
  [new TypeError("fetch failed", { cause: { code: "ENOTFOUND" } }), /cannot be reached/],
])("Azure's errors are explained (%#)", (error, message) => {
  expect(explain(error)).toMatch(message);
});

function inAnotherProject(line) {
  const project = `name: shop\nmain: ${JSON.stringify(join(ROOT, "infra"))}\n`;
  const path = stackFile({ tiers: ["high"] }, { "Pulumi.yaml": project });
  appendFileSync(path, `  ${line}\n`);
  return path;
}

test.each([
  [
    () => ["plan", "--config", inAnotherProject("protect: true")],
    /shop:protect is not read. Write it as switchyard:protect/,
  ],
  [
    () => ["dev", "--config", stackFile({}, { "Pulumi.yaml": "name: shop\n", "index.js": "exports.mine = 1;" })],
    /Only a program that exports `fromStackFile\(\)`/,
  ],
  [() => ["plan", "--stack", "nowhere"], /no stack file .*Pulumi.nowhere.yaml/],
  [() => ["plan", "--config", stackFile({ tier: ["high"] })], /tier is not a known key. The nearest is tiers/],
  [() => ["plan", "--colour"], /unknown option/],
  [() => ["drill", "outtage"], /nearest is outage/],
  [() => ["send", "high"], /either a body or --file/],
  [() => ["send", "high", "{}", "--rate", "0"], /above 0/],
  [() => ["poison", "list", "--older-than", "30"], /with its unit/],
  [() => ["rewind", "orders", "--to", "2027-01-31T09:00"], /time with its zone/],
])("bad input exits with 2 and no stack trace (%#)", async (args, message) => {
  const { code, stdout, stderr } = await cli(...args());
  expect(code).toEqual(2);
  expect(stdout).toEqual("");
  expect(stderr).toEqual(expect.stringMatching(message));
  expect(stderr).not.toMatch(/^\s+at /m);
});
