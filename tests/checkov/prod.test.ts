import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { planStack } from "../../tools/plan/plan";
import { readStackFile } from "../../tools/plan/stack-file";
import { folderWith, ROOT } from "../helpers/project";
import { templateOf } from "./template";

const reasons = parse(readFileSync(join(ROOT, "policies", "checkov-reasons.yaml"), "utf8"));

test("every check that the prod stack fails has a written reason, and every reason is needed", async () => {
  const plan = await planStack(readStackFile(join(ROOT, "Pulumi.prod.yaml")));
  const folder = folderWith({ "template.json": JSON.stringify(templateOf(plan), null, 2) });
  const offline = ["--skip-download", "--skip-results-upload"];
  const { stdout, error } = spawnSync(
    "checkov",
    ["-f", "template.json", "--framework", "arm", "-o", "json", ...offline],
    {
      cwd: folder,
      env: { PATH: process.env.PATH, HOME: folder, CKV_SKIP_PACKAGE_UPDATE_CHECK: "true" },
      maxBuffer: 1 << 28,
    },
  );
  if (error) throw error;
  const { passed_checks: passed, failed_checks: failed } = JSON.parse(stdout).results;

  const explains = ({ check, resources }, { check_id, resource }) =>
    check === check_id && new RegExp(resources).test(resource);
  const unexplained = failed.filter((failure) => !reasons.some((entry) => entry.reason && explains(entry, failure)));
  expect(unexplained.map(({ check_id, check_name, resource }) => `${check_id} ${resource}: ${check_name}`)).toEqual([]);
  expect(reasons.filter((entry) => !failed.some((failure) => explains(entry, failure)))).toEqual([]);
  // Checkov passes a file that it cannot read.
  expect(passed.length).toBeGreaterThan(50);
});
