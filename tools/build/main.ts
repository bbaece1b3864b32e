/** `npm run build`: writes dist, which the installed package runs. A checkout runs its sources. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../infra/bundler/compile";
import { writePage } from "../console/assets";
import { compileSources } from "./compile";
import { writeDeclarations } from "./declarations";
import { ENTRY_POINTS, writeModuleWrappers } from "./entry-points";

const DIST = join(PACKAGE_ROOT, "dist");
const modules = Object.values(ENTRY_POINTS);

async function main(): Promise<void> {
  rmSync(DIST, { recursive: true, force: true });
  await compileSources(DIST);
  await writePage(DIST);
  writeModuleWrappers(DIST, modules);
  writeDeclarations(DIST, modules);
}

void main();
