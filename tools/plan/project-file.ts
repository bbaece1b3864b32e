import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parse } from "yaml";

export interface Project {
  readonly name: string;
  /** Its entry point, or the folder that has it. */
  readonly program: string;
}

/** The Pulumi project in a stack file's folder, if there is one. */
export function projectIn(root: string): Project | undefined {
  const path = ["Pulumi.yaml", "Pulumi.yml"].map((name) => join(root, name)).find(existsSync);
  if (!path) return undefined;
  const { name, main = "index" } = parse(readFileSync(path, "utf8")) as { name: string; main?: string };
  return { name, program: resolve(root, main) };
}
