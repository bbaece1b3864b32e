/** What the console has only under `dev`: a feed of what handlers do, and an outage switch for each app. */
import { devLine } from "../cli/dev-log";
import { signalIn } from "../local/insights/telemetry";
import type { LocalStack } from "../local/stack";
import { InputError } from "../plan/stack-file";
import type { FeedLine } from "./api";

const MAX_LINES = 100;
const MAX_LINE_LENGTH = 1_000;
const KINDS: Partial<Record<string, FeedLine["kind"]>> = {
  handled: "handled",
  failed: "failed",
  retrying: "retrying",
  "set-aside": "poisoned",
  breaker: "breaker",
};

export class DevTools {
  readonly #lines: FeedLine[] = [];
  #serial = 0;

  constructor(private readonly stack: LocalStack) {}

  /** The newest first. */
  get feed(): FeedLine[] {
    return this.#lines.toReversed();
  }

  get outages(): string[] {
    return [...this.stack.apps].flatMap(([name, app]) => (app.options.network.state.kind === "cut" ? [name] : []));
  }

  setOutage(app: string, on: boolean): void {
    const network = this.stack.apps.get(app)?.options.network;
    if (!network) throw new InputError(`There is no app ${app}.`);
    network.state = on ? { kind: "cut", except: this.stack.ports } : { kind: "up" };
  }

  /** Takes one of the local stack's lines. */
  record(line: string): void {
    const [source = "", app = ""] = /^\[([^\]]+)\] /.exec(line) ?? [];
    const text = devLine(line)?.slice(source.length, MAX_LINE_LENGTH);
    if (text === undefined) return;
    const signal = signalIn(line.slice(source.length));
    const id = signal && "id" in signal ? signal.id : undefined;
    const kind = KINDS[signal?.signal ?? ""] ?? "log";
    if (this.#lines.push({ serial: this.#serial++, at: Date.now(), app, kind, id, text }) > MAX_LINES)
      this.#lines.shift();
  }
}
