import { readFile } from "node:fs/promises";
import { azureCliSession } from "./azure-cli";
import { publish } from "./publish";

export async function deploy(siteId: string, zipFile: string): Promise<void> {
  await publish(await azureCliSession(siteId), siteId, await readFile(zipFile));
}
