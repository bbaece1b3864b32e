import { AsyncLocalStorage } from "node:async_hooks";
import timers from "node:timers";

// Taken now, so that a test runner's fake timers do not take the limit off a wait.
const { setTimeout, clearTimeout } = timers;

// Each time that a message hangs, the next wait for it is this much shorter, so a day of retries adds little.
const SHRINKS_BY = 5;
const MIN_WAIT_MS = 10;

/** One call of a user's code. */
interface Call {
  readonly name: string;
  readonly signal: AbortSignal;
  readonly limitMs: number;
  /** How many things it is waiting for that only simulated time can bring. */
  simulatedWaits: number;
  /** How often it and the tries before it have hung. */
  hangs: number;
  state: { readonly kind: "awaited"; timer?: NodeJS.Timeout } | { readonly kind: "hanging" | "ended" };
}

const calls = new AsyncLocalStorage<Call>();

/**
 * Keeps the simulated clock still while users' code does real work, such as a query.
 *
 * Nothing tells a slow call from one that will never end. So a call gets some real time, and after that it counts as
 * hanging: the clock moves on, and its `timeout` comes. It is awaited again once its signal aborts, since it may need
 * real time to wind up. A call that waits for simulated time, through `simulated`, is not awaited meanwhile.
 */
export class RealWork {
  readonly #awaited = new Set<Call>();
  readonly #hanging = new Set<Call>();
  /** By name, how often in a row its calls have hung. */
  readonly #hangs = new Map<string, number>();
  #changed: { readonly promise: Promise<void>; readonly resolve: () => void } | undefined;

  constructor(private readonly patienceMs: number) {}

  /** Whether the caller is users' code that `run` has called. */
  get isInCall(): boolean {
    return (calls.getStore()?.state.kind ?? "ended") !== "ended";
  }

  /** Undefined if the clock may move. Otherwise it resolves when that may have changed. */
  readonly busy = (): Promise<void> | undefined => {
    const working = [...this.#awaited].filter(({ simulatedWaits }) => simulatedWaits === 0);
    if (working.length === 0) return undefined;
    for (const call of working)
      if (call.state.kind === "awaited") call.state.timer ??= setTimeout(() => this.#giveUp(call), this.#waitMs(call));
    if (!this.#changed) {
      let resolve = (): void => undefined;
      const promise = new Promise<void>((done) => (resolve = done));
      this.#changed = { promise, resolve };
    }
    return this.#changed.promise;
  };

  /** Waits for hanging calls afresh, since the test may have mended what hung, or released a call that it held up. */
  giveAnotherChance(): void {
    this.#hangs.clear();
    for (const call of this.#hanging) if (!call.signal.aborted) this.#set(call, "awaited");
  }

  /** `name` is the same for each try of one message. */
  async run(
    name: string,
    { signal, limitMs }: { signal: AbortSignal; limitMs: number },
    work: () => unknown,
  ): Promise<unknown> {
    const call: Call = {
      name,
      signal,
      limitMs,
      simulatedWaits: 0,
      hangs: this.#hangs.get(name) ?? 0,
      state: { kind: "ended" },
    };
    const awaitAgain = (): void => this.#set(call, "awaited");
    awaitAgain();
    signal.addEventListener("abort", awaitAgain);
    try {
      return await calls.run(call, work);
    } finally {
      signal.removeEventListener("abort", awaitAgain);
      if (call.state.kind === "awaited" && !signal.aborted) this.#hangs.delete(name);
      this.#set(call, "ended");
    }
  }

  /** Lets the clock move while the call that this is made from waits for `wait`. */
  async simulated<Value>(wait: Promise<Value>): Promise<Value> {
    const call = calls.getStore();
    if (!call || call.state.kind === "ended") return wait;
    call.simulatedWaits++;
    // A call that was taken to hang has shown that it is alive.
    this.#set(call, "awaited");
    try {
      return await wait;
    } finally {
      call.simulatedWaits--;
    }
  }

  #waitMs({ hangs, limitMs }: Call): number {
    return Math.max(MIN_WAIT_MS, Math.min(this.patienceMs, limitMs) / SHRINKS_BY ** hangs);
  }

  #giveUp(call: Call): void {
    this.#hangs.set(call.name, ++call.hangs);
    this.#set(call, "hanging");
  }

  /** Changes a call's state, and restarts the real time that it is given. */
  #set(call: Call, kind: Call["state"]["kind"]): void {
    if (call.state.kind === "awaited") clearTimeout(call.state.timer);
    call.state = { kind };
    for (const set of [this.#awaited, this.#hanging]) set.delete(call);
    if (kind !== "ended") (kind === "awaited" ? this.#awaited : this.#hanging).add(call);
    this.#changed?.resolve();
    this.#changed = undefined;
  }
}
