/**
 * What our own modules were compiled to by an earlier run, since bundling the Azure SDKs would be a third of each preview.
 * As in make, a result is used only if nothing that it was made from has changed since.
 */
import { mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { deserialize, serialize } from "node:v8";
import { digest } from "../foundation/names";

export interface Compiled {
  readonly code: Uint8Array;
  /** Every file that went into it, from the folder that it was compiled in. */
  readonly inputs: readonly string[];
}

// In node_modules, where nobody can write who could not change the packages anyway.
const FOLDER = join(require.resolve("esbuild/package.json"), "..", "..", ".cache", "switchyard");

// Some file systems keep times no finer than this.
const COARSEST_TIME_MS = 2_000;

/** `key` must hold all that `compile` depends on, apart from its files. */
export function cached(root: string, key: readonly unknown[], compile: () => Compiled): Compiled {
  const file = join(FOLDER, digest(JSON.stringify([root, process.versions.v8, key]), 32));
  const kept = read(file);
  if (kept && isUnchangedSince(kept.beganAt - COARSEST_TIME_MS, root, kept.inputs)) return kept;
  const beganAt = Date.now();
  const compiled = compile();
  try {
    mkdirSync(FOLDER, { recursive: true });
    writeFileSync(`${file}.${process.pid}`, serialize({ ...compiled, beganAt }));
    renameSync(`${file}.${process.pid}`, file);
  } catch {
    // An installation may be read-only.
  }
  return compiled;
}

function read(file: string): (Compiled & { readonly beganAt: number }) | undefined {
  try {
    return deserialize(readFileSync(file)) as Compiled & { readonly beganAt: number };
  } catch {
    return undefined;
  }
}

/** Their folders count too: an install can make an import find another file, and leave the first as it was. */
function isUnchangedSince(time: number, root: string, inputs: readonly string[]): boolean {
  const paths = new Set(inputs);
  for (const path of paths) if (basename(path) !== ".." && dirname(path) !== ".") paths.add(dirname(path));
  return [...paths].every((path) => (statSync(resolve(root, path), { throwIfNoEntry: false })?.ctimeMs ?? time) < time);
}
