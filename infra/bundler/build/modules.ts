/** The esbuild plugin that decides what each file becomes in a handler's bundle. */
import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { OnLoadResult, OnResolveArgs, OnResolveResult, Plugin, PluginBuild } from "esbuild";
import { digest } from "../../foundation/names";
import { type Package, packageNameIn, packageOf, pathFrom } from "../manifest";
import { type BuildRequest, OR_BY_NAME } from "./contract";
import { metadataConfigOf } from "./decorators";
import { asksForItsParent, asksWhereItIs, locatedAt, withGlobalRequire } from "./location";
import { lookUpPreloaded, PRELOADED, type Preloaded, takenFromPreload } from "./preload";
import { isModule, isOurs, isUsers, loaderOf, ownerOf, SCRIPT, withNames } from "./source";

/** What earlier passes have found, and this one acts on. */
export interface Choices {
  readonly format: "cjs" | "esm";
  /** The folders of the packages that are loaded from their copies. */
  readonly unbundled: ReadonlySet<string>;
  /** By file, what tsc made of it. */
  readonly emitted: ReadonlyMap<string, string>;
  /** What a preload shares with the handlers. */
  readonly preloaded?: Preloaded;
}

export interface Observations {
  /** The files that ask where they are. */
  readonly located: Set<string>;
  /** The folders of the packages that would build, but not work, in a bundle. */
  readonly unfit: Set<string>;
  /** The files that need decorator metadata and lack it, each with its tsconfig.json. */
  readonly decorated: Map<string, string>;
  /** The external packages that were imported as ES modules. */
  readonly externalModules: Set<string>;
}

const PLACEHOLDER = "switchyard-copy:";

export function placeholderOf(root: string, folder: string): string {
  return PLACEHOLDER + digest(pathFrom(root, folder), 16);
}

export function modulesPlugin(request: BuildRequest, choices: Choices, seen: Observations): Plugin {
  const { root, role } = request;
  const appPathOf = (file: string): string => {
    const owner = packageOf(file);
    // The handler's own file is the bundle, so that it can start a worker thread on itself.
    if (!owner && file === request.file) return `${basename(file)}.${choices.format === "esm" ? "mjs" : "cjs"}`;
    if (!owner) return pathFrom(dirname(request.file), file);
    return `${placeholderOf(root, owner.folder)}/${pathFrom(owner.folder, file)}`;
  };

  /** Where a file's copy is loaded from. A main ES module is imported by its package's name, or instrumentation would miss it. */
  const copyOf = async (plugin: PluginBuild, file: string, { name, folder }: Package): Promise<string> => {
    const options = { kind: "import-statement", resolveDir: folder, pluginData: true } as const;
    const isMain = role.kind !== "alone" && isModule(file) && (await plugin.resolve(name, options)).path === file;
    return isMain ? `${appPathOf(file)}${OR_BY_NAME}${name}` : appPathOf(file);
  };

  const load = async (plugin: PluginBuild, file: string): Promise<OnLoadResult | undefined> => {
    if (isOurs(file)) return undefined;
    const owner = packageOf(file);
    if (owner && (choices.unbundled.has(owner.folder) || (role.kind !== "alone" && seen.unfit.has(owner.folder))))
      return { contents: forwarding(await copyOf(plugin, file, owner), isModule(file)) };
    const preloaded = role.kind === "after-preload" && role.preloaded.find(({ path }) => join(root, path) === file);
    if (preloaded) return { contents: takenFromPreload(preloaded) };
    if (!SCRIPT.test(file)) return undefined;
    const text = readFileSync(file, "utf8");
    // A byte order mark would shift the source map, and an editor that adds one would redeploy the app.
    const source = text.replace(/^\uFEFF/, "");
    const named =
      !owner && /\bclass(\s+[\w$]|\s*\{)/.test(source)
        ? await withNames(file, source, choices.emitted.get(file))
        : undefined;
    const tsconfig = named?.includes("__decorateClass(") && metadataConfigOf(file);
    if (tsconfig && !choices.emitted.has(file)) seen.decorated.set(file, tsconfig);
    const contents = owner ? source : withGlobalRequire(named ?? source);
    const loader = loaderOf(file);
    if (owner && (await asksForItsParent(file, source))) seen.unfit.add(owner.folder);
    if (!(await asksWhereItIs(file, contents))) return contents === text ? undefined : { contents, loader };
    seen.located.add(file);
    return { contents: locatedAt(appPathOf(file), contents), loader };
  };

  /** Resolves a package as Node would for the user's file, and keeps it out of the bundle. */
  const unbundle = async (plugin: PluginBuild, args: OnResolveArgs): Promise<OnResolveResult | undefined> => {
    const { path, kind, importer, resolveDir, namespace } = args;
    if (args.pluginData || namespace !== "file" || !isUsers(importer)) return undefined;
    if (request.external.includes(packageNameIn(path) ?? path)) return undefined;
    // An import in a CommonJS project is a require, which instrumentation can always patch.
    const isRequired = kind === "import-statement" && !isModule(importer);
    for (const each of isRequired ? (["require-call", kind] as const) : [kind]) {
      const { path: file } = await plugin.resolve(path, { kind: each, resolveDir, importer, pluginData: true });
      if (!file) continue;
      const owner = ownerOf(file);
      if (!owner) return undefined;
      seen.unfit.add(owner.folder);
      return { path: file };
    }
    return undefined;
  };

  return {
    name: "modules",
    setup(plugin) {
      plugin.onLoad({ filter: /./, namespace: "file" }, ({ path }) => load(plugin, path));
      plugin.onResolve({ filter: new RegExp(`^${PLACEHOLDER}`) }, () => ({ external: true }));
      plugin.onResolve({ filter: new RegExp(`^${PRELOADED}`) }, ({ path }) => ({ path, namespace: "preloaded" }));
      plugin.onLoad({ filter: /./, namespace: "preloaded" }, ({ path }) => ({ contents: lookUpPreloaded(path) }));
      if (role.kind !== "alone") plugin.onResolve({ filter: /^[^./]/ }, (args) => unbundle(plugin, args));
      if (request.external.length === 0) return;
      const filter = new RegExp(`^(${request.external.join("|").replaceAll(".", "\\.")})(/|$)`);
      plugin.onResolve({ filter }, async ({ path, kind, resolveDir, namespace, pluginData }) => {
        if (pluginData) return undefined;
        if (namespace === "external" || kind.startsWith("require")) return { external: true };
        const local = await plugin.resolve(path, { kind, resolveDir, pluginData: true });
        if (!local.path || !isModule(local.path)) return { path, namespace: "external" };
        seen.externalModules.add(path);
        return { external: true };
      });
      plugin.onLoad({ filter: /./, namespace: "external" }, ({ path }) => ({ contents: forwarding(path, false) }));
    },
  };
}

// Node can import only those names from CommonJS that it can see without running it. `require` gives all.
function forwarding(target: string, asModule: boolean): string {
  const quoted = JSON.stringify(target);
  return asModule
    ? `import * as all from ${quoted}; export * from ${quoted}; export default all.default;`
    : `module.exports = require(${quoted});`;
}
