import { existsSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { foldersWith, type Manifest, manifestIn } from "../../infra/bundler/manifest";
import { InputError } from "./stack-file";

const MODULE_INDEXES = ["index.js", "index.mjs", "index.ts", "index.mts"];

/** Runs a program as Pulumi's Node.js runner does (pulumi/pulumi: sdk/nodejs/cmd/run/run.ts), and returns its outputs. */
export async function loadProgram(program: string): Promise<unknown> {
  if (!existsSync(program)) throw new InputError(`Pulumi.yaml has the main ${program}, which does not exist.`);
  const isFolder = statSync(program).isDirectory();
  const [folder = program] = foldersWith("package.json", isFolder ? program : dirname(program));
  const manifest = manifestIn(folder);
  const named = isFolder && folder === program ? entryIn(manifest) : undefined;
  const entry = named && existsSync(join(folder, named)) ? join(folder, named) : program;
  const exported: unknown =
    manifest.type === "module"
      ? await importModule(entry)
      : // eslint-disable-next-line @typescript-eslint/no-require-imports -- it must load after the mocks are set
        require(entry === program && isFolder ? `${entry}/` : entry);
  return typeof exported === "function" ? (exported as () => unknown)() : exported;
}

async function importModule(entry: string): Promise<unknown> {
  const path = statSync(entry).isDirectory() ? MODULE_INDEXES.map((name) => join(entry, name)).find(existsSync) : entry;
  if (!path) throw new InputError(`${entry} has no index.ts or index.js. Name the program under main in Pulumi.yaml.`);
  (await import("tsx/esm/api")).register();
  const exported = (await import(pathToFileURL(path).href)) as Record<string, unknown>;
  if (!("default" in exported)) return { ...exported };
  if (Object.keys(exported).length > 1)
    throw new InputError(`${path} has a default export and named ones. Pulumi takes one kind or the other.`);
  return exported.default;
}

function entryIn({ exports, main }: Manifest): string | undefined {
  const root = typeof exports === "object" ? exports["."] : (exports ?? main);
  return typeof root === "object" ? (root.default ?? root.require ?? root.import) : root;
}
