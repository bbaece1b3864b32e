import { existsSync } from "node:fs";
import { join } from "node:path";
import { manifestIn } from "./manifest";

/** The folder of the package that a file is in, and the package's name. */
export function packageOf(file: string): { folder: string; name: string } | undefined {
  const [folder, name] = /^.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file) ?? [];
  return folder && name ? { folder, name } : undefined;
}

/** The packages among a bundle's inputs that load a binary, which a bundle would look for in vain. */
export function nativePackages(root: string, inputs: readonly string[]): string[] {
  const packages = new Map(inputs.flatMap((file) => packageOf(file) ?? []).map(({ folder, name }) => [folder, name]));
  return [...packages].filter(([folder]) => isNative(join(root, folder))).map(([, name]) => name);
}

function isNative(folder: string): boolean {
  if (["binding.gyp", "prebuilds"].some((mark) => existsSync(join(folder, mark)))) return true;
  // One package for each platform, of which npm installs the one that fits.
  return Object.keys(manifestIn(folder).optionalDependencies ?? {}).some((name) => name.includes("linux-x64"));
}
