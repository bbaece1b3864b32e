import { join, relative } from "node:path";
import { BUNDLES, store } from "./bundle";
import { compileModule } from "./compile";
import { projectRoot } from "./project";

/**
 * Bundles the file that does a dynamic provider's work, as `<folder>/<hash>.cjs`. The folder is given from where
 * Pulumi runs, so that state holds nothing of one machine.
 */
export function storeProviderModule(file: string): { folder: string; hash: string } {
  const root = projectRoot();
  return {
    folder: relative(process.cwd(), join(root, BUNDLES)).replaceAll("\\", "/"),
    hash: store(root, compileModule(root, file).code, "cjs"),
  };
}
