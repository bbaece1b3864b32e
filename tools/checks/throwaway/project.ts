/** The throwaway project: a stack file, a program, handlers, and a Pulumi backend of its own. */
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { stringify } from "yaml";
import { PACKAGE_ROOT } from "../../../infra/bundler/compile";
import { type Plan, planStack } from "../../plan/plan";
import { readStackFile } from "../../plan/stack-file";
import { CONSUMER, LEDGER } from "./handler";

export const STACK = "firstrun";
/** Names the login that made the resource group, which can so be found with no state. */
export const OWNER_TAG = "switchyard-first-run";

export interface Operator {
  readonly id: string;
  readonly type: "User" | "ServicePrincipal";
}

// One instance each, with a slot for every job that the scenario of a stop runs at once.
const APP = { maxInstances: 1, concurrency: 20, sendsTo: [LEDGER] };
const BREAKER = { stalledFor: "10s", resumeAfter: "5s" };
const TIER = { ...APP, attempts: 1, timeout: "10m", lockDuration: "20s", breaker: BREAKER };

export class Project {
  readonly stackFile: string;
  #release = 1;

  /** `root` must lie below a folder that has Pulumi's packages. */
  constructor(readonly root: string) {
    this.stackFile = join(root, `Pulumi.${STACK}.yaml`);
  }

  /** Keeps Pulumi away from the user's own backend and stacks. */
  get environment(): Record<string, string> {
    return {
      PULUMI_BACKEND_URL: pathToFileURL(this.root).href,
      PULUMI_CONFIG_PASSPHRASE_FILE: join(this.root, "passphrase"),
      PULUMI_SKIP_UPDATE_CHECK: "true",
    };
  }

  write(location: string, operator?: Operator): void {
    const config = {
      "azure-native:location": location,
      "switchyard:operators": operator && [operator],
      "switchyard:tags": operator && { [OWNER_TAG]: operator.id },
      "switchyard:handler": "handler.ts",
      "switchyard:tiers": [
        // A canary that could reach a paused tier is skipped. So this tier comes first, and matches on a property of its own.
        { name: LEDGER, match: { Ledger: "yes" }, maxInstances: 1, paused: true },
        { name: "high", ...TIER },
        { name: "low", ...TIER, handler: "low.ts" },
      ],
      "switchyard:stream": {
        partitions: 2,
        consumers: [{ name: CONSUMER, ...APP, handler: "handler.ts", breaker: BREAKER }],
      },
    };
    const loader = JSON.stringify(require.resolve("tsx/cjs"));
    const infra = JSON.stringify(require.resolve("../../../infra/components"));
    const runtime = { name: "nodejs", options: { typescript: false } };
    rmSync(this.root, { recursive: true, force: true });
    mkdirSync(this.root, { recursive: true });
    this.#write("Pulumi.yaml", stringify({ name: "switchyard", main: "index.js", runtime }));
    this.#write("package.json", JSON.stringify({ private: true, type: "commonjs" }));
    this.#write("index.js", `require(${loader});\nmodule.exports = require(${infra}).fromStackFile();\n`);
    this.#write("passphrase", randomBytes(32).toString("hex"));
    this.#write(`Pulumi.${STACK}.yaml`, stringify({ config }, { aliasDuplicateObjects: false }));
    for (const name of ["handler.ts", "low.ts"]) this.#writeHandler(name);
  }

  plan(): Promise<Plan> {
    return planStack(readStackFile(this.stackFile));
  }

  /** Runs a command on it, and resolves to its JSON. Many exit with 1 and still have an answer. */
  async command(...args: string[]): Promise<unknown> {
    const all = [join(PACKAGE_ROOT, "bin", "switchyard.js"), ...args, "--json", "--config", this.stackFile];
    const { stdout, stderr } = await promisify(execFile)(process.execPath, all, { maxBuffer: Infinity }).catch(
      (error: unknown) => error as { stdout: string; stderr: string },
    );
    if (!stdout) throw new Error(`switchyard ${args[0]} failed: ${stderr.trim()}`);
    return JSON.parse(stdout) as unknown;
  }

  /** Changes the code of the tier `low` alone. */
  nextRelease(): void {
    this.#release++;
    this.#writeHandler("low.ts");
  }

  #writeHandler(name: string): void {
    const source = JSON.stringify(join(PACKAGE_ROOT, "tools", "checks", "throwaway", "handler"));
    this.#write(name, `import { handlerOf } from ${source};\nexport default handlerOf(${this.#release});\n`);
  }

  #write(name: string, content: string): void {
    writeFileSync(join(this.root, name), content, { mode: 0o600 });
  }
}
