import { isAbsolute, join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { BUNDLES, keep } from "./bundle-cache";
import { compileModule, PACKAGE_ROOT } from "./compile";
import { pathFrom } from "./manifest";

/** The folder of Pulumi.yaml. Pulumi runs a program in the folder of its `main`, which may be another. */
export function projectRoot(): string {
  const root = pulumi.getRootDirectory();
  // An inline Automation API program is told no root.
  return isAbsolute(root) ? root : process.cwd();
}

/**
 * Bundles the file of ours that does a dynamic provider's work, as `<folder>/<hash>.cjs`. The folder is given from where
 * Pulumi runs, so that state holds nothing of one machine.
 */
export function storeProviderModule(file: string): { folder: string; hash: string } {
  const root = projectRoot();
  return {
    folder: pathFrom(process.cwd(), join(root, BUNDLES)),
    hash: keep(root, compileModule(join(PACKAGE_ROOT, file)).code, "cjs"),
  };
}
