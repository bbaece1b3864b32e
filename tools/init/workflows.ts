/** The workflows that this repository runs, fitted to a user's project. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Document, isScalar, type Node, parseDocument, visit, type YAMLMap, type YAMLSeq } from "yaml";
import { slug } from "../../infra/foundation/names";
import { PACKAGE_ROOT } from "../../infra/bundler/compile";
import { pathFrom } from "../../infra/bundler/manifest";
import { commandsOf, LOCK_FILES, type Project } from "./project";

const FOLDER = ".github/workflows";
const NAMES = ["deploy.yml", "pull-request.yml", "pulumi.yml", "test.yml"];

/** By absolute path. */
export function workflowsOf(project: Project): [path: string, content: string][] {
  const prefix = prefixOf(project);
  return NAMES.map((name) => {
    const workflow = parseDocument(readFileSync(join(PACKAGE_ROOT, FOLDER, name), "utf8"));
    if (name === "test.yml") runTheirTests(workflow, project);
    if (name === "pulumi.yml") runTheirProgram(workflow, project);
    if (prefix) rename(workflow, prefix);
    const text = workflow.toString({ lineWidth: 0, flowCollectionPadding: false });
    return [join(project.repository, FOLDER, prefix ? `${prefix}-${name}` : name), text];
  });
}

/** They call one another by name, so none may share its name with a workflow that is there for something else. */
function prefixOf({ repository, root }: Project): string | undefined {
  if (root !== repository) return slug(pathFrom(repository, root)) || "switchyard";
  const pulumi = join(repository, FOLDER, "pulumi.yml");
  const written = existsSync(pulumi) && readFileSync(pulumi, "utf8").includes("switchyard/policies");
  return !written && NAMES.some((name) => existsSync(join(repository, FOLDER, name))) ? "switchyard" : undefined;
}

function rename(workflow: Document, prefix: string): void {
  workflow.set("name", `${workflow.get("name") as string} (${prefix})`);
  visit(workflow, {
    Pair(_index, { key, value }) {
      if (!isScalar(key) || !isScalar<string>(value)) return;
      if (key.value === "uses") value.value = value.value.replace(`./${FOLDER}/`, `./${FOLDER}/${prefix}-`);
      // A concurrency group is shared by the whole repository.
      if (key.value === "group") value.value = `${prefix}-${value.value}`;
    },
  });
}

function runTheirTests(workflow: Document, project: Project): void {
  const { test, switchyard } = commandsOf(project);
  const steps = stepsOf(workflow, "test");
  const checks = [test, `${switchyard} plan --stack prod`].map((run) => runStep(run, project.root, project));
  steps.items = [
    ...steps.items.filter((step) => !step.has("run") || step.get("run") === "npm ci"),
    ...nodesOf(workflow, checks),
  ];
  workflow.setIn(["jobs", "test", "timeout-minutes"], 15);
  installTheirWay(workflow, steps, project);
}

function runTheirProgram(workflow: Document, project: Project): void {
  const steps = stepsOf(workflow, "pulumi");
  const folder = pathFrom(project.repository, project.root);
  for (const step of steps.items.filter(uses("pulumi/actions"))) {
    step.setIn(["with", "policyPacks"], `${project.installed}/policies`);
    if (folder) step.setIn(["with", "work-dir"], folder);
  }
  installTheirWay(workflow, steps, project);
}

function installTheirWay(workflow: Document, steps: YAMLSeq<YAMLMap>, project: Project): void {
  const { manager, repository, workspace } = project;
  const inWorkspace = (name: string): string => pathFrom(repository, join(workspace, name));
  const nested = workspace !== repository;
  steps.items = steps.items.flatMap((step) => {
    if (step.get("run") === "npm ci")
      return nodesOf(workflow, [runStep(commandsOf(project).install, workspace, project)]);
    if (!uses("actions/setup-node")(step)) return [step];
    step.setIn(["with", "cache"], manager.name);
    if (nested) step.setIn(["with", "cache-dependency-path"], inWorkspace(LOCK_FILES[manager.name]));
    if (manager.name === "npm") return [step];
    // First, since setup-node asks pnpm where its store is.
    const options = {
      ...(manager.version.kind === "given" && { version: manager.version.range }),
      package_json_file: inWorkspace("package.json"),
    };
    return [...nodesOf(workflow, [{ uses: "pnpm/action-setup@v6", with: options }]), step];
  });
}

function runStep(run: string, folder: string, { repository }: Project): object {
  return { run, ...(folder !== repository && { "working-directory": pathFrom(repository, folder) }) };
}

function stepsOf(workflow: Document, job: string): YAMLSeq<YAMLMap> {
  return workflow.getIn(["jobs", job, "steps"]) as YAMLSeq<YAMLMap>;
}

function nodesOf(workflow: Document, steps: readonly object[]): YAMLMap[] {
  return steps.map((step) => workflow.createNode(step) as Node as YAMLMap);
}

function uses(action: string): (step: YAMLMap) => boolean {
  return (step) => (step.get("uses") as string | undefined)?.startsWith(`${action}@`) === true;
}
