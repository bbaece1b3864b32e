/** Packages that cannot be bundled. */
import { execSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { globSync } from "tinyglobby";
import { digest } from "../foundation/names";
import { HandlerError, oncePerRun } from "./compile";
import { manifestIn } from "./manifest";
import type { Files } from "./zip";

// No install scripts, which would build or fetch for this machine.
const INSTALL =
  "npm install --os=linux --cpu=x64 --libc=glibc --ignore-scripts --install-links --prefer-offline --no-audit --no-fund";

/** These packages and their dependencies for the apps' platform, at the project's versions, as `node_modules/...`. */
export function externalFiles(root: string, names: readonly string[]): Files {
  if (names.length === 0) return {};
  const sorted = [...new Set(names)].sort();
  return oncePerRun(["external", root, sorted], () => {
    const folder = installed(root, sorted);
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

function installed(root: string, names: readonly string[]): string {
  const dependencies = Object.fromEntries(names.map((name) => [name, specOf(root, name)]));
  const lock = existsSync(join(root, "package-lock.json"))
    ? readFileSync(join(root, "package-lock.json"), "utf8")
    : undefined;
  const folder = join(root, ".switchyard", "external", digest(JSON.stringify([dependencies, lock]), 16));
  // A package in a folder can change while its version does not.
  if (existsSync(folder) && !Object.values(dependencies).some((spec) => spec.startsWith("file:"))) return folder;

  mkdirSync(dirname(folder), { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  try {
    writeFileSync(join(draft, "package.json"), JSON.stringify({ private: true, dependencies }));
    // With the project's lock, npm keeps its versions and drops the packages that these do not need.
    if (lock) writeFileSync(join(draft, "package-lock.json"), lock);
    // The project's .npmrc may name a registry.
    const npmrc = existsSync(join(root, ".npmrc")) && { npm_config_globalconfig: join(root, ".npmrc") };
    execSync(INSTALL, { cwd: draft, stdio: "pipe", env: { ...process.env, ...npmrc } });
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
function specOf(root: string, name: string): string {
  const { dependencies, devDependencies, optionalDependencies } = manifestIn(root);
  const declared = { ...devDependencies, ...optionalDependencies, ...dependencies }[name];
  if (!declared) throw new HandlerError(`${name} is not in the package.json in ${root}. Install it with npm.`);
  if (declared.startsWith("file:")) return `file:${resolve(root, declared.slice("file:".length))}`;
  return /[:/]/.test(declared) ? declared : (manifestIn(join(root, "node_modules", name)).version ?? declared);
}
