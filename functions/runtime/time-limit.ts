import type { Clock } from "./ports";

export type Outcome =
  | { readonly kind: "returned"; readonly value: unknown }
  | { readonly kind: "threw"; readonly error: unknown }
  /** It is still running after its abort signal and the grace period. */
  | { readonly kind: "stuck"; readonly error: Error };

/** Runs a user's function with an abort signal. Past the limit it has failed, even if it then returns. */
export function runWithin(
  clock: Clock,
  limits: { readonly timeoutMs: number; readonly graceMs: number },
  work: (signal: AbortSignal) => unknown,
): Promise<Outcome> {
  const controller = new AbortController();
  return new Promise((resolve) => {
    let cancel = clock.after(limits.timeoutMs, () => {
      const error = Object.assign(new Error(`no result within ${limits.timeoutMs} ms`), { name: "TimeoutError" });
      cancel = clock.after(limits.graceMs, () => resolve({ kind: "stuck", error }));
      controller.abort(error);
    });
    const finish = (outcome: Outcome): void => {
      cancel();
      // A handler may answer its abort by returning early, with the work undone.
      resolve(controller.signal.aborted ? { kind: "threw", error: controller.signal.reason } : outcome);
    };
    new Promise((run) => run(work(controller.signal))).then(
      (value) => finish({ kind: "returned", value }),
      (error: unknown) => finish({ kind: "threw", error }),
    );
  });
}
