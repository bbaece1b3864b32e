import { existsSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { type BuildFailure, buildSync } from "esbuild";

export const PACKAGE_ROOT = join(__dirname, "..", "..");

export interface Compiled {
  readonly code: Uint8Array;
  /** Every file that went into it, from the project's root. */
  readonly inputs: readonly string[];
}

/** Why a handler cannot be deployed. The message names its file. */
export class HandlerError extends Error {
  override readonly name = "HandlerError";
}

/** One handler, or one for each tier of a pool. */
export type Handlers = string | Readonly<Record<string, string>>;

export type Trigger = "tier" | "consumer" | "pool" | "sender" | "watcher";

const compiled = new Map<string, Compiled>();

/** One file that holds a trigger, its handlers and all that they import. Apps with the same ones share the work. */
export function compileApp(root: string, trigger: Trigger, handlers?: Handlers): Compiled {
  const files = [...new Set(typeof handlers === "string" ? [handlers] : Object.values(handlers ?? {}))];
  const imports = files.map((handler, index) => {
    const file = resolve(root, handler);
    if (!existsSync(file)) throw new HandlerError(`There is no file ${handler} in ${root}.`);
    // The named import is what makes esbuild refuse a module with no default export.
    return `import handle${index}, * as exported${index} from ${specifier(root, file)};`;
  });
  const moduleOf = (handler: string): string =>
    `{ ...exported${files.indexOf(handler)}, default: handle${files.indexOf(handler)} }`;
  const argument =
    typeof handlers === "string"
      ? moduleOf(handlers)
      : `{ ${Object.entries(handlers ?? {})
          .map(([tier, handler]) => `${JSON.stringify(tier)}: ${moduleOf(handler)}`)
          .join(", ")} }`;
  const entry = [
    `import { register } from ${specifier(root, join(PACKAGE_ROOT, "functions", "triggers", trigger))};`,
    ...imports,
    `register(${argument});`,
  ];
  // A pool's handlers have each been checked alone.
  return compile(root, entry.join("\n"), typeof handlers === "string" ? handlers : undefined);
}

export function compileModule(root: string, file: string): Compiled {
  return compile(root, `export * from ${specifier(root, file)};`);
}

function compile(root: string, entry: string, handler?: string): Compiled {
  const key = `${root}\n${entry}`;
  const result = compiled.get(key) ?? build(root, entry, handler);
  // Only for this run of the program: under the Automation API the process outlives it, and its sources change.
  if (compiled.size === 0) setImmediate(() => compiled.clear());
  compiled.set(key, result);
  return result;
}

function build(root: string, entry: string, handler: string | undefined): Compiled {
  try {
    const { outputFiles, metafile } = buildSync({
      stdin: { contents: entry, resolveDir: root },
      // Paths in the output are relative to this, so that any checkout gives the same bytes.
      absWorkingDir: root,
      bundle: true,
      platform: "node",
      target: "node20",
      format: "cjs",
      external: ["@azure/functions-core"],
      alias: {
        switchyard: join(PACKAGE_ROOT, "functions", "index.ts"),
        "switchyard/producer": join(PACKAGE_ROOT, "functions", "azure", "producer.ts"),
      },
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
    });
    // esbuild takes a file with no exports at all for CommonJS, and does not object.
    const handlerPath = handler && metafile.inputs["<stdin>"]?.imports.at(-1)?.path;
    if (handlerPath && !metafile.inputs[handlerPath]?.format) throw noDefaultExport(handler);
    return { code: outputFiles[0]?.contents ?? new Uint8Array(), inputs: Object.keys(metafile.inputs) };
  } catch (error) {
    const failures = (error as Partial<BuildFailure>).errors;
    if (!failures || !handler) throw error;
    if (failures.some(({ location, text }) => location?.file === "<stdin>" && text.includes('"default"')))
      throw noDefaultExport(handler);
    const causes = failures.map(({ location, text }) =>
      location && location.file !== "<stdin>" ? `${location.file}:${location.line}: ${text}` : text,
    );
    throw new HandlerError(`${handler} does not compile: ${causes.join("; ")}`, { cause: error });
  }
}

function noDefaultExport(handler: string): HandlerError {
  return new HandlerError(
    `${handler} has no default export. Export the function that handles one item as its default.`,
  );
}

function specifier(root: string, file: string): string {
  return JSON.stringify(`./${relative(root, file).replaceAll("\\", "/")}`);
}
