import { clock } from "../../functions/azure/clock";
import { within } from "../../functions/runtime/ports";
import type { Target } from "../operate/target";
import type { State } from "./api";
import { History } from "./history";
import { Operations } from "./operations";
import { Session } from "./session";

/** Where the console's stack is. */
export interface Source {
  readonly stack: string;
  readonly mode: State["mode"];
  /** `identity` changes when the stack has been deployed or started anew. */
  locate(): Promise<{ readonly identity: string; readonly target: Target }>;
}

// Reading the counts costs the broker 10 credits, and locating a deployed stack runs Pulumi.
const INTERVALS = {
  local: { pollMs: 2_000, locateMs: 0 },
  deployed: { pollMs: 15_000, locateMs: 300_000 },
};
const SILENCE = {
  local: {
    afterMs: 8_000,
    error: "`switchyard dev` does not answer. Look at its terminal, and start it again if it has stopped or hangs.",
  },
  deployed: { afterMs: 60_000, error: "The stack has not answered for a minute. Check the network." },
};
const CLOSE_MS = 2_000;

/** The console's link to its stack. When the stack is deployed or started anew, it opens a new session. */
export class Connection {
  readonly operations = new Operations();
  readonly history: History;
  #current: { readonly identity: string; readonly session: Session } | undefined;
  #locating: { readonly at: number; readonly found: Promise<Session> } | undefined;

  constructor(readonly source: Source) {
    this.history = new History(INTERVALS[source.mode].pollMs);
  }

  /** The stack as it was last found, even if it has gone. */
  get last(): Session | undefined {
    return this.#current?.session;
  }

  async session(): Promise<Session> {
    const { mode } = this.source;
    const now = Date.now();
    if (!this.#locating || now - this.#locating.at >= INTERVALS[mode].locateMs)
      this.#locating = { at: now, found: this.#locate() };
    if (mode === "local" || !this.#current) return this.#locating.found;
    // The known session is used while Pulumi is asked again, since Azure can be well when Pulumi's backend is not.
    this.#locating.found.catch(() => undefined);
    return this.#current.session;
  }

  /** Stops the running operations, each of whose items is then either dealt with or where it was. */
  async close(): Promise<void> {
    for (const { id } of this.operations.list()) this.operations.stop(id);
    await this.#retire(this.last);
  }

  async #locate(): Promise<Session> {
    const { identity, target } = await this.source.locate();
    // A target connects only when it is used, so the one just located need not be closed.
    if (this.#current?.identity === identity) return this.#current.session;
    void this.#retire(this.last);
    const { mode } = this.source;
    this.#current = { identity, session: new Session(target, INTERVALS[mode].pollMs, this.history, SILENCE[mode]) };
    return this.#current.session;
  }

  async #retire(session: Session | undefined): Promise<void> {
    session?.expire();
    await this.operations.ended();
    // If its stack has gone, closing may hang or fail, and neither matters.
    if (session) await within(CLOSE_MS, session.target.close(), clock).catch(() => undefined);
  }
}
