/**
 * Builds a handler, in a thread of its own. A package is bundled unless its code shows that it cannot be:
 * - One that asks where it is stays bundled, and is also copied, so that it finds its files.
 * - One that loads modules that esbuild cannot see or find, or that works only as a module of its own, is loaded from
 *   its copy, and so is all that it depends on.
 * - In an app with a preload, so is every package that the user's code imports.
 */
import { realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import querystring from "node:querystring";
import { compileFunction } from "node:vm";
import type { Message } from "esbuild";
import { type Package, packageNameIn, packageOf, pathFrom } from "../manifest";
import { checkExternal } from "./conditions";
import { type BuildRequest, type BuildResult, type CompiledHandler, Refusal } from "./contract";
import { emitWithMetadata } from "./decorators";
import { type Choices, placeholderOf } from "./modules";
import { closureOf, isInstrumentation, isNative, nativeRefusal, needsNative, requiredBy } from "./packages";
import { DYNAMIC_LOADS, OUR_PACKAGES, type Output, type Pass, runPass } from "./pass";
import { preloadedBy } from "./preload";
import { filesReadBy, filesReadFrom, modulePatternIn, packagesNamedIn } from "./references";
import { isOurs, ownerOf } from "./source";

export { stop } from "esbuild";

const CANNOT_BUNDLE = /^(Could not resolve|No loader is configured)|due to strict mode$/;
const FIRST_CHOICES: Choices = { format: "cjs", unbundled: new Set(), emitted: new Map() };

export async function buildHandler(given: BuildRequest): Promise<BuildResult> {
  // esbuild follows links, so its paths are the real ones.
  const request = { ...given, root: realpathSync(given.root), file: realpathSync(given.file) };
  try {
    const handler = request.role.kind === "alone" ? settle(request, FIRST_CHOICES) : settleUnbundled(request);
    return { kind: "built", handler: await handler };
  } catch (error) {
    if (error instanceof Refusal) return { kind: "refused", reason: error.message };
    throw error;
  }
}

/** In an app with a preload, a first pass finds which packages the user's code imports, and what a preload shares. */
async function settleUnbundled(request: BuildRequest): Promise<CompiledHandler> {
  const choices: Choices = { ...FIRST_CHOICES, format: "esm" };
  const { unfit, output } = await runPass(request, choices);
  const preloaded = output && request.role.kind === "preload" ? preloadedBy(request, output.inputs) : undefined;
  const sentry = preloaded?.sentry && packageOf(resolve(request.root, preloaded.sentry));
  if (sentry) unfit.add(sentry.folder);
  const unused = [...unfit].some(needsNative) ? await unusedNativeParts(request, choices) : [];
  return settle(
    { ...request, external: [...request.external, ...unused] },
    { ...choices, unbundled: unfit, preloaded },
  );
}

/** Native dependencies that the code never imports, such as Sentry's tool for builds. They are left out, and not refused. */
async function unusedNativeParts(request: BuildRequest, choices: Choices): Promise<string[]> {
  const { output } = await runPass({ ...request, role: { kind: "alone" } }, choices);
  const used = output?.installed ?? new Map<string, string>();
  return [...used.keys()]
    .flatMap(requiredBy)
    .flatMap(([name, folder]) => (!used.has(folder) && needsNative(folder) ? [name] : []));
}

/** Builds until a pass finds nothing new. For most handlers that is the first. */
async function settle(request: BuildRequest, choices: Choices): Promise<CompiledHandler> {
  const pass = await runPass(request, choices);
  const { errors, warnings, output } = pass;
  const blockers = [
    ...errors.filter(({ text }) => CANNOT_BUNDLE.test(text)),
    ...warnings.filter(({ id }) => DYNAMIC_LOADS.includes(id)),
  ];
  const binary = errors.find(({ text }) => /\.node\b/.test(text));
  const unbundled = new Set([
    ...choices.unbundled,
    ...pass.unfit,
    ...blockers.filter((each) => each !== binary).flatMap((each) => packageAt(request, each)?.folder ?? []),
  ]);
  // A module that is both bundled and loaded from its copy would have two states.
  if (output && unbundled.size === choices.unbundled.size) {
    const { installed, declared } = output;
    const loaded = new Map([...installed].filter(([folder]) => unbundled.has(folder)));
    for (const folder of closureOf(loaded, declared, request.external).packages.keys())
      if (installed.has(folder)) unbundled.add(folder);
  }
  const awaits = errors.some(({ text }) => text.startsWith("Top-level await"));
  // CommonJS loads sooner, so it is the first choice.
  const needsModule = awaits || unbundled.size > 0 || pass.externalModules.size > 0;
  const format = needsModule || choices.format === "esm" || (output && !parses(output.code)) ? "esm" : "cjs";
  if (format !== choices.format || unbundled.size > choices.unbundled.size)
    return settle(request, { ...choices, format, unbundled });

  if (binary) throw nativeRefusal(packageAt(request, binary)?.name ?? "a package");
  if (!output) {
    const isMissing = errors.some(({ text }) => text.startsWith("Could not resolve"));
    const fix = isMissing ? ". Install the package, or correct the path." : "";
    throw new Refusal(`does not compile: ${errors.map(withLocation).join("; ")}${fix}`);
  }
  if (pass.decorated.size === 0) return finish(request, choices, pass, output);
  return settle(request, { ...choices, emitted: new Map([...choices.emitted, ...emitWithMetadata(pass.decorated)]) });
}

/** An old package may not parse in strict mode, as a bundle must. esbuild names that package only in the format esm. */
function parses(code: string): boolean {
  try {
    // This runs none of it.
    compileFunction(code);
    return true;
  } catch {
    return false;
  }
}

async function finish(request: BuildRequest, choices: Choices, pass: Pass, output: Output): Promise<CompiledHandler> {
  const { root, file } = request;
  const { inputs, own, projects, installed, declared, conditions } = output;
  for (const [folder, name] of installed) if (isNative(folder)) throw nativeRefusal(name);
  checkExternal(request, conditions.names, own.map(dirname));

  const located = own.filter((each) => pass.located.has(each));
  const needed = [...installed].filter(([folder]) => output.code.includes(placeholderOf(root, folder)));
  // Only code that knows where it is can load a package by its name.
  const named = needed.length + located.length > 0 ? await namedIn(request, output) : [];
  const roots = new Map([...named, ...needed]);
  const { packages, leftOut } = closureOf(roots, declared, request.external);
  const reads = await Promise.all(
    own.map(async (by) => {
      const files = [...(pass.located.has(by) ? await filesReadBy(by) : []), ...(await filesReadFrom(root, by))];
      return [...new Set(files)].map((each) => ({ file: pathFrom(root, each), by: pathFrom(root, by) }));
    }),
  );
  // esbuild takes a file with no exports at all for CommonJS, and does not object.
  const has = (name: string): boolean =>
    inputs.get(file)?.format !== undefined &&
    !pass.warnings.some(({ location, text }) => location?.file === "<stdin>" && text.includes(`"${name}"`));
  const fromRoot = (path: string): string => pathFrom(root, path);
  const manifests = projects.map((folder) => join(folder, "package.json"));
  return {
    path: fromRoot(file),
    format: choices.format,
    code: output.code,
    sourceMap: withShortSources(request, output.sourceMap),
    exports: { default: has("default"), batch: has("batch") },
    sources: [...inputs.keys()].filter((each) => !packageOf(each)).map(fromRoot),
    configs: [...new Set([...conditions.configs, ...manifests])].map(fromRoot),
    located: located.map(fromRoot),
    reads: reads.flat(),
    copied: [...packages.values()].map((each) =>
      roots.has(each.folder) ? { ...each, placeholder: placeholderOf(root, each.folder) } : each,
    ),
    warnings: warningsOf(request, pass, output, leftOut),
    preloaded: choices.preloaded?.modules ?? [],
  };
}

/** The packages that the bundled code may load by name as it runs. */
async function namedIn(request: BuildRequest, { inputs, declared }: Output): Promise<[folder: string, name: string][]> {
  const theirs = [...inputs].filter(([file]) => !isOurs(file));
  const named = await Promise.all(theirs.map(([file, input]) => packagesNamedIn(file, input)));
  return named
    .flat()
    .filter(([, name]) => ![...OUR_PACKAGES, ...request.external].includes(name))
    .filter(([folder, name]) => declared.get(name) === "dependency" || !isNative(folder));
}

/** Switchyard's own sources become null, so that stack traces leave their frames out. */
function withShortSources(request: BuildRequest, sourceMap: string): string {
  const map = JSON.parse(sourceMap) as { sources: string[] };
  const sources = map.sources
    .map((source) => querystring.unescape(source))
    .map((source) =>
      source === "<stdin>" || isOurs(resolve(request.root, source))
        ? null
        : source.replace(/^.*node_modules\//, "node_modules/"),
    );
  return JSON.stringify({ ...map, sources });
}

function warningsOf(
  { root, role }: BuildRequest,
  pass: Pass,
  { inputs, own }: Output,
  leftOut: ReadonlyMap<string, string>,
): string[] {
  const warnings: string[] = [];
  for (const { id, location } of pass.warnings)
    if (DYNAMIC_LOADS.includes(id) && location && !isOurs(resolve(root, location.file)))
      warnings.push(
        `${location.file}:${location.line} loads a module whose name is known only as it runs. Import it by name, or list it under external or include.`,
      );
  for (const file of own) {
    const pattern = modulePatternIn(file);
    if (pattern)
      warnings.push(
        `${pathFrom(root, file)} looks for modules by the pattern ${pattern}, and a bundle has none. Import them, and list what they export.`,
      );
    const imported = inputs.get(file)?.imports.flatMap(({ specifier }) => packageNameIn(specifier) ?? []);
    const patcher = role.kind === "alone" && imported?.find((name) => isInstrumentation(name, dirname(file)));
    if (patcher)
      warnings.push(
        `${pathFrom(root, file)} imports ${patcher}, which cannot instrument the packages in a bundle. Start it in a module of its own, and name that under preload.`,
      );
  }
  for (const [name, by] of leftOut)
    warnings.push(`${name} is a native module, so it is left out. If ${by} uses it, list it under external.`);
  return warnings;
}

/** The package that one of esbuild's messages is about. */
function packageAt({ root }: BuildRequest, { location }: Message): Package | undefined {
  return location ? ownerOf(resolve(root, location.file)) : undefined;
}

function withLocation({ location, text }: Message): string {
  return location && location.file !== "<stdin>" ? `${location.file}:${location.line}: ${text}` : text;
}
