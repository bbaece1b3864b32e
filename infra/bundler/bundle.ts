import { createHash } from "node:crypto";
import { readFileSync, realpathSync } from "node:fs";
import { posix, resolve } from "node:path";
import { CODE_DIGEST } from "../../functions/contract/settings";
import { digest } from "../foundation/names";
import { type CompiledHandler, OR_BY_NAME } from "./build/contract";
import { keep, keepAs } from "./bundle-cache";
import { compileTrigger, oncePerRun, type Trigger } from "./compile";
import { pathFrom } from "./manifest";
import { nodeModulesOf } from "./node-modules";
import { type Files, zipOf } from "./zip";

export interface Bundle {
  /** The zip's SHA-256. It is in `BUNDLES` as `<hash>.zip`, beside `<hash>.json`, which lists the files that it was made from. */
  readonly hash: string;
}

export interface AppCode {
  readonly trigger: Trigger;
  /** One handler, or one for each tier of a pool. */
  readonly handlers?: CompiledHandler | ReadonlyMap<string, CompiledHandler>;
  readonly preload?: CompiledHandler | undefined;
  /** What it includes, by its path from the project's root, and its external packages. */
  readonly files?: Files;
  /** It has `sendsTo`. */
  readonly sends?: boolean;
}

const OURS = "_switchyard";
const ENTRY = `${OURS}/index.js`;
const NAMED_PATH = new RegExp(`(?<=from ")([^"/\\n]+)(/[^"\\n]*)${OR_BY_NAME}([^"]+)`, "g");

// V8 formats a stack when it is first read, so a process that meets no error loads neither this file nor a map.
// It is set again once the handler has loaded, since a package such as source-map-support replaces it.
const MAP_STACKS = `let mapping;
function mapStacks(loaded) {
  const format = Error.prepareStackTrace;
  if (format && format !== mapping)
    Error.prepareStackTrace = mapping = (error, frames) => {
      const stack = format(error, frames);
      try { return require("./stacks.js").mapStack(stack, __dirname); } catch { return stack; }
    };
  return loaded;
}
mapStacks();\n`;

/** The zip that is deployed: same source, same bytes. */
export function bundleApp(
  root: string,
  { trigger, handlers = new Map(), preload, files: beside = {}, sends }: AppCode,
  hostJson: object,
): Bundle {
  const all = [...("code" in handlers ? [handlers] : new Set(handlers.values())), ...(preload ? [preload] : [])];
  // With a preload the user's sources are shipped too, since an error tracker reads the lines around each frame from them.
  const readable = preload ? all.flatMap(scriptsOf) : [];
  const included = Object.keys(beside).filter((path) => !path.startsWith("node_modules/"));
  // The path to a handler outside the project may differ between machines, so it is kept only if the code may look for files.
  const keepsItsPath = ({ path, located }: CompiledHandler): boolean =>
    located.length > 0 || (!path.includes("node_modules/") && (included.length > 0 || !path.startsWith("../")));
  const appPathOf = appPathsFor(root, [
    ...included,
    ...readable,
    ...all.filter(keepsItsPath).flatMap(({ path, located }) => [path, ...located]),
  ]);
  const fileOf = (handler: CompiledHandler): string => {
    const { path, format } = handler;
    const stem = keepsItsPath(handler) ? appPathOf(path) : `${OURS}/${digest(path)}-${posix.basename(path)}`;
    return `${stem}.${format === "esm" ? "mjs" : "cjs"}`;
  };
  const dependencies = externalIn(beside);
  const packages = nodeModulesOf(
    all.flatMap(({ copied }) => copied),
    Object.keys(dependencies),
  );

  const load = (handler: CompiledHandler): string => {
    const path = `../${fileOf(handler)}`;
    if (handler.format === "cjs") return `require(${JSON.stringify(path)})`;
    return `(await import(${JSON.stringify(path.split("/").map(encodeURIComponent).join("/"))})).default`;
  };
  const argument =
    "code" in handlers
      ? load(handlers)
      : `{ ${[...handlers].map(([tier, handler]) => `${JSON.stringify(tier)}: ${load(handler)}`).join(", ")} }`;
  const loader = `${all.some(({ format }) => format === "esm") ? "async " : ""}() => ${all.length > 0 ? "mapStacks" : ""}(${argument})`;
  const loaders = preload
    ? `${loader}, ${preloadArgument(preload, load(preload), Object.keys({ ...beside, ...packages.files }))}`
    : loader;
  const entry = `${all.length > 0 ? MAP_STACKS : ""}require("./runtime.js").register(${loaders});\n`;
  const sources = new Map(readable.map((path) => [path, appPathOf(path)]));
  const files: Files = {
    ...Object.fromEntries(
      [...sources].map(([path, appPath]) => [appPath, readFileSync(resolve(realpathSync(root), path))]),
    ),
    // Files inside the project also keep their own paths, so that a path from the working directory finds them.
    ...Object.fromEntries(Object.entries(beside).filter(([path]) => !path.startsWith("../"))),
    ...Object.fromEntries(included.map((path) => [appPathOf(path), beside[path] ?? new Uint8Array()])),
    ...packages.files,
    "host.json": Buffer.from(JSON.stringify(hostJson, null, 2)),
    "package.json": Buffer.from(JSON.stringify({ main: ENTRY, dependencies })),
    [ENTRY]: Buffer.from(entry),
    [`${OURS}/runtime.js`]: compileTrigger(trigger).code,
    // Files of their own, which a cold start does not even parse.
    ...(trigger === "tier" && { [`${OURS}/peek.js`]: compileTrigger("peek").code }),
    ...(sends && { [`${OURS}/topic-sender.js`]: compileTrigger("topic-sender").code }),
    ...(all.length > 0 && { [`${OURS}/stacks.js`]: compileTrigger("stacks").code }),
    ...Object.fromEntries(all.flatMap((handler) => filesOf(handler, fileOf(handler), packages.appPaths, sources))),
  };
  const stamped = Buffer.from(`process.env.${CODE_DIGEST} = "${digestOf(files)}";\n${entry}`);
  const hash = keep(root, zipOf({ ...files, [ENTRY]: stamped }), "zip");
  const inputs = all.flatMap(({ sources, configs }) => [...sources, ...configs]);
  keepAs(root, `${hash}.json`, JSON.stringify([...inputs, ...included]));
  return { hash };
}

/** The scripts that its frames can name, which are none of Switchyard's. */
function scriptsOf({ sources, sourceMap }: CompiledHandler): string[] {
  const named = new Set((JSON.parse(sourceMap) as { sources: unknown[] }).sources);
  return sources.filter((path) => named.has(path) && /\.[cm]?[jt]sx?$/.test(path));
}

/** The runtime's `PreloadFile`, as code. `paths` are those of the app's packages. */
function preloadArgument({ path, code }: CompiledHandler, load: string, paths: readonly string[]): string {
  const hooksImportsItself = /\bhook\.mjs|import-in-the-middle/.test(code);
  const hooks = (hooksImportsItself ? [] : paths)
    .filter((each) => each.endsWith("node_modules/import-in-the-middle/hook.mjs"))
    .sort()
    .map((each) => `require.resolve(${JSON.stringify(`../${each}`)})`);
  return `{ name: ${JSON.stringify(path)}, load: async () => mapStacks(${load}), importHooks: [${hooks.join(", ")}] }`;
}

/** Sentry takes a frame for the user's own only if its path starts with a full stop or a slash. */
function withSourcesAt(sourceMap: string, appPaths: ReadonlyMap<string, string>): string {
  if (appPaths.size === 0) return sourceMap;
  const map = JSON.parse(sourceMap) as { sources: (string | null)[] };
  const sources = map.sources.map((path) => (path && appPaths.has(path) ? `./${appPaths.get(path) ?? ""}` : path));
  return JSON.stringify({ ...map, sources });
}

function filesOf(
  handler: CompiledHandler,
  file: string,
  appPaths: ReadonlyMap<string, string>,
  sources: ReadonlyMap<string, string>,
): [string, Uint8Array][] {
  const paths = [...appPaths].map(
    ([placeholder, appPath]) => [placeholder, `./${posix.relative(posix.dirname(file), appPath)}`] as const,
  );
  const named = handler.code.replace(NAMED_PATH, (_, placeholder: string, path: string, name: string) =>
    appPaths.get(placeholder) === `node_modules/${name}` ? name : placeholder + path,
  );
  const code = paths.reduce((text, [placeholder, path]) => text.replaceAll(placeholder, path), named);
  // Apps that share a handler get the same buffer, which `zipOf` compresses only once.
  const bytesOf = (text: string): Uint8Array => oncePerRun(["bytes", digest(text, 64)], () => Buffer.from(text));
  return [
    [file, bytesOf(code)],
    [`${file}.map`, bytesOf(withSourcesAt(handler.sourceMap, sources))],
  ];
}

/** The packages that were installed for the apps' platform, and not copied. */
function externalIn(files: Files): Record<string, string> {
  const names = Object.keys(files).flatMap(
    (path) => /^node_modules\/((?:@[^/]+\/)?[^/]+)\/package\.json$/.exec(path)?.[1] ?? [],
  );
  return Object.fromEntries(names.sort().map((name) => [name, "*"]));
}

function digestOf(files: Files): string {
  const hash = createHash("sha256");
  for (const [name, content] of Object.entries(files).sort(([a], [b]) => (a < b ? -1 : 1)))
    hash.update(`${name}\0${content.length}\0`).update(content);
  return hash.digest("hex").slice(0, 12);
}

/**
 * Gives the path in the app of each of `paths`, which are from `root`, so that every path from one to another still holds. While
 * all are inside the root, that is the app's folder. Otherwise the folder that holds them all is put inside the app.
 */
function appPathsFor(root: string, paths: readonly string[]): (path: string) => string {
  const levels = paths.reduce((max, path) => Math.max(max, (/^(\.\.\/)*/.exec(path)?.[0].length ?? 0) / 3), 0);
  if (levels === 0) return (path) => path;
  const real = realpathSync(root);
  const top = resolve(real, "../".repeat(levels));
  return (path) => posix.join(OURS, "workspace", pathFrom(top, resolve(real, path)));
}
