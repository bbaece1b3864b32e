/** What a bundle's modules refer to without importing it. Nothing here runs them. */
import { existsSync, readFileSync, statSync } from "node:fs";
import { isBuiltin } from "node:module";
import { basename, dirname, join, parse } from "node:path";
import type * as Nft from "@vercel/nft";
import { findPackage, foldersWith, manifestIn, packageNameIn, packageOf, pathFrom } from "../manifest";
import { codeOf, type Input, SCRIPT } from "./source";

// A string that could be a package's name or a path in one, and is not the end of an import.
const NAME_IN_QUOTES = /(?<!\b(?:from|import)\s{0,3}\(?)["'`]((?:@[\w.-]+\/)?\w[\w.-]*)(?:\/[\w./-]*)?["'`]/g;
const MODULE_PATTERN = /["'`]([\w$./{}-]*\*[\w*./-]*(?:\.[jt]s|\{[.jts,]+\}))["'`]/;
const USES_FILES = /["'](node:)?fs(\/promises|-extra)?["']|\bprocess\.cwd\(/;
// In minified code, the strings that a call starts with: `readFile("a/b")`, or `join(process.cwd(),"a","b")`.
const FIRST_ARGUMENTS = /(?<!\b(?:require|import))\((?:process\.cwd\(\),)?("[\w. /@-]+"(?:,"[\w. /@-]+")*)/g;
// A .env is for this machine, and the app has a package.json of its own.
const NEVER_INCLUDED = /^(\.|package\.json$)/;

/** The dependencies that a file names in a string and does not import, as in pino's `target: "pino-pretty"`. */
export async function packagesNamedIn(file: string, { imports }: Input): Promise<[folder: string, name: string][]> {
  if (!SCRIPT.test(file)) return [];
  const owner = packageOf(file);
  const manifests = (owner ? [owner.folder] : foldersWith("package.json", dirname(file))).map(manifestIn);
  const declared = new Set(
    manifests.flatMap((each) => Object.keys({ ...each.dependencies, ...(!owner && each.devDependencies) })),
  );
  if (declared.size === 0) return [];
  const imported = new Set(imports.map(({ specifier }) => packageNameIn(specifier)));
  const namesIn = (text: string): string[] =>
    [...new Set([...text.matchAll(NAME_IN_QUOTES)].map(([, name = ""]) => name))].filter(
      (name) => declared.has(name) && !isBuiltin(name) && !imported.has(name),
    );
  const source = readFileSync(file, "utf8");
  if (namesIn(source).length === 0) return [];
  return namesIn((await codeOf(file, source)) ?? source).flatMap((name) => {
    const folder = findPackage(name, dirname(file));
    return folder ? [[folder, name] as [string, string]] : [];
  });
}

/** The files on this machine that one of the user's modules finds by its own location. */
export async function filesReadBy(file: string): Promise<string[]> {
  // It takes longer to load than most handlers take to build.
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  const { nodeFileTrace } = require("@vercel/nft") as typeof Nft;
  const source = readFileSync(file, "utf8");
  const define = { "import.meta.dirname": "__dirname", "import.meta.filename": "__filename" };
  const code = (await codeOf(file, source, { target: "node20", define })) ?? source;
  const base = parse(file).root;
  const { reasons } = await nodeFileTrace([file], {
    base,
    // It sees only this one module, and follows no import. The files that it finds are not analysed in turn.
    readFile: (path) => Promise.resolve(path === file ? code : ""),
    resolve: () => Promise.resolve([]),
    ignore: (path) => path.includes("node_modules"),
  });
  return [...reasons]
    .filter(([, { ignored, type }]) => !ignored && !type.includes("initial"))
    .map(([path]) => join(base, path))
    .filter(isIncludable)
    .sort();
}

/** The files that it names by a path from the working directory, which in an app stands for `root`. */
export async function filesReadFrom(root: string, file: string): Promise<string[]> {
  const source = SCRIPT.test(file) ? readFileSync(file, "utf8") : "";
  if (!USES_FILES.test(source)) return [];
  const code = (await codeOf(file, source)) ?? source;
  return [...code.matchAll(FIRST_ARGUMENTS)]
    .map(([, strings = ""]) => JSON.parse(`[${strings}]`) as string[])
    .flatMap((parts) => [join(root, ...parts.slice(0, 1)), join(root, ...parts)])
    .filter((path) => !pathFrom(root, path).startsWith("../") && !packageOf(path) && isIncludable(path));
}

function isIncludable(path: string): boolean {
  return !NEVER_INCLUDED.test(basename(path)) && existsSync(path) && statSync(path).isFile();
}

/** A pattern for modules in a string, such as TypeORM's `entities` takes. */
export function modulePatternIn(file: string): string | undefined {
  return SCRIPT.test(file) ? MODULE_PATTERN.exec(readFileSync(file, "utf8"))?.[1] : undefined;
}
