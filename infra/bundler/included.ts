import { existsSync, readFileSync } from "node:fs";
import { join, posix, resolve, sep } from "node:path";
import { globSync } from "tinyglobby";
import { HandlerError, oncePerRun } from "./compile";
import { ancestorsOf, pathFrom } from "./manifest";
import type { Files } from "./zip";

const TOP = [".git", "package.json", "pnpm-workspace.yaml"];
const OURS = /^(host\.json$|package\.json$|_switchyard\/|node_modules\/)/i;

/** The files that an app's `include` names, each by its path from `root`. */
export function includedFiles(root: string, patterns: readonly string[]): Files {
  // The outermost repository or workspace.
  const top = ancestorsOf(root).findLast((folder) => TOP.some((mark) => existsSync(join(folder, mark)))) ?? root;
  const paths = patterns.flatMap((pattern) => {
    // The search starts in the folder that the pattern's ../ leads to, since `ignore` applies only below `cwd`.
    const [climb = ""] = /^(\.\.(\/|$))*/.exec(posix.normalize(pattern)) ?? [];
    const cwd = resolve(root, climb);
    const found = globSync(posix.normalize(pattern).slice(climb.length) || ".", {
      cwd,
      ignore: ["**/node_modules"],
    }).map((path) => pathFrom(root, resolve(cwd, path)));
    if (found.length === 0) throw new HandlerError(`${pattern} matches no file in ${root}.`);
    if (found.some((path) => !resolve(root, path).startsWith(join(top, sep))))
      throw new HandlerError(`${pattern} is outside ${top}, so other checkouts would not have it. Move it inside.`);
    const clash = found.find((path) => OURS.test(path));
    if (clash) throw new HandlerError(`${pattern} matches ${clash}, and the app has its own. Name less.`);
    return found;
  });
  return Object.fromEntries(
    paths.map((path) => [path, oncePerRun(["file", root, path], () => readFileSync(join(root, path)))]),
  );
}
