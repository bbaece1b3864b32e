import { dirname, join } from "node:path";
import { type BuildOptions, buildSync, version } from "esbuild";
import { pathFrom } from "./manifest";
import { cached, type Compiled } from "./module-cache";

/** Apps are always bundled from the TypeScript source, whether this file runs from there or from dist. */
export const PACKAGE_ROOT = dirname(require.resolve("switchyard/package.json"));

/** Why a handler cannot be deployed. The message names its file. */
export class HandlerError extends Error {
  override readonly name = "HandlerError";
}

export type Trigger = "tier" | "consumer" | "pool" | "sender" | "watcher";

const COMMON = {
  bundle: true,
  platform: "node",
  target: "node20",
  format: "cjs",
  // ES modules, the Azure SDKs among them, use these on load, and CommonJS has none.
  define: {
    "import.meta.url": "__moduleUrl",
    "import.meta.dirname": "__dirname",
    "import.meta.filename": "__filename",
  },
  banner: { js: '"use strict";\nconst __moduleUrl = require("node:url").pathToFileURL(__filename).href;' },
  logLevel: "silent",
  metafile: true,
  write: false,
} as const satisfies BuildOptions;

const compiled = new Map<string, unknown>();

/** Remembers a result until this run of the program ends. Under the Automation API one process runs it often, as its sources change. */
export function oncePerRun<Result>(key: readonly unknown[], make: () => Result): Result {
  const text = JSON.stringify(key);
  if (compiled.size === 0) setImmediate(() => compiled.clear());
  if (!compiled.has(text)) compiled.set(text, make());
  return compiled.get(text) as Result;
}

/** One of our own files with all that it imports. */
export function compileModule(file: string, options: BuildOptions = {}): Compiled {
  const specifier = JSON.stringify(`./${pathFrom(PACKAGE_ROOT, file)}`);
  const build = {
    ...options,
    ...COMMON,
    stdin: { contents: `export * from ${specifier};`, resolveDir: PACKAGE_ROOT },
    // Paths in the output are relative to this, so that any checkout gives the same bytes.
    absWorkingDir: PACKAGE_ROOT,
    external: ["@azure/functions-core", ...(options.external ?? [])],
  };
  const compile = (): Compiled => {
    const { outputFiles, metafile } = buildSync(build);
    const inputs = Object.keys(metafile.inputs).filter((path) => path !== "<stdin>");
    return { code: outputFiles[0]?.contents ?? new Uint8Array(), inputs };
  };
  return oncePerRun(["module", build], () => cached(PACKAGE_ROOT, [version, build], compile));
}

/** A trigger and the runtime, apart from any handler, so that every app of a kind shares the work. */
export function compileTrigger(trigger: Trigger | "peek" | "topic-sender" | "stacks"): Compiled {
  // Less to parse on a cold start. Names stay, for stack traces.
  return compileModule(join(PACKAGE_ROOT, "functions", "triggers", trigger), {
    minifyWhitespace: true,
    lineLimit: 300,
    alias: {
      // Its CommonJS build would load every policy, and the runtime uses few.
      cockatiel: "cockatiel/dist/esm/index.js",
      jsonwebtoken: "./functions/triggers/no-signing",
    },
    external: ["./peek.js", "./topic-sender.js"],
  });
}
