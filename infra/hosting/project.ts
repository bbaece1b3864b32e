import { isAbsolute } from "node:path";
import * as pulumi from "@pulumi/pulumi";

/** The folder of the stack file. Pulumi runs a program in the folder of its `main`, which may be another. */
export function projectRoot(): string {
  const root = pulumi.getRootDirectory();
  // An inline Automation API program is told no root.
  return isAbsolute(root) ? root : process.cwd();
}
