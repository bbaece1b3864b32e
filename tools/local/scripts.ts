import { writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { compileModule } from "../../infra/hosting/compile";

/** One of our files as plain JavaScript, for a child that must load other code without a TypeScript hook. */
export function plainScript(source: string, scratch: string): string {
  const file = join(scratch, `${basename(source, ".ts")}.cjs`);
  writeFileSync(file, compileModule(source).code);
  return file;
}
