import { execFile } from "node:child_process";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { type Reply, request, type Session } from "./requests";

// The CLI hands out a token only while it has five minutes left.
const TOKEN_REUSE_MS = 4 * 60_000;

/** Signs in as the Azure CLI does: a dynamic provider does not inherit azure-native's login, and a token must not be an input. */
export async function azureCliSession(resourceId: string): Promise<Session> {
  const [, , subscription = ""] = resourceId.split("/");
  let cached: { token: string; at: number } | undefined;
  const token = async (): Promise<string> => {
    if (!cached || Date.now() - cached.at > TOKEN_REUSE_MS) {
      cached = {
        token: await az("account", "get-access-token", "--subscription", subscription, "--query", "accessToken"),
        at: Date.now(),
      };
    }
    return cached.token;
  };
  const arm = await az("cloud", "show", "--query", "endpoints.resourceManager");
  return { arm, token, now: Date.now, sleep: setTimeout, log: console.log };
}

export async function readResource(id: string, apiVersion: string): Promise<Reply> {
  const session = await azureCliSession(id);
  return request(session, new URL(`${id}?api-version=${apiVersion}`, session.arm));
}

export async function az(...args: string[]): Promise<string> {
  try {
    // On Windows az is a batch file, which only a shell can start.
    const { stdout } = await promisify(execFile)("az", [...args, "--output", "tsv"], {
      shell: process.platform === "win32",
    });
    return stdout.trim();
  } catch (error) {
    throw new Error(`This needs the Azure CLI, signed in with \`az login\`. ${(error as Error).message}`, {
      cause: error,
    });
  }
}
