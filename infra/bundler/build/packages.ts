/** Which installed packages go into the app with one that is copied. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { findPackage, manifestIn } from "../manifest";
import { type CopiedPackage, Refusal } from "./contract";

export type Declared = ReadonlyMap<string, "dependency" | "devDependency">;

interface Closure {
  /** By folder. */
  readonly packages: ReadonlyMap<string, CopiedPackage>;
  /** Optional peers that the project has, but that are native, each with the package that could load it. */
  readonly leftOut: ReadonlyMap<string, string>;
}

/** What the user's packages declare, and what the installed ones among the handler's imports depend on. */
export function declaredIn(own: readonly string[], installed: readonly string[]): Declared {
  const declared = new Map<string, "dependency" | "devDependency">();
  const note = (versions: object | undefined, how: "dependency" | "devDependency"): void =>
    Object.keys(versions ?? {}).forEach((name) => declared.set(name, how));
  for (const folder of own) note(manifestIn(folder).devDependencies, "devDependency");
  for (const folder of own) note(manifestIn(folder).optionalDependencies, "dependency");
  for (const folder of [...own, ...installed]) note(manifestIn(folder).dependencies, "dependency");
  return declared;
}

/** `roots` (names by folder) and all that they can load, nearest first. What is `external` is installed apart. */
export function closureOf(
  roots: ReadonlyMap<string, string>,
  declared: Declared,
  external: readonly string[],
): Closure {
  const packages = new Map<string, CopiedPackage>();
  const leftOut = new Map<string, string>();
  const queue = [...roots].map(([folder, name]) => ({ folder, name, root: name }));
  for (const { folder, name, root } of queue) {
    if (packages.has(folder)) continue;
    if (isNative(folder)) throw nativeRefusal(name, root);
    const dependencies: Record<string, string> = {};
    for (const [dependency, need] of needsOf(folder)) {
      const found = findPackage(dependency, folder);
      if (!found || external.includes(dependency) || dependency.startsWith("@types/")) continue;
      if (need === "optional peer" && !isChosen(declared.get(dependency), found)) continue;
      if (need !== "required" && isNative(found)) {
        if (declared.get(dependency) === "dependency" && need === "optional peer") leftOut.set(dependency, name);
        continue;
      }
      dependencies[dependency] = found;
      queue.push({ folder: found, name: dependency, root });
    }
    packages.set(folder, { folder, name, dependencies });
  }
  return { packages, leftOut };
}

// A driver that is installed only because some other package needs it is not the project's choice. Nor is a
// development tool, such as the ts-node that TypeORM's command line can use.
function isChosen(how: ReturnType<Declared["get"]>, folder: string): boolean {
  return how === "dependency" || (how === "devDependency" && !manifestIn(folder).bin);
}

function needsOf(folder: string): [name: string, need: "required" | "optional" | "optional peer"][] {
  const { dependencies, optionalDependencies = {}, peerDependencies, peerDependenciesMeta = {} } = manifestIn(folder);
  return Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies, ...peerDependenciesMeta })
    .sort()
    .map((name) => {
      if (name in optionalDependencies) return [name, "optional"];
      return [name, peerDependenciesMeta[name]?.optional && !dependencies?.[name] ? "optional peer" : "required"];
    });
}

/** Whether a package cannot be copied with all that it requires. */
export function needsNative(folder: string): boolean {
  return withAllRequired([folder]).some(isNative);
}

/** These packages' folders, and then those of all that they require, nearest first. */
export function withAllRequired(roots: Iterable<string>): string[] {
  const folders = new Set(roots);
  for (const each of folders) for (const [, dependency] of requiredBy(each)) folders.add(dependency);
  return [...folders];
}

/** Folders by name. */
export function requiredBy(folder: string): [name: string, folder: string][] {
  return needsOf(folder).flatMap(([name, need]) => {
    const found = need === "required" && findPackage(name, folder);
    return found ? [[name, found] as [string, string]] : [];
  });
}

// @sentry/node is listed since it patches modules without any of the others.
const PATCHERS = ["@opentelemetry/instrumentation", "require-in-the-middle", "import-in-the-middle", "@sentry/node"];

/** Whether a package works by patching others as they load. */
export function isInstrumentation(name: string, from: string): boolean {
  const folder = findPackage(name, from);
  return [name, ...Object.keys((folder && manifestIn(folder).dependencies) ?? {})].some((each) =>
    PATCHERS.includes(each),
  );
}

/** Whether a package loads a binary. The one that is installed is for this machine, so it cannot be shipped. */
export function isNative(folder: string): boolean {
  if (["binding.gyp", "prebuilds"].some((mark) => existsSync(join(folder, mark)))) return true;
  const { os, optionalDependencies = {} } = manifestIn(folder);
  // One package for each platform, of which npm installs the one that fits.
  return (
    Object.keys(optionalDependencies).some((name) => name.includes("linux-x64")) ||
    (Array.isArray(os) && os.length === 1 && !String(os[0]).startsWith("!"))
  );
}

/** `through` is the package that needs it, if the handler does not import it itself. */
export function nativeRefusal(name: string, through = name): Refusal {
  return new Refusal(
    through === name
      ? `imports ${name}, a native module, which cannot be bundled. List it under external.`
      : `imports ${through}, which needs the native module ${name}. List ${through} under external.`,
  );
}
