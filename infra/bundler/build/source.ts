/** One source file, apart from any bundle: whose it is, and what its code is. */
import { dirname, extname, join, sep } from "node:path";
import { build, type Loader, type Plugin, transform, type TransformOptions } from "esbuild";
import { PACKAGE_ROOT } from "../compile";
import { foldersWith, manifestIn, type Package, packageOf } from "../manifest";

/** A file that went into a bundle. */
export interface Input {
  /** Undefined if it neither imports nor exports anything. */
  readonly format?: "cjs" | "esm";
  /** Each as it is written, and with the absolute path that it leads to. */
  readonly imports: readonly { readonly kind: string; readonly specifier: string; readonly target: string }[];
}

export const SCRIPT = /\.([cm]?[jt]s|[jt]sx)$/;

/** Whether it is Switchyard's. The example handlers are not, since they stand in the user's place. */
export function isOurs(file: string): boolean {
  const isIn = (...folder: string[]): boolean => file.startsWith(join(PACKAGE_ROOT, ...folder) + sep);
  return isIn("functions") && !isIn("functions", "handlers");
}

export function isUsers(file: string): boolean {
  return !isOurs(file) && !packageOf(file);
}

/** The installed package that it is in, unless that is Switchyard. */
export function ownerOf(file: string): Package | undefined {
  return isOurs(file) ? undefined : packageOf(file);
}

export function loaderOf(file: string): Loader {
  return (/^\.[cm]?([jt]sx?)$/.exec(extname(file))?.[1] ?? "js") as Loader;
}

/** Whether Node takes it for an ES module. */
export function isModule(file: string): boolean {
  if (!/\.[jt]sx?$/.test(file)) return /\.m[jt]s$/.test(file);
  const [scope] = foldersWith("package.json", dirname(file));
  return scope !== undefined && manifestIn(scope).type === "module";
}

/** Its code with no types, comments or spaces, for searching. Undefined if it does not compile. */
export function codeOf(file: string, source: string, options: TransformOptions = {}): Promise<string | undefined> {
  return transform(source, {
    loader: loaderOf(file),
    minifyWhitespace: true,
    legalComments: "none",
    // This accepts both kinds of decorator, so the file's own tsconfig.json is not needed.
    tsconfigRaw: { compilerOptions: { experimentalDecorators: true } },
    ...options,
  }).then(
    ({ code }) => code,
    () => undefined,
  );
}

/**
 * Its code, with each class keeping its name: bundling renames classes, and ORMs name tables after them. The whole
 * build cannot have `keepNames`, which breaks packages that turn a function into text for a worker. `emitted` is what
 * tsc made of the file, if it was needed. Undefined if the file does not compile, which the build then reports.
 */
export async function withNames(
  file: string,
  source: string,
  emitted: string | undefined,
): Promise<string | undefined> {
  const options = { keepNames: true, sourcemap: "inline", sourcesContent: false, logLevel: "silent" } as const;
  if (emitted)
    return (await transform(emitted, { ...options, loader: file.endsWith("x") ? "jsx" : "js", jsx: "preserve" })).code;
  // A build, unlike a transform, follows the file's tsconfig.json.
  const setup: Plugin["setup"] = (plugin) =>
    plugin.onLoad({ filter: /./ }, () => ({ contents: source, loader: loaderOf(file) }));
  return build({
    ...options,
    plugins: [{ name: "source", setup }],
    entryPoints: [file],
    outfile: `${file}.js`,
    write: false,
  }).then(
    ({ outputFiles }) => outputFiles[0]?.text,
    () => undefined,
  );
}
