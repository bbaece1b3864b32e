/** learn.microsoft.com/azure/logic-apps/logic-apps-workflow-actions-triggers, and error-exception-handling for statuses. */
import { setTimeout } from "node:timers/promises";
import { type Action, type Actions, type Definition, namesIn, type Status } from "./definition";
import { type Functions, PURE_FUNCTIONS, resolve } from "./expressions";

export interface HttpInputs {
  readonly method: string;
  readonly uri: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly queries?: Readonly<Record<string, string>>;
  readonly body?: unknown;
  readonly authentication?: { readonly identity: string; readonly audience: string };
  readonly retryPolicy?: { readonly type: string };
}

export interface HttpOutputs {
  readonly statusCode: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: unknown;
}

export interface RunOptions {
  readonly definition: Definition;
  readonly parameters: Readonly<Record<string, unknown>>;
  readonly trigger: { readonly body: unknown; readonly queries: Readonly<Record<string, string>> };
  readonly http: (inputs: HttpInputs) => Promise<HttpOutputs>;
  readonly respond: (response: HttpOutputs) => void;
  readonly signal: AbortSignal;
}

export interface Result {
  readonly status: Status;
  readonly outputs?: unknown;
  readonly error?: string;
}

// The default policy: four retries, on 408, 429 and 5xx only.
const RETRY_WAITS_MS = [5_000, 10_000, 20_000, 40_000];

/** One run of a workflow. */
export class Run {
  readonly results = new Map<string, Result>();
  readonly #functions: Functions;

  constructor(private readonly options: RunOptions) {
    this.#functions = {
      ...PURE_FUNCTIONS,
      parameters: (name: string) => options.parameters[name],
      triggerBody: () => options.trigger.body,
      triggerOutputs: () => options.trigger,
      actions: (name: string) => this.results.get(name),
      body: (name: string) => (this.results.get(name)?.outputs as HttpOutputs | undefined)?.body ?? null,
    };
  }

  start(): Promise<Status> {
    return this.#runAll(this.options.definition.actions);
  }

  async #runAll(actions: Actions): Promise<Status> {
    const started = new Map<string, Promise<Status>>();
    const statusOf = (name: string): Promise<Status> => {
      const status = started.get(name) ?? this.#runWhenDue(name, actions[name] as Action, statusOf);
      started.set(name, status);
      return status;
    };
    await Promise.all(Object.keys(actions).map(statusOf));

    // A scope fails if any branch ends in a failure. A branch that ends in a skip is judged by what came before.
    const before = (name: string): string[] => Object.keys(actions[name]?.runAfter ?? {});
    const failed = (name: string): boolean => {
      const status = this.results.get(name)?.status;
      return status === "Skipped" ? before(name).some(failed) : status !== "Succeeded";
    };
    const awaited = Object.keys(actions).flatMap(before);
    return Object.keys(actions).some((name) => !awaited.includes(name) && failed(name)) ? "Failed" : "Succeeded";
  }

  async #runWhenDue(name: string, action: Action, statusOf: (name: string) => Promise<Status>): Promise<Status> {
    const conditions = await Promise.all(
      Object.entries(action.runAfter ?? {}).map(async ([before, statuses]) =>
        statuses.includes(await statusOf(before)),
      ),
    );
    const due = conditions.every(Boolean) && !this.options.signal.aborted;
    const result: Result = due
      ? await this.#perform(action).catch((error: unknown) => ({ status: "Failed" as const, error: String(error) }))
      : { status: "Skipped" };
    for (const inner of namesIn({ [name]: action }))
      if (!this.results.has(inner)) this.results.set(inner, { status: "Skipped" });
    this.results.set(name, result);
    return result.status;
  }

  async #perform(action: Action): Promise<Result> {
    const inputs = resolve(action.inputs, this.#functions);
    switch (action.type) {
      case "Scope":
        return { status: await this.#runAll(action.actions ?? {}) };
      case "If":
        return {
          status: await this.#runAll(
            (resolve(action.expression, this.#functions) === true ? action.actions : action.else?.actions) ?? {},
          ),
        };
      case "Http":
        return this.#http(inputs as HttpInputs);
      case "Wait":
        await this.#sleep(Date.parse((inputs as { until: { timestamp: string } }).until.timestamp) - Date.now());
        break;
      case "Response":
        this.options.respond(inputs as HttpOutputs);
    }
    return { status: "Succeeded", outputs: inputs };
  }

  async #http(inputs: HttpInputs): Promise<Result> {
    const waits = inputs.retryPolicy?.type === "none" ? [] : [...RETRY_WAITS_MS];
    for (;;) {
      const outputs = await this.options.http(inputs);
      const { statusCode } = outputs;
      if (statusCode < 300) return { status: "Succeeded", outputs };
      const wait = statusCode === 408 || statusCode === 429 || statusCode >= 500 ? waits.shift() : undefined;
      if (wait === undefined)
        return { status: "Failed", outputs, error: `${statusCode} ${JSON.stringify(outputs.body ?? "")}` };
      await this.#sleep(wait);
    }
  }

  #sleep(ms: number): Promise<void> {
    return setTimeout(Math.max(0, ms), undefined, { signal: this.options.signal });
  }
}
