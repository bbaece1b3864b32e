import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { compileApp } from "../../infra/hosting/compile";
import { folderWith } from "../helpers/project";

test("apps in one run share a compilation, and a later run in the same process sees a changed handler", async () => {
  const root = folderWith({ "handler.ts": 'export default () => "the first version";' });
  const first = compileApp(root, "tier", "handler.ts");
  expect(compileApp(root, "tier", "handler.ts")).toBe(first);

  writeFileSync(join(root, "handler.ts"), 'export default () => "the second version";');
  await new Promise(setImmediate);
  expect(new TextDecoder().decode(compileApp(root, "tier", "handler.ts").code).includes("the second version")).toBe(
    true,
  );
});
