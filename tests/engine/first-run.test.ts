/** The first run's own project, deployed and destroyed by the real CLI. Its checks run in the local tests. */
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { az } from "../../infra/hosting/deploy/azure-cli";
import { deployed } from "../../tools/checks/first-run";
import { onAzure } from "../../tools/checks/throwaway/hosts";
import { Project } from "../../tools/checks/throwaway/project";
import { TYPES } from "../../tools/plan/arm/kinds";
import { startEngine } from "./engine";
import { serveLanguageHost } from "./language-host";

jest.mock("../../infra/hosting/deploy/azure-cli", () => ({ az: jest.fn() }));

const OPERATOR = { id: "11111111-2222-3333-4444-555555555555", type: "User" };

let engine, language, project, host, noted;
const note = ({ check, result, detail }) => noted.push({ check, result, detail });

beforeEach(async () => {
  engine = await startEngine("unused", {});
  project = new Project(join(engine.root, ".switchyard", "first-run"));
  project.write("swedencentral", OPERATOR);
  language = await serveLanguageHost(project.root, engine.env);
  const pulumi = String(execFileSync("sh", ["-c", "command -v pulumi"])).trim();
  const client = `[ "$1" = up ] && set -- "$@" --client 127.0.0.1:${language.port}`;
  writeFileSync(join(engine.root, "bin", "pulumi"), `#!/bin/sh\n${client}\nexec "${pulumi}" "$@"\n`, { mode: 0o755 });
  const { PULUMI_CONFIG_PASSPHRASE, ...env } = engine.env;
  const list = async () =>
    engine.arm
      .all(TYPES.resourceGroup)
      .map(({ inputs }) => ({ name: inputs.resourceGroupName, tags: inputs.tags, properties: {} }));
  host = onAzure(project, { operator: OPERATOR, subscription: { id: "subscription", list } }, () => {}, env);
  noted = [];
  az.mockClear();
});

afterEach(() => {
  language.close();
  engine.close();
});

test("a first run deploys its stack, ships one tier's new code, and destroys it all after a failure", async () => {
  const seen = {};
  await deployed(host, note, new Promise(() => {}), async () => {
    seen.sites = engine.arm.all(TYPES.site).length;
    seen.grants = engine.arm.all(TYPES.roleAssignment).some(({ inputs }) => inputs.principalId === OPERATOR.id);
    engine.sites.uploads.length = 0;
    project.nextRelease();
    await host.deploy();
    seen.uploads = engine.sites.uploads.map(({ site }) => site);
    throw new Error("a scenario broke");
  });
  expect(noted).toEqual([
    { check: "The stack is deployed", result: "ok" },
    { check: "The run comes to its end", result: "failed", detail: "a scenario broke" },
    { check: "The stack is destroyed", result: "ok" },
    { check: "Nothing is left behind", result: "ok" },
  ]);
  expect(seen).toEqual({ sites: 6, grants: true, uploads: [expect.stringContaining("-low-")] });
  expect(engine.arm.all()).toEqual([]);
  expect(az).not.toHaveBeenCalled();
});

test("an interruption does not wait for the deployment, and has the one group deleted that holds it all", async () => {
  const interrupted = new Promise((resolve) => {
    engine.hooks.after = () => void (engine.arm.all(TYPES.site).length > 0 && resolve());
  });
  await deployed(host, note, interrupted, async () => {});

  const [{ id, inputs }] = engine.arm.all(TYPES.resourceGroup);
  expect(noted).toEqual([
    { check: "The run comes to its end", result: "failed", detail: "It was interrupted." },
    { check: "Nothing is left behind", result: "ok", detail: expect.stringContaining(inputs.resourceGroupName) },
  ]);
  expect(az.mock.calls).toEqual([expect.arrayContaining(["delete", inputs.resourceGroupName, "--no-wait"])]);
  const outside = engine.arm.all().filter((each) => each.type.startsWith("azure-native:") && !each.id.startsWith(id));
  expect(outside.filter(({ type }) => type !== TYPES.roleDefinition)).toEqual([]);
});
