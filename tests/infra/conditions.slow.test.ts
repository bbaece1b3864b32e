/** `customConditions` in tsconfig.json, in a workspace whose package has a stale build. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { appOf, resultOf } from "../helpers/app";
import { cli } from "../helpers/project";
import { tsconfig, workspace } from "../helpers/workspace";

const resultIn = (files, preload = undefined) => resultOf(appOf(workspace(files).root, "jobs/job.ts", {}, [], preload));

test.each([
  ["its own tsconfig.json", {}],
  [
    "a file that it extends, with comments and a byte order mark",
    {
      "jobs/tsconfig.json": '\uFEFF{ "extends": "../base", /* shared */ }',
      "base.json": tsconfig(["@acme/source"]),
    },
  ],
  [
    "a package that it extends",
    {
      "jobs/tsconfig.json": '{ "extends": ["@acme/config/node.json"] }',
      "node_modules/@acme/config/package.json": '{ "name": "@acme/config" }',
      "node_modules/@acme/config/node.json": tsconfig(["@acme/source"]),
    },
  ],
  [
    "a project that it refers to",
    {
      "jobs/tsconfig.json": '{ "files": [], "references": [{ "path": "./tsconfig.app.json" }] }',
      "jobs/tsconfig.app.json": tsconfig(["@acme/source"]),
    },
  ],
])("a handler gets a workspace package's source by the conditions in %s", (_, files) => {
  expect(resultIn(files)).toBe("source");
});

test("a handler that turns the conditions off gets the build", () => {
  const files = {
    "tsconfig.json": tsconfig(["@acme/source"]),
    "jobs/tsconfig.json": '{ "extends": "../tsconfig.json", "compilerOptions": { "customConditions": null } }',
  };
  expect(resultIn(files)).toBe("stale");
});

test("a package that was never built needs no build", () => {
  const { root } = workspace();
  rmSync(join(root, "prices/dist"), { recursive: true });
  expect(resultOf(appOf(root, "jobs/job.ts"))).toBe("source");
});

test("they choose among a package's own imports too", () => {
  const imports = { "#rate": { "@acme/source": "./rate.ts", default: "./rate.js" } };
  const files = {
    "jobs/package.json": JSON.stringify({ imports }),
    "jobs/rate.ts": 'export default () => "source";',
    "jobs/rate.js": 'export default () => "stale";',
    "jobs/job.ts": 'export { default } from "#rate";',
  };
  expect(resultIn(files)).toBe("source");
});

test("a preload and its handler share one copy of the source", () => {
  const files = {
    "jobs/preload.ts": 'import { prices } from "@acme/prices"; prices.from += ", preloaded";',
  };
  expect(resultIn(files, "jobs/preload.ts")).toBe("source, preloaded");
});

test.each([undefined, "jobs/preload.ts"])(
  "an installed package resolves as in Node, with the preload %s",
  (preload) => {
    const files = {
      "jobs/tsconfig.json": tsconfig(["source", "development", "@acme/source"]),
      "jobs/preload.ts": "",
      "jobs/job.ts": `import { mode } from "vendor"; import { prices } from "@acme/prices";
      export default () => [mode, prices.from];`,
      "node_modules/vendor/package.json": JSON.stringify({
        name: "vendor",
        exports: { source: "./not-shipped.ts", default: "./index.js" },
        imports: { "#mode": { development: "./development.js", default: "./production.js" } },
      }),
      "node_modules/vendor/index.js": 'exports.mode = require("#mode");',
      "node_modules/vendor/development.js": 'module.exports = "development";',
      "node_modules/vendor/production.js": 'module.exports = "production";',
    };
    expect(resultIn(files, preload)).toEqual(["production", "source"]);
  },
);

test("plan refuses such a package under external, which would deploy its build", async () => {
  const files = { "package.json": '{ "dependencies": { "@acme/prices": "*" } }' };
  const { code, stderr } = await cli("plan", "--config", workspace(files, { external: ["@acme/prices"] }).path);
  expect(stderr).toContain("Take @acme/prices out of external");
  expect(code).toBe(2);
});

test("plan refuses a tsconfig.json whose base is missing, since that may hold conditions", async () => {
  const { code, stderr } = await cli(
    "plan",
    "--config",
    workspace({ "jobs/tsconfig.json": '{ "extends": "./gone.json" }' }).path,
  );
  expect(stderr).toMatch(/jobs\/job.ts has a tsconfig.json that cannot be read: .*gone.json/);
  expect(code).toBe(2);
});
