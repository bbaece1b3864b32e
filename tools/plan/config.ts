import { ownConfig } from "../../infra/config/own-config";
import { type Reading, readStack, type StackConfig } from "../../infra/config/schema";
import { programConfig, type StackFile } from "./stack-file";

export function readingOf(file: StackFile): Reading<StackConfig> {
  return readStack(ownConfig(programConfig(file).values));
}
