import { readFileSync, unwatchFile, watchFile } from "node:fs";
import { join } from "node:path";
import { BUNDLES } from "../../infra/bundler/bundle-cache";
import type { LocalStack } from "../local/stack";
import { CODE_DEPLOYMENT, TYPES } from "../plan/arm/kinds";
import { nodesOf } from "../plan/graph";
import type { Plan } from "../plan/plan";
import type { DevEnvironment } from "./dev-environment";

const WATCH_MS = 300;
const FIXED: readonly string[] = [TYPES.site, TYPES.subscription, TYPES.consumerGroup, TYPES.container, TYPES.table];

/** Plans again when a file in any bundle changes, and restarts every app when `.env` does. */
export class Reloader {
  readonly #watched = new Set<string>();
  readonly #queued = new Set<() => Promise<void>>();
  #queue = Promise.resolve();
  #plan: Plan;
  #stopped = false;

  constructor(
    private readonly stack: LocalStack,
    private readonly planAgain: () => Promise<Plan>,
    private readonly environment: DevEnvironment,
    private readonly say: (line: string) => void,
  ) {
    this.#plan = stack.plan;
    this.#watchSources();
    this.#watch(environment.path, this.#reloadEnvironment);
  }

  stop(): void {
    this.#stopped = true;
    for (const path of this.#watched) unwatchFile(path);
  }

  /** Code that does not compile leaves the old code running. */
  readonly #reloadCode = async (): Promise<void> => {
    this.#plan = await this.#planSameResources().catch((error: unknown) => {
      this.stack.undeployed = (error as Error).message;
      throw error;
    });
    this.stack.undeployed = undefined;
    if (this.#stopped) return;
    this.#watchSources();
    // The apps are stopped gently. If they were killed, as on Azure, a message in flight would wait for its lock to end.
    this.#announce(await this.stack.deploy(this.#plan, "stop"));
  };

  readonly #reloadEnvironment = async (): Promise<void> => {
    if (!this.#stopped && this.environment.reload()) this.#announce(await this.stack.redeploy(this.#plan));
  };

  /** The program runs again too, and the local stack can take only new code, settings, rules and roles. */
  async #planSameResources(): Promise<Plan> {
    const plan = await this.planAgain();
    const stored = ({ resources }: Plan): string =>
      resources.flatMap(({ type, id }) => (FIXED.includes(type) ? [id] : [])).join();
    if (stored(plan) !== stored(this.stack.plan))
      throw new Error("The program now declares other tiers, consumers or stores. Restart `switchyard dev`.");
    return plan;
  }

  #announce(apps: readonly string[]): void {
    for (const app of apps) this.say(`[${app}] Reloaded.`);
  }

  #watchSources(): void {
    const { root } = this.#plan;
    for (const { inputs } of nodesOf<{ hash: string }>(this.#plan, CODE_DEPLOYMENT)) {
      const sources = JSON.parse(readFileSync(join(root, BUNDLES, `${inputs.hash}.json`), "utf8")) as string[];
      for (const source of sources) this.#watch(join(root, source), this.#reloadCode);
    }
  }

  #watch(path: string, reload: () => Promise<void>): void {
    if (this.#watched.has(path)) return;
    this.#watched.add(path);
    // By polling, which follows a file that an editor saves by replacing it, or that is not there yet.
    watchFile(path, { interval: WATCH_MS }, () => this.#enqueue(reload));
  }

  #enqueue(reload: () => Promise<void>): void {
    if (this.#queued.has(reload)) return;
    this.#queued.add(reload);
    this.#queue = this.#queue
      .then(() => {
        this.#queued.delete(reload);
        return reload();
      })
      .catch((error: unknown) => this.say((error as Error).message));
  }
}
