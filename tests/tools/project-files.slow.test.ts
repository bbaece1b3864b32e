/** The files beside a stack file, as people save them. */
import { join } from "node:path";
import { DevEnvironment } from "../../tools/cli/dev-environment";
import { raiseBeacon } from "../../tools/local/beacon";
import { sourceAt } from "../../tools/operate/locate";
import { InputError, readStackFile, stackFilePath } from "../../tools/plan/stack-file";
import { folderWith, ROOT, startCli } from "../helpers/project";

test.each(["\n", "\r\n"])(".env may have a line of spaces and an indented comment, with %j", (newline) => {
  const root = folderWith({ ".env": ["A=1", "  ", "B=2", "  # C=3", "D=4", ""].join(newline) });
  const { SwitchyardLogItems, ...variables } = new DevEnvironment(root, () => {}).of({}, "app");
  expect(variables).toEqual({ A: "1", B: "2", D: "4" });
});

test.each([
  ["is empty", "", /Pulumi.yaml in .*: it has no name/],
  ["has no name", "runtime: nodejs\n", /Pulumi.yaml in .*: it has no name/],
  ["is not YAML", "name: shop\nmain: [\n", /Pulumi.yaml in .* at line \d/],
])("a Pulumi.yaml that %s is bad input", (_what, text, message) => {
  const root = folderWith({ "Pulumi.yaml": text, "Pulumi.dev.yaml": "config: {}\n" });
  const read = () => readStackFile(join(root, "Pulumi.dev.yaml"));
  expect(read).toThrow(InputError);
  expect(read).toThrow(message);
});

afterEach(() => jest.restoreAllMocks());

// Where Pulumi 3.248 itself writes each of these stack files.
describe.each([
  ["Pulumi.yaml", "name: shop\nstackConfigDir: stacks\n", "shop/stacks/Pulumi.prod.yaml"],
  ["Pulumi.yaml", "name: shop\nstackConfigDir: ../stacks/\n", "stacks/Pulumi.prod.yaml"],
  ["Pulumi.yaml", "name: shop\nstackConfigDir: /stacks\n", "shop/stacks/Pulumi.prod.yaml"],
  ["Pulumi.yaml", "name: shop\nconfig: stacks\n", "shop/stacks/Pulumi.prod.yaml"],
  ["Pulumi.yml", "name: shop\n", "shop/Pulumi.prod.yml"],
  ["Pulumi.json", '{"name": "shop"}', "shop/Pulumi.prod.json"],
])("with a %s of %j", (name, project, stack) => {
  let root, path;
  const workIn = (folder) => jest.spyOn(process, "cwd").mockReturnValue(join(root, folder));
  beforeAll(() => {
    const top = folderWith({ [`shop/${name}`]: project, [stack]: '{"config": {"owner": "us"}}' });
    root = join(top, "shop");
    path = join(top, stack);
  });

  test.each([".", "src"])(`--stack finds ${stack} from the folder %s, and handlers start at the project`, (folder) => {
    workIn(folder);
    expect(stackFilePath({ stack: "prod" })).toBe(path);
    expect(readStackFile(path)).toMatchObject({ stack: "prod", root, config: { "shop:owner": "us" } });
  });

  test("--local finds its dev", () => {
    workIn(".");
    raiseBeacon(path, { outputs: {} });
    expect(sourceAt({ local: true }).stackFile).toBe(path);
  });
});

test.each([
  [".", "sub/Pulumi.x.yaml"],
  ["sub", "Pulumi.x.yaml"],
  ["..", "shop/sub/Pulumi.x.yaml"],
])("from the folder %s, %s belongs to the project above it", (folder, config) => {
  const top = folderWith({ "shop/Pulumi.yaml": "name: shop\n", "shop/sub/Pulumi.x.yaml": "config: { owner: us }\n" });
  const root = join(top, "shop");
  jest.spyOn(process, "cwd").mockReturnValue(join(root, folder));
  const file = readStackFile(join(root, folder, config));
  expect(file.root).toBe(root);
  expect(file.config).toEqual({ "shop:owner": "us" });
});

describe("a stack in stackConfigDir whose region is in an ESC environment", () => {
  const tiers = "config:\n  switchyard:tiers: [{ name: high, handler: src/job.ts }]\n";
  const root = folderWith({
    "Pulumi.yaml": "name: shop\nstackConfigDir: stacks\n",
    "index.ts": `export = require(${JSON.stringify(join(ROOT, "infra"))});`,
    "src/job.ts": "export default () => {};",
    "stacks/Pulumi.dev.yaml": `environment: [shop/azure]\n${tiers}`,
    "stacks/Pulumi.bare.yaml": "environment: [shop/all]\nconfig:\n",
  });
  async function run(...args) {
    const { ARM_LOCATION, ...env } = process.env;
    const running = startCli(args, { cwd: root, env });
    return { code: await running.ended, stdout: running.stdout, stderr: running.stderr };
  }

  test("is planned, with a word on what could not be seen", async () => {
    const { code, stdout } = await run("plan");
    expect(stdout).toMatch(/imports an ESC environment.*runs src\/job.ts/s);
    expect(code).toBe(0);
  });

  test("is told of ESC when its settings are missing too", async () => {
    const { code, stderr } = await run("plan", "--config", "stacks/Pulumi.bare.yaml");
    expect(stderr).toMatch(/imports an ESC environment.*Keep Switchyard's own in the stack file/);
    expect(stderr).not.toContain("location");
    expect(code).toBe(2);
  });
});
