/**
 * `customConditions` in tsconfig.json, with which a workspace's packages export their source in the place of their build.
 *
 * esbuild does not read that option, and applies its own `conditions` to every package. An installed package must resolve
 * as it does in Node: it may have a condition of the same name that leads to a development build, or to source that it
 * does not ship. So the build gets the conditions, and a plugin resolves such a package again without them.
 */
import { statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { context, type Plugin, type PluginBuild } from "esbuild";
import { type Cache, createFilesMatcher, getTsconfig, parseTsconfig, type TsConfigResult } from "get-tsconfig";
import { findPackage, isInstalled, manifestIn, packageNameIn, packageOf } from "../manifest";
import { type BuildRequest, Refusal } from "./contract";

export interface CustomConditions {
  readonly names: readonly string[];
  /** The files that were read to find them. */
  readonly configs: readonly string[];
}

/** As tsc does, it takes those of the entry's project for every file that the entry leads to. */
export function customConditionsOf(file: string): CustomConditions {
  if (packageOf(file)) return { names: [], configs: [] };
  const cache: Cache<string> = new Map();
  try {
    const names = projectOf(file, cache)?.config.compilerOptions?.customConditions ?? [];
    // Only its cache says which files the library has followed through `extends`.
    const configs = [...cache.keys()].flatMap((key) => /^readFileSync:(.*):utf8$/.exec(key)?.[1] ?? []);
    return { names, configs };
  } catch (error) {
    throw new Refusal(`has a tsconfig.json that cannot be read: ${(error as Error).message}`);
  }
}

/** The nearest tsconfig.json, unless that leaves the file to one of its `references`. */
function projectOf(file: string, cache: Cache<string>): TsConfigResult | undefined {
  const nearest = getTsconfig(dirname(file), undefined, cache);
  if (!nearest) return undefined;
  const includesFile = (project: TsConfigResult): boolean => createFilesMatcher(project)(file) !== undefined;
  if (includesFile(nearest)) return nearest;
  const referenced = (nearest.config.references ?? []).map((reference) => {
    const target = resolve(dirname(nearest.path), reference.path);
    const path = statSync(target).isDirectory() ? join(target, "tsconfig.json") : target;
    return { path, config: parseTsconfig(path, cache) };
  });
  return referenced.find(includesFile) ?? nearest;
}

/** Resolves installed packages with the `standard` conditions alone. */
export function installedPackagesPlugin(custom: readonly string[], standard: string[]): Plugin {
  return {
    name: "installed-packages",
    async setup(plugin) {
      if (custom.length === 0) return;
      let plain: PluginBuild;
      const plugins: Plugin[] = [{ name: "resolver", setup: (build) => void (plain = build) }];
      const resolver = await context({ platform: "node", conditions: standard, plugins, logLevel: "silent" });
      plugin.onDispose(() => void resolver.dispose());
      plugin.onResolve({ filter: /^[^./]/ }, ({ path, kind, importer, resolveDir }) => {
        const name = packageNameIn(path) ?? path;
        const folder = name.startsWith("#") ? packageOf(importer)?.folder : findPackage(name, resolveDir);
        if (!folder || !isInstalled(folder) || !conditionUsedBy(folder, custom)) return undefined;
        return plain.resolve(path, { kind, importer, resolveDir });
      });
    },
  };
}

/** Refuses an external package that needs a custom condition, which Node would not apply. `users` are the folders of the user's files. */
export function checkExternal({ external }: BuildRequest, custom: readonly string[], users: readonly string[]): void {
  for (const name of external) {
    const linked = users.flatMap((user) => findPackage(name, user) ?? []).filter((folder) => !isInstalled(folder));
    const condition = linked.map((folder) => conditionUsedBy(folder, custom)).find(Boolean);
    if (condition)
      throw new Refusal(
        `gets the source of ${name} by the condition "${condition}" in its tsconfig.json, but external would deploy that package's last build. Take ${name} out of external, and list the native modules that it imports.`,
      );
  }
}

function conditionUsedBy(folder: string, conditions: readonly string[]): string | undefined {
  const { exports, imports } = manifestIn(folder);
  const maps = JSON.stringify([exports, imports]);
  return conditions.find((condition) => maps.includes(`${JSON.stringify(condition)}:`));
}
