import { readFileSync } from "node:fs";
import { join } from "node:path";
import { unzipSync } from "fflate";
import { globSync } from "tinyglobby";
import { bundleApp } from "../../infra/hosting/bundle";
import { compileHandler } from "../../infra/hosting/compile";
import { externalFiles } from "../../infra/hosting/external";
import { includedFiles } from "../../infra/hosting/included";
import { folderWith, planOf } from "../helpers/project";

const manifest = (content) => JSON.stringify({ version: "1.0.0", ...content });

test("a handler that reads an included file and uses a bundled package runs from its zip", () => {
  const root = folderWith({
    "src/mail.ts": `import { readFileSync } from "node:fs"; import shout from "shout";
      export default () => shout(readFileSync(__dirname + "/../mail/en/hello.html", "utf8"));`,
    "mail/en/hello.html": "hello",
    "mail.txt": "not included",
    "node_modules/shout/index.js": "module.exports = (text) => text.toUpperCase();",
  });
  bundleApp(
    root,
    { trigger: "tier", handlers: compileHandler(root, "src/mail.ts"), files: includedFiles(root, ["mail"]) },
    {},
  );
  const [zip] = globSync(".switchyard/bundles/*.zip", { cwd: root, absolute: true });
  const files = unzipSync(readFileSync(zip));
  expect(Object.keys(files).filter((path) => /^(mail|node_modules)/.test(path))).toEqual(["mail/en/hello.html"]);
  expect(jest.requireActual(join(folderWith(files), "src/mail.ts.cjs")).default()).toBe("HELLO");
});

test.each([
  ["a binding.gyp", { "binding.gyp": "{}", "index.js": "" }],
  ["prebuilds", { "prebuilds/linux-x64/node.napi.node": "", "index.js": "" }],
  ["a binary that it requires", { "addon.node": "", "index.js": 'require("./addon.node");' }],
  [
    "a package for each platform",
    { "package.json": manifest({ optionalDependencies: { "fast-linux-x64": "1" } }), "index.js": "" },
  ],
])("a package with %s must be listed as external", (_kind, files) => {
  const inPackage = Object.entries(files).map(([path, content]) => [`node_modules/@acme/fast/${path}`, content]);
  const root = folderWith({
    "job.ts": 'import "@acme/fast"; export default () => 1;',
    ...Object.fromEntries(inPackage),
  });
  expect(() => compileHandler(root, "job.ts")).toThrow("job.ts imports @acme/fast, a native module");
  expect(new TextDecoder().decode(compileHandler(root, "job.ts", ["@acme/fast"]).code)).toContain(
    'require("@acme/fast")',
  );
});

test("an external package is installed without its scripts, and one that must be built is refused", () => {
  const root = folderWith({
    "package.json": manifest({ dependencies: { plain: "file:plain", built: "file:built" } }),
    "plain/package.json": manifest({ name: "plain", scripts: { install: "exit 1" } }),
    "built/package.json": manifest({ name: "built" }),
    "built/binding.gyp": "{}",
  });
  expect(Object.keys(externalFiles(root, ["plain"]))).toEqual(["node_modules/plain/package.json"]);
  expect(() => externalFiles(root, ["built"])).toThrow("built builds or downloads its binary");
});

test("mistakes in include and external are reported together, each by its key", async () => {
  const tiers = [
    { name: "a", include: "fonts" },
    { name: "b", include: ["*.json"] },
    { name: "c", external: "left-pad" },
  ];
  const { message } = await planOf({ tiers }, { "package.json": "{}" }).catch((error) => error);
  expect(message.split("\n").slice(1)).toEqual([
    expect.stringContaining("tiers[0].include: fonts matches no file"),
    expect.stringContaining("tiers[1].include: *.json matches package.json"),
    expect.stringContaining("tiers[2].external: left-pad is not in the package.json"),
  ]);
});
