/** A child process that loads a bundle as the Node worker does (Azure/azure-functions-nodejs-worker: setupCoreModule, InvocationHandler). */
import { readFileSync } from "node:fs";
import Module, { createRequire } from "node:module";
import { resolve } from "node:path";
import { json } from "node:stream/consumers";
import { endWithParent } from "../../processes";
import { controlSockets } from "./network";
import type { FromWorker, FunctionMetadata, ToWorker } from "./protocol";

interface ProgrammingModel {
  getCapabilities(capabilities: object): Promise<unknown>;
  getInvocationModel(context: object): {
    getArguments(): Promise<{ context: unknown; inputs: unknown[] }>;
    invokeFunction(context: unknown, inputs: unknown[], handler: unknown): Promise<unknown>;
    getResponse(context: unknown, result: unknown): Promise<unknown>;
  };
}

const functions = new Map<string, { metadata: FunctionMetadata; handler: unknown }>();
const hooks: Partial<Record<string, ((context: object) => unknown)[]>> = { appStart: [], appTerminate: [] };
let model: ProgrammingModel | undefined;

function send(message: FromWorker): void {
  process.send?.(message);
}

function loggerFor(name?: string): (level: string, source: "user" | "system", text: string) => void {
  return (level, source, text) => {
    const category = name && source === "user" ? `Function.${name}.User` : "Worker.LanguageWorkerChannel.node";
    send({ kind: "log", category, level, text });
  };
}

const core = {
  version: "3.10.0",
  hostVersion: "4.1000.0",
  log: loggerFor(),
  setProgrammingModel: (value: ProgrammingModel) => (model = value),
  getProgrammingModel: () => model,
  registerFunction(metadata: FunctionMetadata, handler: unknown) {
    if (functions.has(metadata.name)) throw new Error(`The function ${metadata.name} is registered twice.`);
    functions.set(metadata.name, { metadata, handler });
  },
  registerHook(name: string, hook: (context: object) => unknown) {
    if (!hooks[name]?.push(hook)) throw new Error(`The local host does not implement the hook ${name}.`);
  },
};

async function invoke({ id, name, request }: ToWorker & { kind: "invoke" }): Promise<void> {
  const registered = functions.get(name);
  if (!model || !registered) throw new Error(`The function ${name} is not loaded.`);
  let error: string | undefined;
  try {
    const log = loggerFor(name);
    const invocation = model.getInvocationModel({ invocationId: id, metadata: registered.metadata, request, log });
    const { context, inputs } = await invocation.getArguments();
    await invocation.getResponse(context, await invocation.invokeFunction(context, inputs, registered.handler));
  } catch (thrown) {
    // The real worker takes a rejection with nothing for a success.
    error = (thrown as Error | null | undefined)?.toString();
  }
  send({ kind: "result", id, error });
}

async function terminate(): Promise<void> {
  for (const hook of hooks.appTerminate ?? []) await hook({});
  process.exit(0);
}

async function main(): Promise<void> {
  endWithParent();
  // As in FunctionEnvironmentReloadHandler, the settings come too late for whatever Node reads as it starts.
  Object.assign(process.env, await json(process.stdin));
  // As in the real one's Worker.ts, before any of the app's code.
  process.on("uncaughtException", (error) => {
    console.error("Worker uncaught exception:", error);
    process.exit(1);
  });
  // eslint-disable-next-line @typescript-eslint/unbound-method -- the proxy passes `this` on
  Module.prototype.require = new Proxy(Module.prototype.require, {
    apply: (target, self, args: [string]): unknown =>
      args[0] === "@azure/functions-core" ? core : Reflect.apply(target, self, args),
  });
  const setNetwork = controlSockets();
  const manifest = resolve("package.json");
  createRequire(manifest)(`./${(JSON.parse(readFileSync(manifest, "utf8")) as { main: string }).main}`);
  for (const hook of hooks.appStart ?? []) await hook({});
  await model?.getCapabilities({});
  process.on("message", (message: ToWorker) => {
    if (message.kind === "invoke") void invoke(message);
    else if (message.kind === "network") setNetwork(message.state);
    else void terminate();
  });
  send({ kind: "loaded", functions: [...functions.values()].map(({ metadata }) => metadata) });
}

// The real worker hands such an error to the host, which logs it. No listener of the app's sees it.
main().catch((error: unknown) => {
  console.error(error instanceof Error ? error.stack : error);
  process.exit(1);
});
