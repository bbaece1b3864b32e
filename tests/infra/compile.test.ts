import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { MessagePort } from "node:worker_threads";
import { buildSync } from "esbuild";
import { bundleApp } from "../../infra/bundler/bundle";
import { compileHandler } from "../../infra/bundler/compile-handler";
import { folderWith } from "../helpers/project";

jest.mock("esbuild", () => ({ buildSync: jest.fn(jest.requireActual("esbuild").buildSync) }));
jest.mock("../../infra/bundler/module-cache", () => ({ cached: (_root, _key, compile) => compile() }));

test("twenty apps cost one compilation for each distinct handler, and four of our own code", () => {
  const builds = jest.spyOn(MessagePort.prototype, "postMessage");
  const root = folderWith({ "a.ts": "export default () => 1;", "b.ts": "export default () => 2;" });
  const hashes = Array.from({ length: 20 }, (_, n) => {
    const handlers = compileHandler(root, ["a.ts", "./a.ts", "b.ts"][n % 3]);
    return bundleApp(root, { trigger: "tier", handlers }, { n }).hash;
  });
  const handlers = builds.mock.calls.filter(([message]) => message.file);
  expect(new Set(hashes).size).toEqual(20);
  expect(handlers.length).toEqual(2);
  expect(buildSync.mock.calls.length).toEqual(4);
});

test("a later run in the same process sees a changed handler", async () => {
  const root = folderWith({ "handler.ts": 'export default () => "the first version";' });
  compileHandler(root, "handler.ts");
  writeFileSync(join(root, "handler.ts"), 'export default () => "the second version";');
  await new Promise(setImmediate);
  expect(compileHandler(root, "handler.ts").code).toContain("the second version");
});

test.each([
  ["export const batch = () => {};", { default: false, batch: true }],
  ['export * from "./other"; export default () => {};', { default: true, batch: true }],
  ["export const handle = () => {};", { default: false, batch: false }],
])("%s exports %j", (source, exports) => {
  const root = folderWith({ "handler.ts": source, "other.ts": "export const batch = () => {};" });
  expect(compileHandler(root, "handler.ts").exports).toEqual(exports);
});
