/**
 * What a preload and the handlers after it share. They are separate bundles, yet a file that both import must run once:
 * the preload's bundle lists its modules in a global, and a handler's bundle takes them from there.
 */
import { createRequire } from "node:module";
import { join } from "node:path";
import { manifestIn, packageOf, pathFrom } from "../manifest";
import type { BuildRequest, PreloadedModule } from "./contract";
import { withAllRequired } from "./packages";
import { type Input, isUsers } from "./source";

export const PRELOADED = "switchyard-preloaded:";

const REGISTRY = 'globalThis[Symbol.for("switchyard.preloaded")]';
const SENTRY = "@sentry/node";

export interface Preloaded {
  readonly modules: readonly PreloadedModule[];
  /** What to import for the copy of Sentry that it starts, if any. */
  readonly sentry: string | undefined;
}

/** The user's own files that a preload has loaded by the time that it ends, or can load at once. */
export function preloadedBy({ root, file }: BuildRequest, inputs: ReadonlyMap<string, Input>): Preloaded {
  const importsOf = (each: string): Input["imports"] => inputs.get(each)?.imports ?? [];
  const reachedBy = (...kinds: string[]): Set<string> => {
    const reached = new Set([file]);
    for (const each of reached)
      for (const { kind, target } of importsOf(each))
        if (kinds.includes(kind) && inputs.has(target) && isUsers(target)) reached.add(target);
    return reached;
  };
  const imported = reachedBy("import-statement");
  const all = [...reachedBy("import-statement", "require-call")];
  const modules = all.map((each): PreloadedModule => {
    const isModule = inputs.get(each)?.format === "esm";
    return { path: pathFrom(root, each), isModule, isImported: isModule && imported.has(each) };
  });
  const found = all.flatMap(importsOf).find(({ specifier }) => specifier === SENTRY);
  if (!found) return { modules, sentry: sentryBehind(root, [...inputs.keys()]) };
  return { modules, sentry: inputs.has(found.target) ? `./${pathFrom(root, found.target)}` : SENTRY };
}

/** The copy that one of these files' packages requires, as @sentry/nestjs or a company's own wrapper does. */
function sentryBehind(root: string, files: readonly string[]): string | undefined {
  const packages = withAllRequired(files.flatMap((file) => packageOf(file)?.folder ?? []));
  const folder = packages.find((each) => manifestIn(each).name === SENTRY);
  return folder && `./${pathFrom(root, createRequire(join(folder, "package.json")).resolve(SENTRY))}`;
}

/** The entry of a preload's bundle. Its default export is the runtime's `LoadedPreload`. */
export function preloadEntry({ root, file }: BuildRequest, preloaded: Preloaded | undefined): string {
  const { modules = [], sentry } = preloaded ?? {};
  const specifier = (path: string): string => JSON.stringify(`./${path}`);
  return [
    `import * as exported from ${specifier(pathFrom(root, file))};`,
    sentry ? `import * as sentry from ${JSON.stringify(sentry)};` : "const sentry = undefined;",
    `${REGISTRY} = {};`,
    // A module that awaits at its top level cannot be required.
    ...modules.map(({ path, isImported }, index) =>
      isImported
        ? `import * as module${index} from ${specifier(path)}; ${REGISTRY}[${JSON.stringify(path)}] = () => module${index};`
        : `${REGISTRY}[${JSON.stringify(path)}] = () => require(${specifier(path)});`,
    ),
    "export default { exported, sentry };",
  ].join("\n");
}

/** What such a file becomes in a handler's bundle. */
export function takenFromPreload({ path, isModule }: PreloadedModule): string {
  const quoted = JSON.stringify(PRELOADED + path);
  return isModule
    ? `export * from ${quoted}; export default require(${quoted}).default;`
    : `module.exports = require(${quoted});`;
}

/** The content of a module whose name starts with `PRELOADED`. */
export function lookUpPreloaded(name: string): string {
  return `module.exports = ${REGISTRY}[${JSON.stringify(name.slice(PRELOADED.length))}]();`;
}
