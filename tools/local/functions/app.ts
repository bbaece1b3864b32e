import { EventEmitter } from "node:events";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { unzipSync } from "fflate";
import type { Scale } from "../../plan/graph";
import type { TelemetryItem } from "./host-log";
import { Instance, type InstanceOptions } from "./instance";
import type { HostJson } from "./listener";
import { unpack } from "./unpack";

/** What a deployment brings: the code, and what follows from the app's settings. */
export interface Release extends Pick<InstanceOptions, "env" | "listen"> {
  readonly zip: Uint8Array;
  /** Where on this machine the modules in the zip are. */
  readonly sourceFolders: readonly string[];
}

/** The part of an instance's options that a deployment sets. */
type Deployed = Pick<InstanceOptions, "env" | "listen" | "folder" | "host" | "ingest">;

export interface AppOptions extends Omit<InstanceOptions, keyof Deployed> {
  readonly id: string;
  readonly name: string;
  readonly scratch: string;
  readonly scale: Scale;
  readonly onState: (state: "Running" | "Stopped") => void;
}

/** A function app: a state, some code, and its instances. Changes take turns, as they do in Resource Manager. */
export class App {
  readonly instances: Instance[] = [];
  /** What its hosts send to Application Insights. */
  readonly telemetry = new EventEmitter<{ item: [TelemetryItem] }>();
  /** Why its instances did not start, when they last tried. */
  failure: string | undefined;
  #running = true;
  #wanted = 1;
  #code: Deployed | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(readonly options: AppOptions) {}

  get running(): boolean {
    return this.#running;
  }

  /** Resolves when the changes so far are complete. A stop is not, until its running calls have ended. */
  get settled(): Promise<unknown> {
    return this.#queue;
  }

  /**
   * Flex kills running calls, with no hook, and their locks are left to expire (docs: flex-consumption-site-updates.md).
   * To `stop` them instead lets them finish, or hands their work back. A stopped app stays stopped.
   */
  deploy({ zip, sourceFolders, ...configuration }: Release, ending: "kill" | "stop" = "kill"): Promise<void> {
    return this.#change(async () => {
      const folder = mkdtempSync(join(this.options.scratch, "app-"));
      const files = unzipSync(zip);
      unpack(files, folder, sourceFolders);
      this.#code = {
        ...configuration,
        folder,
        ingest: (item) => this.telemetry.emit("item", item),
        host: JSON.parse(new TextDecoder().decode(files["host.json"])) as HostJson,
      };
      await Promise.all(this.instances.splice(0).map((instance) => instance[ending]()));
    });
  }

  setRunning(running: boolean): Promise<void> {
    return this.#change(() => {
      if (running !== this.#running) this.options.onState(running ? "Running" : "Stopped");
      this.#running = running;
    });
  }

  /** Sets the number of instances that run all its functions. */
  scaleTo(count: number): Promise<void> {
    return this.#change(() => void (this.#wanted = Math.min(count, this.options.scale.maximumInstanceCount)));
  }

  /** Those that take work for a function. */
  instancesOf(name: string): Instance[] {
    return this.instances.filter(({ only = name, ending }) => only === name && !ending);
  }

  /** Adds or drains instances that run one function alone. A stop or a deployment ends them. */
  scaleFunction(name: string, count: number): Promise<void> {
    return this.#change(() => {
      for (const instance of this.instancesOf(name)
        .filter(({ only }) => only)
        .slice(count - this.#wanted))
        void instance.scaleIn().then(() => this.#remove([instance]));
      while (this.#running && this.#code && this.instancesOf(name).length < count)
        this.instances.push(new Instance({ ...this.options, ...this.#code, only: name }));
    });
  }

  /** Kills one instance, which is then replaced, as on Azure. */
  killInstance(index: number): Promise<void> {
    return this.#change(() => this.instances.splice(index, 1)[0]?.kill());
  }

  shutDown(): Promise<void> {
    return this.#change(async () => {
      this.#code = undefined;
      await Promise.all(this.instances.splice(0).map((instance) => instance.kill()));
    });
  }

  #change(change: () => Promise<void> | void): Promise<void> {
    const done = this.#queue.then(change).then(() => this.#converge());
    this.#queue = done.catch(() => undefined);
    return done;
  }

  #remove(leaving: readonly Instance[]): void {
    this.instances.splice(0, Infinity, ...this.instances.filter((instance) => !leaving.includes(instance)));
  }

  async #converge(): Promise<void> {
    const wanted = this.#running ? this.#wanted : 0;
    const shared = (): Instance[] => this.instances.filter(({ only }) => !only);
    const surplus = this.#running ? shared().slice(wanted) : [...this.instances];
    this.#remove(surplus);
    await Promise.all(surplus.map((instance) => (this.#running ? instance.evict() : instance.stop())));
    while (this.#code && shared().length < wanted)
      this.instances.push(new Instance({ ...this.options, ...this.#code }));
    await Promise.all(this.instances.map(({ ready }) => ready)).catch((error: unknown) => {
      this.failure = `The app ${this.options.name} did not start: ${(error as Error).message}`;
      throw new Error(this.failure, { cause: error });
    });
    this.failure = undefined;
  }
}
