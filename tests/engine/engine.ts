/** The real Pulumi CLI with a file backend, in a project folder of its own, against stand-ins for Azure. */
import { execFile, execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import { chmodSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { globSync } from "tinyglobby";
import { parse, stringify } from "yaml";
import { Arm } from "../../tools/plan/arm/arm";
import { nodeOptions } from "../../tools/processes";
import { fakeAz } from "../helpers/fake-az";
import { withHandlers } from "../helpers/handlers";
import { folderWith, ROOT } from "../helpers/project";
import { azureConditions } from "./conditions";
import { serveProvider } from "./provider";
import { serveSites } from "./sites";

/** `project` is a folder that has its own program and packages. */
export async function startEngine(stack, files, project = undefined) {
  const arm = new Arm();
  const hooks = { before() {}, after() {}, drift: () => ({}) };
  const conditions = azureConditions(arm);
  const [sites, azure, random] = await Promise.all([
    serveSites(arm, conditions),
    serveProvider(arm, "3.28.0", hooks, conditions),
    serveProvider(arm, "4.21.6", hooks, conditions),
  ]);
  const root = folderWith(
    {
      "bin/az": fakeAz(sites.url),
      // With no language host, the engine starts a policy pack through this name.
      "bin/pulumi-analyzer-policy-nodejs": `#!/bin/sh\nexec "${process.execPath}" "${require.resolve("@pulumi/pulumi/cmd/run-policy-pack")}" "$@"\n`,
      "backend/.keep": "",
      ...(!project && {
        "Pulumi.yaml": readFileSync(join(ROOT, "Pulumi.yaml")),
        "infra/index.ts": `export = require(${JSON.stringify(join(ROOT, "infra"))});`,
      }),
      ...files,
    },
    project,
  );
  for (const name of ["az", "pulumi-analyzer-policy-nodejs"]) chmodSync(join(root, "bin", name), 0o755);
  if (!project) symlinkSync(join(ROOT, "node_modules"), join(root, "node_modules"));

  const env = {
    // The SDK ships the launcher of dynamic providers.
    PATH: [join(root, "bin"), join(root, "node_modules", "@pulumi", "pulumi"), process.env.PATH].join(delimiter),
    HOME: root,
    NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
    PULUMI_HOME: join(root, "home"),
    PULUMI_BACKEND_URL: `file://${join(root, "backend")}`,
    PULUMI_CONFIG_PASSPHRASE: "test",
    PULUMI_SKIP_UPDATE_CHECK: "true",
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
    PULUMI_DEBUG_PROVIDERS: `azure-native:${azure.port},random:${random.port}`,
    PULUMI_NODEJS_ROOT_DIRECTORY: root,
  };
  const pulumi = async (...args) =>
    (await promisify(execFile)("pulumi", [...args, "--non-interactive"], { cwd: root, env, maxBuffer: 1 << 26 }))
      .stdout;
  await pulumi("stack", "init", stack);

  /** Replaces the stack's config with these `switchyard:` keys, and a handler for whatever names none. */
  function configure(config, location = "swedencentral") {
    const path = join(root, `Pulumi.${stack}.yaml`);
    const ours = Object.entries(withHandlers(config)).map(([key, value]) => [`switchyard:${key}`, value]);
    const content = { "azure-native:location": location, ...Object.fromEntries(ours) };
    const file = { ...parse(readFileSync(path, "utf8")), config: content };
    writeFileSync(path, stringify(file, { aliasDuplicateObjects: false }));
  }

  let driver;

  /** Ends the running operation as a lost machine does: the program, the CLI and its plugins, with no warning. */
  function kill() {
    for (const pid of processTree(driver.pid)) process.kill(pid, "SIGKILL");
  }

  /** Resolves to the steps that changed something, to what the policies objected to, and to the error if it failed. */
  async function attempt(operation, { program = join(ROOT, "infra"), ...options } = {}) {
    const child = fork(join(__dirname, "drive.ts"), [root, stack, operation, JSON.stringify(options), program], {
      ...nodeOptions(),
      cwd: join(root, "infra"),
      env,
    });
    driver = child;
    let result = { steps: [], error: "the driver ended without a result" };
    child.on("message", (message) => (result = message));
    await once(child, "close");
    // A file backend writes these in place, so a kill can leave one empty. The backends that users deploy with have none.
    if (child.signalCode)
      for (const path of globSync("backend/**/*.attrs", { cwd: root, dot: true })) rmSync(join(root, path));
    return result;
  }

  async function run(operation, options = {}) {
    const { steps, error } = await attempt(operation, options);
    if (error) throw new Error(error);
    return steps;
  }

  return {
    arm,
    hooks,
    conditions,
    sites,
    root,
    env,
    pulumi,
    configure,
    attempt,
    run,
    kill,
    close: () => (azure.close(), random.close(), sites.close()),
  };
}

function processTree(root) {
  const rows = execFileSync("ps", ["-A", "-o", "pid=", "-o", "ppid="], { encoding: "utf8" }).trim().split("\n");
  const pairs = rows.map((row) => row.trim().split(/\s+/).map(Number));
  const below = (parent) => [parent, ...pairs.filter(([, ppid]) => ppid === parent).flatMap(([pid]) => below(pid))];
  return below(root);
}
