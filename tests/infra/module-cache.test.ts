import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "../../infra/bundler/module-cache";
import { folderWith } from "../helpers/project";

const INPUTS = ["src/main.js", "node_modules/sdk/lib/index.js"];

function newProject() {
  const root = folderWith(Object.fromEntries(INPUTS.map((path) => [path, "first"])));
  const compile = jest.fn(() => ({ code: readFileSync(join(root, INPUTS[0])), inputs: INPUTS }));
  const codeOf = (key = "tier") => Buffer.from(cached(root, [key], compile).code).toString();
  return { root, compile, codeOf };
}

/** Compiles as if a while had passed since the files were written, and waits for the file system's clock to pass that. */
async function compileSettled({ root, codeOf }) {
  const writtenAt = Math.ceil(Math.max(...INPUTS.map((path) => statSync(join(root, path)).ctimeMs)));
  const now = jest.spyOn(Date, "now").mockReturnValue(writtenAt + 2_001);
  codeOf();
  now.mockRestore();
  await new Promise((resolve) => setTimeout(resolve, 30));
}

test("a module whose files have not changed is compiled once for each key", async () => {
  const project = newProject();
  await compileSettled(project);
  expect(project.codeOf()).toBe("first");
  expect(project.compile).toHaveBeenCalledTimes(1);
  project.codeOf("pool");
  expect(project.compile).toHaveBeenCalledTimes(2);
});

test.each([
  ["a file is edited, and keeps its size", (root) => writeFileSync(join(root, INPUTS[0]), "other")],
  ["a file is gone", (root) => rmSync(join(root, INPUTS[1]))],
  ["a package gets one of its own", (root) => mkdirSync(join(root, "node_modules/sdk/node_modules"))],
  ["a newer version is installed beside the old", (root) => mkdirSync(join(root, "node_modules/sdk@2"))],
])("it is compiled again when %s", async (_what, change) => {
  const project = newProject();
  await compileSettled(project);
  change(project.root);
  project.codeOf();
  expect(project.compile).toHaveBeenCalledTimes(2);
});

test("a file that changed just before it was compiled may have changed again unseen", () => {
  const project = newProject();
  project.codeOf();
  project.codeOf();
  expect(project.compile).toHaveBeenCalledTimes(2);
});
