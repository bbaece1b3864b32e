/** A deployed stack's queue and stream, from Pulumi's state. */
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { SETTINGS, type WatcherSettings } from "../../functions/contract/settings";
import { TYPES } from "../../infra/facts/types";
import { isSystem, outputsIn, type StackOutputs } from "../plan/components";
import { fromState } from "../plan/secrets";
import { InputError } from "../plan/stack-file";
import { workloadsOf } from "./workloads";

interface Exported {
  readonly deployment?: { readonly resources?: readonly Resource[] } | null;
}

interface Resource {
  readonly urn: string;
  readonly type: string;
  readonly inputs?: { readonly siteConfig?: { readonly appSettings?: unknown } };
  readonly outputs?: object;
}

export interface Deployment {
  readonly stack: string;
  /** The folder of its project. */
  readonly cwd: string;
  readonly component: string | undefined;
  /** Whether to decrypt the secrets, which takes the stack's key. */
  readonly secrets: boolean;
}

/** The state has each component's own outputs, where the stack's outputs have only what the program exports. */
export async function deployedOutputs({ stack, cwd, component, secrets }: Deployment): Promise<StackOutputs> {
  const args = ["stack", "export", "--non-interactive", `--stack=${stack}`, ...(secrets ? ["--show-secrets"] : [])];
  const env = { ...process.env, PULUMI_SKIP_UPDATE_CHECK: "true" };
  const { stdout } = await promisify(execFile)("pulumi", args, { cwd, env, maxBuffer: Infinity }).catch(
    (error: unknown) => {
      throw pulumiTrouble(stack, error as NodeJS.ErrnoException & { stderr?: string });
    },
  );
  const resources = (JSON.parse(stdout) as Exported).deployment?.resources ?? [];
  const systems = resources.filter(isSystem).map(({ urn, type, outputs = {} }) => ({
    type,
    name: urn.split("::").slice(3).join("::"),
    outputs: fromState(outputs),
  }));
  const outputs = systems.length > 0 ? outputsIn(systems, component) : {};
  if (!isReadable(outputs) || resources.some(isEarlierWatcher))
    throw new Error(
      `Stack ${stack} has no queue or stream that is deployed with this version of Switchyard: run \`pulumi up --stack ${stack}\`.`,
    );
  return outputs;
}

/** Whether the outputs have all that the commands read. Those of an earlier release or an unfinished `up` may not. */
function isReadable(outputs: StackOutputs): boolean {
  const systems = Object.values(outputs) as object[];
  return (
    systems.length > 0 &&
    systems.every((system) => "foundation" in system && "watcher" in system) &&
    workloadsOf(outputs).every((workload) => "parking" in workload)
  );
}

/** 0.4.0's outputs are the same as today's, but its apps would not see a pause, and no listing would see their items. */
function isEarlierWatcher({ type, inputs }: Resource): boolean {
  const appSettings = inputs?.siteConfig?.appSettings;
  if (type !== TYPES.site || !Array.isArray(appSettings)) return false;
  const json = (appSettings as { name?: string; value?: unknown }[]).find(({ name }) => name === SETTINGS)?.value;
  const { queue } = typeof json === "string" ? (JSON.parse(json) as Partial<WatcherSettings>) : {};
  return queue?.topic !== undefined && !("keyBudget" in queue);
}

function pulumiTrouble(stack: string, { code, stderr = "" }: { code?: string; stderr?: string }): Error {
  if (code === "ENOENT")
    return new Error("The Pulumi CLI is not on PATH: install it, or add --local for a running `switchyard dev`.");
  if (/no stack named/i.test(stderr))
    return new InputError(
      `There is no stack ${stack}: name one from \`pulumi stack ls\` with --stack, or add --local.`,
    );
  if (/PULUMI_ACCESS_TOKEN|pulumi login/i.test(stderr))
    return new Error("Pulumi is not logged in: run `pulumi login`.");
  const said = stderr.replace(/^error: /, "").replace(/\s+/g, " ");
  return new Error(`Pulumi cannot read stack ${stack}: ${said.trim()}`);
}
