/** Packages that are installed afresh for the apps' platform. */
import { execSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { globSync } from "tinyglobby";
import { digest } from "../foundation/names";
import { HandlerError, oncePerRun } from "./compile";
import { findPackage, foldersWith, isInstalled, manifestIn } from "./manifest";
import type { Files } from "./zip";

interface Declaration {
  readonly name: string;
  /** The folder of the package.json that has it. */
  readonly project: string;
  readonly spec: string;
}

// No install scripts, which would build or fetch for this machine.
const INSTALL =
  "npm install --os=linux --cpu=x64 --libc=glibc --ignore-scripts --install-links --prefer-offline --no-audit --no-fund";

/**
 * These packages and their dependencies for the apps' platform, at the project's versions, as `node_modules/...`.
 * `users` are the folders of the modules that may import them, whose packages may declare them.
 */
export function externalFiles(root: string, names: readonly string[], users: readonly string[] = []): Files {
  if (names.length === 0) return {};
  const projects = [...new Set([...users, root].flatMap((folder) => foldersWith("package.json", folder)))];
  const wanted = [...new Set(names)].sort().map((name) => declarationOf(name, projects, root));
  return oncePerRun(["external", root, wanted], () => {
    const folder = installed(root, wanted);
    const paths = globSync("node_modules/**", { cwd: folder, dot: true, ignore: ["**/.bin", "**/.package-lock.json"] });
    const unbuilt = paths
      .filter((path) => path.endsWith("/binding.gyp"))
      .map((path) => dirname(path))
      .find(
        (owner) =>
          !paths.some((path) => path.endsWith(".node") && (path.startsWith(`${owner}/`) || path.includes("linux-x64"))),
      );
    if (unbuilt)
      throw new HandlerError(
        `${unbuilt.split("node_modules/").at(-1) ?? ""} builds or downloads its binary as it installs, so there is none for linux-x64. Use a package that ships its binaries.`,
      );
    return Object.fromEntries(paths.map((path) => [path, readFileSync(join(folder, path))]));
  });
}

function installed(root: string, wanted: readonly Declaration[]): string {
  const names = wanted.map(({ name }) => name);
  const dependencies = Object.fromEntries(wanted.map(({ name, spec }) => [name, spec]));
  const nearest = (file: string): string | undefined =>
    wanted.flatMap(({ project }) => foldersWith(file, project)).map((folder) => join(folder, file))[0];
  const lockFile = nearest("package-lock.json");
  const lock = lockFile && readFileSync(lockFile, "utf8");
  const overrides = lock ? {} : installedVersions(wanted);
  const folder = join(root, ".switchyard", "external", digest(JSON.stringify([dependencies, overrides, lock]), 16));
  // A package in a folder can change while its version does not.
  if (existsSync(folder) && !Object.values(dependencies).some((spec) => spec.startsWith("file:"))) return folder;

  mkdirSync(dirname(folder), { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  try {
    writeFileSync(join(draft, "package.json"), JSON.stringify({ private: true, dependencies, overrides }));
    // With the project's lock, npm keeps its versions and drops the packages that these do not need.
    if (lock) writeFileSync(join(draft, "package-lock.json"), lock);
    // The project's .npmrc may name a registry.
    const npmrc = nearest(".npmrc");
    execSync(INSTALL, {
      cwd: draft,
      stdio: "pipe",
      env: { ...process.env, ...(npmrc && { npm_config_globalconfig: npmrc }) },
    });
    rmSync(folder, { recursive: true, force: true });
    renameSync(draft, folder);
    return folder;
  } catch (error) {
    throw new HandlerError(`npm could not install ${names.join(", ")} for linux-x64: ${(error as Error).message}`, {
      cause: error,
    });
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

// Only what the project itself depends on: any other name might be a stranger's package in the registry.
function declarationOf(name: string, projects: readonly string[], root: string): Declaration {
  for (const project of projects) {
    const { dependencies, devDependencies, optionalDependencies } = manifestIn(project);
    const declared = { ...devDependencies, ...optionalDependencies, ...dependencies }[name];
    if (declared) return { name, project, spec: specOf(declared, project, findPackage(name, project)) };
  }
  throw new HandlerError(`${name} is not in the package.json in ${projects.join(" or ") || root}. Install it there.`);
}

function specOf(declared: string, project: string, folder: string | undefined): string {
  if (declared.startsWith("file:")) return `file:${resolve(project, declared.slice("file:".length))}`;
  if (!folder) return declared;
  // A workspace's own package, which no registry has.
  if (!isInstalled(folder)) return `file:${folder}`;
  const { name, version = declared } = manifestIn(folder);
  if (declared.startsWith("npm:")) return `npm:${name ?? ""}@${version}`;
  return /[:/]/.test(declared) && !declared.startsWith("catalog:") ? declared : version;
}

/** npm cannot read pnpm's lock, so it is told the version of each dependency, unless several are in use. */
function installedVersions(wanted: readonly Declaration[]): Record<string, string> {
  const versions = new Map<string, Set<string>>();
  const folders = new Set(wanted.flatMap(({ name, project }) => findPackage(name, project) ?? []));
  for (const folder of folders) {
    const { dependencies, optionalDependencies } = manifestIn(folder);
    for (const [name, range] of Object.entries({ ...dependencies, ...optionalDependencies })) {
      const found = /[:/]/.test(range) ? undefined : findPackage(name, folder);
      if (!found) continue;
      folders.add(found);
      versions.set(name, (versions.get(name) ?? new Set<string>()).add(manifestIn(found).version ?? range));
    }
  }
  const pinned = [...versions].filter(([name, all]) => all.size === 1 && !wanted.some((each) => each.name === name));
  return Object.fromEntries(pinned.map(([name, all]) => [name, [...all].join()]));
}
