/** Lays copied packages out as npm would, since a zip cannot hold the links that pnpm and workspaces use. */
import { readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { globSync } from "tinyglobby";
import type { CopiedPackage } from "./build/contract";
import { HandlerError, oncePerRun } from "./compile";
import type { Files } from "./zip";

// What Node never reads, and what may hold a secret in a workspace's package.
const LEFT_OUT = [
  "node_modules",
  "**/*.{d.ts,d.mts,d.cts,js.map,mjs.map,cjs.map,ts.map}",
  "**/{.git,.env,.env.*,.npmrc}",
];
const MAX_DEPTH = 20;

export interface NodeModules {
  readonly files: Files;
  /** By placeholder, a package's folder in the app. */
  readonly appPaths: ReadonlyMap<string, string>;
}

/** `taken` are the names at the top of node_modules that external packages have. */
export function nodeModulesOf(copied: readonly CopiedPackage[], taken: readonly string[]): NodeModules {
  const dependenciesOf = (folder: string): [string, string][] =>
    copied.filter((each) => each.folder === folder).flatMap(({ dependencies }) => Object.entries(dependencies));
  const external = new Set(taken.map((name) => `node_modules/${name}`));
  const tree = new Map<string, string>();
  const isFree = (appPath: string): boolean => !tree.has(appPath) && !external.has(appPath);

  const appPaths = new Map<string, string>();
  for (const { folder, name, placeholder } of copied) {
    if (!placeholder || appPaths.has(placeholder)) continue;
    const top = `node_modules/${name}`;
    const appPath = isFree(top) ? top : `node_modules/.${appPaths.size}/${top}`;
    tree.set(appPath, folder);
    appPaths.set(placeholder, appPath);
  }
  // Breadth first, so that a package that is placed later cannot hide the version that an earlier one was given.
  for (const [appPath, folder] of tree) {
    for (const [name, dependency] of dependenciesOf(folder)) {
      const candidates = lookupsFrom(appPath).map((each) => `${each}/${name}`);
      if (candidates.length > MAX_DEPTH)
        throw new HandlerError(
          `Versions of ${name} depend on each other in a circle. List ${appPath.split("/")[1] ?? ""} under external.`,
        );
      const found = candidates.find((each) => !isFree(each));
      if (!found) tree.set(`node_modules/${name}`, dependency);
      else if (tree.get(found) !== dependency) tree.set(`${appPath}/node_modules/${name}`, dependency);
    }
  }
  const files = [...tree].flatMap(([appPath, folder]) =>
    filesIn(folder).map(([path, content]) => [`${appPath}/${path}`, content] as const),
  );
  return { files: Object.fromEntries(files), appPaths };
}

/** The folders in which Node looks for what the package at `appPath` imports, in order. */
function lookupsFrom(appPath: string): string[] {
  if (appPath === ".") return ["node_modules"];
  const above = lookupsFrom(posix.dirname(appPath));
  return /(^|\/)(node_modules|@[^/]+)$/.test(appPath) ? above : [`${appPath}/node_modules`, ...above];
}

function filesIn(folder: string): (readonly [string, Uint8Array])[] {
  return oncePerRun(["package", folder], () =>
    globSync("**", { cwd: folder, dot: true, ignore: LEFT_OUT }).map(
      (path) => [path, readFileSync(join(folder, path))] as const,
    ),
  );
}
