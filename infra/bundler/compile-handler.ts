import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from "node:worker_threads";
import type { BuildRequest, BuildResult, CompiledHandler, Role } from "./build/contract";
import { compileModule, HandlerError, oncePerRun, PACKAGE_ROOT } from "./compile";

const MAX_START_MS = 60_000;

/** A handler with its imports, but for the packages in `external`. */
export function compileHandler(
  root: string,
  handler: string,
  external: readonly string[] = [],
  role: Role = { kind: "alone" },
): CompiledHandler {
  const file = resolve(root, handler);
  const result = oncePerRun(["handler", root, file, external, role], () => {
    if (!existsSync(file)) throw new HandlerError(`There is no file ${handler} in ${root}.`);
    return buildInThread({ root, file, external, role });
  });
  switch (result.kind) {
    case "built":
      return result.handler;
    case "refused":
      throw new HandlerError(`${handler} ${result.reason}`);
    case "crashed":
      throw new Error(`${handler} could not be built: ${result.stack}`);
  }
}

// A component's constructor cannot await, and esbuild runs plugins only in a build that is awaited.
function buildInThread(request: BuildRequest): BuildResult {
  const { port, answered } = oncePerRun(["thread"], startThread);
  Atomics.store(answered, 0, 0);
  port.postMessage(request);
  // The notice of an earlier answer can come late, and wake it.
  while (Atomics.load(answered, 0) === 0) Atomics.wait(answered, 0, 0);
  return receiveMessageOnPort(port)?.message as BuildResult;
}

const THREAD = `
  const { port, answered, code, manifest } = require("node:worker_threads").workerData;
  const answer = (result) => {
    port.postMessage(result);
    Atomics.store(answered, 0, 1);
    Atomics.notify(answered, 0);
  };
  const crash = (error) => answer({ kind: "crashed", stack: String(error?.stack ?? error) });
  const loaded = { exports: {} };
  port.on("message", async (request) => {
    process.removeAllListeners("uncaughtException").once("uncaughtException", crash);
    if (!loaded.exports.buildHandler)
      new Function("module", "require", "__filename", code)(loaded, require("node:module").createRequire(manifest), manifest);
    answer(await loaded.exports.buildHandler(request));
  });
  port.on("close", () => loaded.exports.stop?.());
  Atomics.store(answered, 0, 1);
  Atomics.notify(answered, 0);
`;

function startThread(): { port: MessagePort; answered: Int32Array } {
  const { port1, port2 } = new MessageChannel();
  const answered = new Int32Array(new SharedArrayBuffer(4));
  const { code } = compileModule(join(PACKAGE_ROOT, "infra", "bundler", "build", "main"), { packages: "external" });
  const manifest = join(PACKAGE_ROOT, "package.json");
  const workerData = { port: port2, answered, code: new TextDecoder().decode(code), manifest };
  new Worker(THREAD, { eval: true, execArgv: [], workerData, transferList: [port2] }).unref();
  // This thread is blocked while it waits, and so would never hear that the other has died.
  if (Atomics.wait(answered, 0, 0, MAX_START_MS) === "timed-out")
    throw new Error("The thread that builds handlers did not start. A module in NODE_OPTIONS may fail in a thread.");
  // The thread ends with this run of the program, so that a later run does not get the files that it has cached.
  setImmediate(() => port1.close());
  return { port: port1, answered };
}
