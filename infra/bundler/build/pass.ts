/** One run of esbuild over a handler. */
import { dirname, join, resolve } from "node:path";
import { build, type BuildFailure, type Message, type Metafile } from "esbuild";
import { PACKAGE_ROOT } from "../compile";
import { foldersWith, pathFrom } from "../manifest";
import { type CustomConditions, customConditionsOf, installedPackagesPlugin } from "./conditions";
import type { BuildRequest } from "./contract";
import { BANNERS, DEFINES } from "./location";
import { type Choices, modulesPlugin, type Observations } from "./modules";
import { type Declared, declaredIn } from "./packages";
import { preloadEntry } from "./preload";
import { type Input, isUsers, ownerOf } from "./source";

/** A handler gets the copy of Switchyard that deploys it, under either package's name. */
const ENTRY_POINTS = {
  "": "index.ts",
  "/producer": "azure/producer.ts",
  "/redrive": "azure/redrive.ts",
  "/testing": "testing.ts",
};
export const OUR_PACKAGES = ["switchyard", "switchyard-client"];

/** esbuild's ids for code that loads a module whose name is known only as it runs. */
export const DYNAMIC_LOADS = ["unsupported-require-call", "unsupported-dynamic-import", "indirect-require"];

interface Contents {
  /** By absolute path. */
  readonly inputs: ReadonlyMap<string, Input>;
  /** The user's own files among them. */
  readonly own: readonly string[];
  /** The folders of the package.json files above those. */
  readonly projects: readonly string[];
  /** The packages that the other inputs are in: names by folder. */
  readonly installed: ReadonlyMap<string, string>;
  readonly declared: Declared;
}

export interface Output extends Contents {
  readonly code: string;
  readonly sourceMap: string;
  readonly conditions: CustomConditions;
}

export interface Pass extends Observations {
  readonly errors: readonly Message[];
  readonly warnings: readonly Message[];
  /** Unless there are errors. */
  readonly output?: Output;
}

export async function runPass(request: BuildRequest, choices: Choices): Promise<Pass> {
  const { root, file, role } = request;
  const seen: Observations = { located: new Set(), unfit: new Set(), decorated: new Map(), externalModules: new Set() };
  // This names `default` and `batch`, so that esbuild warns of one that is missing. A CommonJS module's default is all its exports.
  const handlerEntry = `import * as exported from ${JSON.stringify(`./${pathFrom(root, file)}`)};
    const main = typeof exported.default === "object" ? exported.default?.default : exported.default;
    ${choices.format === "esm" ? "export default" : "module.exports ="} { ...exported, default: main, batch: exported.batch };`;
  const alias = OUR_PACKAGES.flatMap((name) =>
    Object.entries(ENTRY_POINTS).map(
      ([path, source]) => [name + path, join(PACKAGE_ROOT, "functions", source)] as const,
    ),
  );
  const custom = customConditionsOf(file);
  // Node does not know the condition "module", so it applies only while Node loads no package from a copy.
  const standard = choices.unbundled.size > 0 || role.kind !== "alone" ? [] : ["module"];
  try {
    const { outputFiles, metafile, warnings } = await build({
      stdin: {
        contents: role.kind === "preload" ? preloadEntry(request, choices.preloaded) : handlerEntry,
        resolveDir: root,
      },
      // Paths in the output are relative to this, so that any checkout gives the same bytes.
      absWorkingDir: root,
      outfile: "handler.js",
      bundle: true,
      platform: "node",
      target: "node20",
      format: choices.format,
      conditions: [...standard, ...custom.names],
      alias: Object.fromEntries(alias),
      external: ["@azure/functions-core"],
      define: DEFINES[choices.format],
      banner: { js: BANNERS[choices.format] },
      plugins: [modulesPlugin(request, choices, seen), installedPackagesPlugin(custom.names, standard)],
      sourcemap: "external",
      sourcesContent: false,
      logLevel: "silent",
      logOverride: Object.fromEntries(["import-is-undefined", ...DYNAMIC_LOADS].map((id) => [id, "warning"])),
      metafile: true,
      write: false,
    });
    const textOf = (extension: string): string => outputFiles.find(({ path }) => path.endsWith(extension))?.text ?? "";
    const output = {
      code: textOf(".js"),
      sourceMap: textOf(".map"),
      conditions: custom,
      ...contentsOf(metafile, root),
    };
    return { ...seen, errors: [], warnings, output };
  } catch (error) {
    const { errors, warnings = [] } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    return { ...seen, errors, warnings };
  }
}

function contentsOf(metafile: Metafile, root: string): Contents {
  const inputs = new Map<string, Input>();
  for (const [path, { format, imports }] of Object.entries(metafile.inputs)) {
    if (/^(<stdin>$|external:|preloaded:)/.test(path)) continue;
    inputs.set(resolve(root, path), {
      format,
      imports: imports.map(({ kind, original, path }) => ({
        kind,
        specifier: original ?? path,
        target: resolve(root, path),
      })),
    });
  }
  const files = [...inputs.keys()];
  const own = files.filter(isUsers);
  const projects = [...new Set(own.flatMap((file) => foldersWith("package.json", dirname(file))))];
  const installed = new Map(files.flatMap((file) => ownerOf(file) ?? []).map(({ folder, name }) => [folder, name]));
  return { inputs, own, projects, installed, declared: declaredIn(projects, [...installed.keys()]) };
}
