import { readFileSync } from "node:fs";
import { join } from "node:path";
import { globSync } from "tinyglobby";
import { HandlerError, oncePerRun } from "./compile";
import type { Files } from "./zip";

const OURS = /^(host\.json$|package\.json$|_switchyard\/|node_modules\/)/i;

/** The files that an app's `include` names, each at its place in the project. */
export function includedFiles(root: string, patterns: readonly string[]): Files {
  const paths = patterns.flatMap((pattern) => {
    const found = globSync(pattern, { cwd: root, ignore: ["**/node_modules"] });
    if (found.length === 0) throw new HandlerError(`${pattern} matches no file in ${root}.`);
    if (found.some((path) => path.startsWith("../")))
      throw new HandlerError(`${pattern} is outside ${root}. Move it inside.`);
    const clash = found.find((path) => OURS.test(path));
    if (clash) throw new HandlerError(`${pattern} matches ${clash}, and the app has its own. Name less.`);
    return found;
  });
  return Object.fromEntries(
    paths.map((path) => [path, oncePerRun(["file", root, path], () => readFileSync(join(root, path)))]),
  );
}
