import { setMaxListeners } from "node:events";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { HostLog, type HostLogOptions } from "./host-log";
import { type Listener, type TimerLock, timeSpanMs } from "./listener";
import type { FunctionMetadata, InvocationRequest } from "./protocol";
import { type WorkerOptions, WorkerProcess } from "./worker-process";

export interface InstanceOptions extends WorkerOptions, HostLogOptions {
  /** Starts the listener for a trigger. Throws if the trigger is wired wrongly. */
  readonly listen: (listener: Listener) => void;
  readonly onCrash: () => void;
  readonly timerLock: TimerLock;
  /** How long a stop waits while no call ends. */
  readonly stopPatienceMs?: number;
  /** The function that it was scaled out for. Without one it runs them all. */
  readonly only?: string;
}

// Azure/azure-functions-host: RpcFunctionInvocationDispatcher
const CRASHES_BEFORE_RECYCLE = 3;
// The host waits this long for running calls before it ends the worker: FunctionInvocationDispatcherShutdownManager.
const STOP_GRACE_MS = 10_000;
// By default a stop gives up sooner than the host's, which would always wait out the calls that an open breaker holds.
const STOP_PATIENCE_MS = 1_500;
const EVICTION_GRACE_MS = 500;
const DRAIN_LOOK_MS = 50;
// learn.microsoft.com/azure/azure-functions/event-driven-scaling#scale-in-behaviors
const SCALE_IN_GRACE_MS = 3_600_000;

/** One Functions host and its worker. A worker that dies fails its invocations and is replaced. */
export class Instance {
  /** Rejects if the app does not load or is wired wrongly. */
  readonly ready: Promise<void>;
  readonly #log: HostLog;
  #worker: WorkerProcess;
  #listening = new AbortController();
  readonly #dead = new AbortController();
  /** A temporary folder that its workers share, one after another, and that no other instance sees. */
  readonly #disk: string;
  #ending = false;
  #crashes = 0;
  #calls = 0;

  constructor(private readonly options: InstanceOptions) {
    this.#disk = mkdtempSync(join(options.folder, "..", "disk-"));
    this.#log = new HostLog(options);
    this.#worker = this.#spawn("first");
    this.ready = this.#worker.loaded.then((functions) => {
      if (functions) this.#listen(functions);
      else if (!this.#ending) throw new Error("its code threw as it loaded");
    });
  }

  get only(): string | undefined {
    return this.options.only;
  }

  get ending(): boolean {
    return this.#ending;
  }

  /**
   * It takes nothing new, and gets SIGTERM when its running calls have ended. The host takes that for a failure, and
   * starts another worker on the same disk before the instance goes (Azure/azure-functions-host#11942, #12007).
   */
  async scaleIn(graceMs = SCALE_IN_GRACE_MS): Promise<void> {
    await this.#drain(graceMs);
    await this.#worker.terminate("signal");
    if (this.#dead.signal.aborted) return;
    this.#worker = this.#spawn("replacement");
    await this.#worker.loaded;
    await this.#worker.kill();
  }

  /** A scale-in whose grace runs out: running calls get only a moment. */
  evict(): Promise<void> {
    return this.scaleIn(EVICTION_GRACE_MS);
  }

  /** The app is stopped in good order. What its running calls finish meanwhile is settled as usual. */
  async stop(): Promise<void> {
    await this.#drain(STOP_GRACE_MS, this.options.stopPatienceMs ?? STOP_PATIENCE_MS);
    await this.#worker.terminate("message");
  }

  /** Resolves once no call is running, `graceMs` have passed, or none has ended for `patienceMs`. */
  async #drain(graceMs: number, patienceMs = graceMs): Promise<void> {
    this.#ending = true;
    this.#listening.abort();
    const deadline = Date.now() + graceMs;
    let changedAt = Date.now();
    for (let calls = this.#calls; calls > 0; calls = this.#calls) {
      if (Date.now() >= Math.min(deadline, changedAt + patienceMs)) break;
      await sleep(DRAIN_LOOK_MS);
      if (this.#calls < calls) changedAt = Date.now();
    }
  }

  /** The whole machine is lost, so its locks are left to expire. */
  async kill(): Promise<void> {
    this.#ending = true;
    this.#dead.abort();
    this.#listening.abort();
    await this.#worker.kill();
  }

  killWorker(): Promise<void> {
    return this.#worker.kill();
  }

  #spawn(turn: "first" | "replacement"): WorkerProcess {
    const env = { ...this.options.env, TMPDIR: this.#disk, TEMP: this.#disk };
    const worker = new WorkerProcess({ ...this.options, env }, this.#log, turn);
    void worker.ended.then(async () => {
      const functions = await worker.loaded;
      if (this.#ending || !functions) return;
      this.options.log("The worker process ended; starting another.");
      this.options.onCrash();
      this.#worker = this.#spawn("replacement");
      if (++this.#crashes % CRASHES_BEFORE_RECYCLE === 0) this.#listen(functions);
    });
    return worker;
  }

  #listen(functions: readonly FunctionMetadata[]): void {
    this.#listening.abort();
    if (this.#ending) return;
    const { signal: stopping } = (this.#listening = new AbortController());
    setMaxListeners(0, stopping);
    for (const metadata of functions) {
      if (this.options.env[`AzureWebJobs.${metadata.name}.Disabled`] === "true") continue;
      if (this.only !== undefined && this.only !== metadata.name) continue;
      const [binding, ...others] = Object.values(metadata.bindings);
      if (!binding || others.length > 0) throw new Error("the local host implements triggers only");
      const { retryOptions } = metadata;
      const record = this.#log.invocationsOf(metadata);
      this.options.listen({
        metadata,
        binding,
        stopping,
        host: this.options.host,
        dead: this.#dead.signal,
        timerLock: this.options.timerLock,
        crash: (error) =>
          stopping.aborted || this.options.log(`The listener of ${metadata.name} failed: ${String(error)}`),
        invoke: (data, triggerMetadata, retryCount = 0) =>
          this.#invoke(metadata.name, record, {
            inputData: [{ name: binding.name, data }],
            triggerMetadata,
            ...(retryOptions && { retryContext: { retryCount, maxRetryCount: retryOptions.maxRetryCount } }),
          }),
      });
    }
  }

  async #invoke(name: string, record: (succeeded: boolean) => void, request: InvocationRequest): Promise<boolean> {
    const worker = this.#worker;
    this.#calls++;
    await worker.loaded;
    // A timeout ends the process, and every other invocation in it.
    const timeout = setTimeout(() => void worker.kill(), timeSpanMs(this.options.host.functionTimeout ?? "00:30:00"));
    const error = await worker.invoke(name, request);
    this.#calls--;
    clearTimeout(timeout);
    record(error === undefined);
    if (error !== undefined && !this.#ending) this.options.log(`${name} failed: ${error}`);
    return error === undefined;
  }
}
