/** A bundle is one file, but each module in it is told where its own file would be. */
import { codeOf } from "./source";

const MENTION = /\b(__dirname|__filename|import\s*\.\s*meta|require\s*\.\s*resolve)\b/;

/** esbuild looks `__here` up in each module's own scope, where `locatedAt` declares it. */
const LOCATION_DEFINES = {
  __dirname: "__here.dirname",
  __filename: "__here.filename",
  "import.meta": "__here",
  "require.resolve": "__here.require.resolve",
};

const LOCATE = `function __locate(path) {
  const { pathToFileURL } = require("node:url");
  const filename = require("node:path").join(__bundleFolder, path);
  const url = pathToFileURL(filename).href;
  const load = require("node:module").createRequire(filename);
  const resolve = (name) => /^(\\.{0,2}\\/|\\w+:)/.test(name) ? new URL(name, url).href : pathToFileURL(load.resolve(name)).href;
  return { filename, dirname: require("node:path").dirname(filename), url, resolve, require: load };
}`;

export const BANNERS = {
  cjs: `"use strict";\nconst __bundleFolder = __dirname;\n${LOCATE}`,
  esm: `import { createRequire as __createRequire } from "node:module";
const require = __createRequire(import.meta.url), __bundleFolder = import.meta.dirname, __module = { parent: {} };
${LOCATE}`,
};

/** TypeScript that is compiled to CommonJS may ask `require.main === module`, though its bundle is an ES module. */
export const DEFINES = { cjs: LOCATION_DEFINES, esm: { ...LOCATION_DEFINES, module: "__module" } };

const OWN_REQUIRE = /(?<=^|; )const require = (?:\w+\.)?createRequire\(import\.meta\.url\)(?=;|\r?$)/m;

/** esbuild follows only the global `require`, which finds the same modules as the one that an ES module makes. */
export function withGlobalRequire(source: string): string {
  return source.replace(OWN_REQUIRE, (declaration) => ";".padEnd(declaration.length));
}

/** A bundled module has no parent, so one that asks would take itself for the program. */
export async function asksForItsParent(file: string, source: string): Promise<boolean> {
  if (!source.includes("module.parent")) return false;
  const code = await codeOf(file, source, { define: { "module.parent": "__parentOfModule" } });
  return code?.includes("__parentOfModule") ?? false;
}

/** A mention in a comment does not count. A file that cannot be compiled here is taken to ask. */
export async function asksWhereItIs(file: string, source: string): Promise<boolean> {
  if (!MENTION.test(source)) return false;
  const code = await codeOf(file, source, { define: LOCATION_DEFINES });
  return code?.includes("__here") ?? true;
}

/** `path` is from the bundle's folder. It adds no line, so the source map still holds. */
export function locatedAt(path: string, source: string): string {
  return `var __here = /* @__PURE__ */ __locate(${JSON.stringify(path)});${source.replace(/^#!/, "//")}`;
}
