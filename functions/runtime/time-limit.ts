import type { Clock } from "./ports";

export type Outcome =
  | { readonly kind: "returned"; readonly value: unknown; readonly elapsedMs: number }
  | { readonly kind: "threw"; readonly error: unknown }
  /** It is still running after its abort signal and the grace period. */
  | { readonly kind: "stuck"; readonly error: Error };

export interface Allowance {
  readonly signal: AbortSignal;
  /** Runs `interlude` without spending the time limit. Calls that overlap share one, and after the end it does nothing. */
  readonly offTheClock: (interlude: () => Promise<void>) => Promise<void>;
}

/** Runs a user's function with an abort signal. Past the limit it has failed, even if it then returns. */
export function runWithin(
  clock: Clock,
  { timeoutMs, graceMs }: { readonly timeoutMs: number; readonly graceMs: number },
  work: (allowance: Allowance) => unknown,
): Promise<Outcome> {
  const controller = new AbortController();
  const { signal } = controller;
  return new Promise((resolve) => {
    const expire = (): void => {
      const error = Object.assign(new Error(`no result within ${timeoutMs} ms`), { name: "TimeoutError" });
      cancel = clock.after(graceMs, () => resolve({ kind: "stuck", error }));
      controller.abort(error);
    };
    let cancel = clock.after(timeoutMs, expire);
    let limit = clock.now() + timeoutMs;
    let current: Promise<void> | undefined;
    let ended = false;

    const offTheClock: Allowance["offTheClock"] = (interlude) => {
      if (current || ended || signal.aborted) return current ?? Promise.resolve();
      const leftMs = limit - clock.now();
      cancel();
      return (current = interlude().finally(() => {
        [current, limit, cancel] = [undefined, clock.now() + leftMs, clock.after(leftMs, expire)];
      }));
    };

    const finish = async (result: { value: unknown } | { error: unknown }): Promise<void> => {
      ended = true;
      // One that the handler did not await.
      if (current) await current.catch(() => undefined);
      cancel();
      // A handler may answer its abort by returning early, with the work undone.
      if (signal.aborted) resolve({ kind: "threw", error: signal.reason });
      else if ("error" in result) resolve({ kind: "threw", ...result });
      else resolve({ kind: "returned", ...result, elapsedMs: timeoutMs - (limit - clock.now()) });
    };
    void new Promise((run) => run(work({ signal, offTheClock }))).then(
      (value) => finish({ value }),
      (error: unknown) => finish({ error }),
    );
  });
}
