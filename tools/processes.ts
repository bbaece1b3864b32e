import type { ChildProcess, ForkOptions } from "node:child_process";
import { once } from "node:events";

/** For forking one of our TypeScript files. */
export function nodeOptions(): ForkOptions {
  return { execArgv: ["--require", require.resolve("tsx/cjs")], serialization: "advanced" };
}

/** A child calls this so that it cannot outlive its parent, however that ends. */
export function endWithParent(): void {
  process.on("disconnect", () => process.exit());
  // Ctrl-C reaches the whole process group, and the parent stops its children in order.
  process.on("SIGINT", () => undefined);
  if (!process.connected) process.exit();
}

export async function kill(child: ChildProcess): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return;
  const ended = once(child, "exit");
  child.kill("SIGKILL");
  await ended;
}
