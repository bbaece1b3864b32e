import type { Source } from "../console/connection";
import { serveConsole } from "../console/server";
import { runningIn } from "../local/beacon";
import { rethrowExplained } from "../operate/explain";
import { locate, sourceAt } from "../operate/locate";
import { rootOf, stackNameOf } from "../plan/stack-file";
import { type OperatorOptions } from "./operating";
import { interrupted, print } from "./terminal";

export interface ConsoleOptions extends OperatorOptions {
  readonly write?: boolean;
  readonly port?: number;
}

export async function serve(options: ConsoleOptions): Promise<void> {
  const { local, write, port } = options;
  const source = sourceOf(options);
  const ended = interrupted();
  const server = await serveConsole({ source, write, port }).catch(rethrowExplained);
  const rights = local || write ? "" : " It is read-only: --write lets it change the stack.";
  print(
    options,
    { url: server.url },
    () => `The console of stack ${source.stack} is at\n  ${server.url}\nCtrl-C stops it.${rights}`,
  );
  await ended;
  await server.close();
  // An SDK may still be retrying a reading that nobody waits for.
  process.exit();
}

function sourceOf(options: ConsoleOptions): Source {
  // The stack is chosen only once, so that the console never moves on to another stack's `dev`.
  const { stackFile, component } = sourceAt(options);
  const viewNow = (): unknown =>
    runningIn(rootOf(stackFile)).find((each) => each.stackFile === stackFile && each.component === component)?.view;
  return {
    stack: options.stack ?? stackNameOf(stackFile),
    mode: options.local ? "local" : "deployed",
    async locate() {
      const view = options.local && viewNow();
      const target = await locate(options.local ? { local: true, config: stackFile, component } : options);
      return { target, identity: JSON.stringify([view, target.outputs]) };
    },
  };
}
