import type { App } from "../../functions/runtime/app";
import { settlesWithin, sleep } from "../../functions/runtime/ports";
import type { MemoryCloud } from "./cloud";
import type { Process } from "./process";

/** An app's code in one process. `triggers` is what the host's triggers call. */
export interface Loaded<Triggers> {
  readonly runtime: App;
  readonly triggers: Triggers;
}

/** `exit` ends the process by its own choice. */
export type Load<Triggers> = (process: Process, exit: (why: string) => void) => Loaded<Triggers>;

interface Worker<Triggers> extends Loaded<Triggers> {
  readonly process: Process;
}

// If this were instant, a process that dies as it starts would never let the clock move.
const RESTART_MS = 300;

/**
 * One machine of a function app: the Functions host, and the worker process in which that runs the real runtime. When a
 * worker dies, the host fails its invocations and starts another. The host's own end takes the worker with it.
 */
export class Instance<Triggers = unknown> {
  readonly host: Process;
  /** The slots that the host has filled. */
  busy = 0;
  #state: "starting" | "listening" | "stopping" = "starting";
  #worker: Worker<Triggers> | undefined;
  #loading: Promise<Worker<Triggers>>;
  #deathCause = "ProcessCrash: the process ended";
  readonly #invocations = new Set<Promise<boolean>>();

  constructor(
    name: string,
    private readonly cloud: MemoryCloud,
    private readonly load: Load<Triggers>,
  ) {
    this.host = cloud.startProcess(name);
    this.host.onEnd(() => this.worker?.end());
    this.#loading = this.#startWorker(cloud.conditions.coldStartMs);
  }

  get worker(): Process | undefined {
    return this.#worker?.process;
  }

  get isListening(): boolean {
    return this.#state === "listening" && this.host.isAlive;
  }

  get isStopping(): boolean {
    return this.#state === "stopping" || !this.host.isAlive;
  }

  /** Resolves once it takes work, or is stopping already. */
  async started(): Promise<void> {
    await this.#loading;
    if (this.#state === "starting") this.#state = "listening";
  }

  /** Resolves to whether the call succeeded. */
  invoke(call: (triggers: Triggers) => Promise<unknown>): Promise<boolean> {
    const invocation = this.#invoke(call).finally(() => this.#invocations.delete(invocation));
    this.#invocations.add(invocation);
    return invocation;
  }

  /** Takes no more work, and gives what is running `graceMs`. The worker is told before it is ended. */
  async stop(graceMs: number): Promise<void> {
    if (this.isStopping) return;
    this.#state = "stopping";
    if (this.#invocations.size > 0) await settlesWithin(Promise.all(this.#invocations), graceMs, this.host.clock);
    const worker = this.#worker;
    if (worker) await this.#whileAlive(worker.process, worker.runtime.ports.shutdown.interrupt());
    this.worker?.end();
    // The host lives on until it has settled the messages that its worker had.
    while (this.busy > 0) await sleep(this.host.clock, RESTART_MS);
    this.host.end();
  }

  async #invoke(call: (triggers: Triggers) => Promise<unknown>): Promise<boolean> {
    const { process, triggers } = await this.#loading;
    // This waits while the worker is frozen, since it would not hear of the call until then.
    await this.#whileAlive(process, sleep(process.clock, 0));
    return process.isAlive && this.#whileAlive(process, call(triggers));
  }

  #whileAlive(process: Process, work: Promise<unknown>): Promise<boolean> {
    if (!process.isAlive) return Promise.resolve(false);
    return new Promise((resolve) => {
      const withdraw = process.onEnd(() => resolve(false));
      const end = (hasSucceeded: boolean) => (): void => {
        withdraw();
        resolve(hasSucceeded);
      };
      work.then(end(true), end(false));
    });
  }

  /** `earlier` is what ended the worker before it. */
  async #startWorker(afterMs: number, earlier?: string): Promise<Worker<Triggers>> {
    await sleep(this.host.clock, afterMs);
    const process = this.cloud.startProcess(`${this.host.name} ${this.cloud.newId()}`);
    const exit = (why: string): void => {
      this.#deathCause = why;
      process.end();
    };
    const worker = { process, ...this.load(process, exit) };
    this.#worker = worker;
    process.onEnd(() => {
      if (!this.isStopping) this.#loading = this.#startWorker(RESTART_MS, this.#deathCause);
    });
    if (earlier) await this.#whileAlive(process, worker.runtime.errors.died(earlier));
    return worker;
  }
}
