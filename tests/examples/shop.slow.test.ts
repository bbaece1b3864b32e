import { spawnSync } from "node:child_process";
import { ROOT } from "../helpers/project";

test("the shop's own tests pass", () => {
  const args = ["--require", "tsx/cjs", "--test", "--test-reporter=tap", "examples/shop/shop.test.ts"];
  const { stdout } = spawnSync(process.execPath, args, { cwd: ROOT, encoding: "utf8" });
  expect(stdout).toContain("# pass 11\n# fail 0");
});
