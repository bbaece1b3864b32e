import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { PACKAGE_ROOT } from "../../infra/bundler/compile";
import { manifestIn, pathFrom } from "../../infra/bundler/manifest";
import { commandsOf, type Project, projectAt } from "../init/project";
import { templatesOf } from "../init/templates";
import { workflowsOf } from "../init/workflows";
import { print } from "./terminal";

// Pulumi looks for its SDK and its providers from the project's folder, tsconfig.json names Node's types, and jobs.ts imports zod.
const NEEDED_BESIDE = ["@pulumi/pulumi", "@pulumi/azure-native", "@pulumi/random", "@types/node", "zod"];

export function init(folder: string | undefined, options: { readonly json?: boolean }): void {
  const project = projectAt(resolve(folder ?? "."), process.env.npm_config_user_agent);
  const result = { written: [] as string[], kept: [] as string[], missing: missingPackages(project) };
  for (const [file, content] of [...workflowsOf(project), ...templatesOf(project).sort()]) {
    const exists = existsSync(file);
    result[exists ? "kept" : "written"].push(pathFrom(project.root, file));
    if (exists) continue;
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content, { flag: "wx" });
  }
  const { switchyard, test } = commandsOf(project);
  print(options, result, () =>
    [
      ...result.written.map((path) => `wrote ${path}`),
      ...result.kept.map((path) => `kept your ${path}`),
      "\nNext, in that folder:",
      ...(result.missing.length > 0
        ? [`  pnpm add ${result.missing.join(" ")}   # pulumi, tsc and jobs.ts need these`]
        : []),
      `  ${switchyard} demo   # watch it work on this machine`,
      `  ${switchyard} plan   # after editing Pulumi.dev.yaml`,
      `  ${test}`,
      "  pulumi stack init dev && pulumi up",
      "\nThe handlers only log so far. Once they do the work, name them in Pulumi.prod.yaml.",
    ].join("\n"),
  );
}

/** npm puts these where a project finds them. pnpm shows a project only what it has asked for. */
function missingPackages({ manager, root, workspace }: Project): string[] {
  if (manager.name !== "pnpm") return [];
  const declared = [root, workspace]
    .map(manifestIn)
    .flatMap(({ dependencies, devDependencies }) => Object.keys({ ...dependencies, ...devDependencies }));
  const { peerDependencies } = manifestIn(PACKAGE_ROOT) as { peerDependencies: Partial<Record<string, string>> };
  return NEEDED_BESIDE.filter((name) => !declared.includes(name)).map((name) => {
    const major = peerDependencies[name]?.match(/\d+/)?.[0];
    return major ? `${name}@${major}` : name;
  });
}
