/** What `init` finds around the folder that it is given. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { manifestIn, pathFrom } from "../../infra/bundler/manifest";

export type PackageManager =
  | { readonly name: "npm" }
  // GitHub's action for pnpm refuses a version if package.json has one too.
  | {
      readonly name: "pnpm";
      readonly version: { readonly kind: "declared" } | { readonly kind: "given"; readonly range: string };
    };

export interface Project {
  readonly root: string;
  readonly format: "commonjs" | "module";
  readonly manager: PackageManager;
  /** The folder of the lock file, which in a monorepo is above `root`. */
  readonly workspace: string;
  /** GitHub reads workflows only here. */
  readonly repository: string;
  /** Where Switchyard is installed, from `root`. npm's workspaces move it up. */
  readonly installed: string;
}

export const LOCK_FILES = { npm: "package-lock.json", pnpm: "pnpm-lock.yaml" };
const PNPM_FILES = [LOCK_FILES.pnpm, "pnpm-workspace.yaml"];

/** `userAgent` is how the package manager that started this process names itself, if one did. */
export function projectAt(root: string, userAgent = ""): Project {
  const repository = nearest(root, [".git"]);
  const locked = nearest(root, [LOCK_FILES.npm, ...PNPM_FILES], repository);
  const workspace = locked ?? root;
  const modules = join("node_modules", "switchyard");
  return {
    root,
    format: manifestIn(nearest(root, ["package.json"]) ?? root).type === "module" ? "module" : "commonjs",
    manager: managerOf(workspace, userAgent),
    workspace,
    repository: repository ?? workspace,
    installed: pathFrom(root, join(nearest(root, [modules], workspace) ?? root, modules)),
  };
}

function managerOf(workspace: string, userAgent: string): PackageManager {
  const { packageManager = "", devEngines } = manifestIn(workspace);
  const wanted = devEngines?.packageManager;
  if (packageManager.startsWith("pnpm@") || (wanted?.name === "pnpm" && wanted.version))
    return { name: "pnpm", version: { kind: "declared" } };
  const major = /^pnpm\/(\d+)/.exec(userAgent)?.[1];
  const isPnpm = has(workspace, PNPM_FILES) || (major !== undefined && !has(workspace, [LOCK_FILES.npm]));
  return isPnpm ? { name: "pnpm", version: { kind: "given", range: major ?? "latest" } } : { name: "npm" };
}

function has(folder: string, names: readonly string[]): boolean {
  return names.some((name) => existsSync(join(folder, name)));
}

/** The first folder, from this one up to `top`, that has one of the names. */
function nearest(folder: string, names: readonly string[], top?: string): string | undefined {
  if (has(folder, names)) return folder;
  return folder === top || folder === dirname(folder) ? undefined : nearest(dirname(folder), names, top);
}

export interface Commands {
  readonly install: string;
  readonly switchyard: string;
  /** Node's options for running TypeScript. */
  readonly loader: string;
  readonly test: string;
}

export function commandsOf({ manager, format }: Project): Commands {
  const loader = `${format === "module" ? "--import" : "--require"} switchyard/register`;
  return {
    ...(manager.name === "pnpm"
      ? { install: "pnpm install --frozen-lockfile", switchyard: "pnpm exec switchyard" }
      : { install: "npm ci", switchyard: "npx --no-install switchyard" }),
    loader,
    test: `node ${loader} --test handlers/*.test.ts`,
  };
}
