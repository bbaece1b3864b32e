import type { Clock } from "./ports";

export type Outcome =
  | { readonly kind: "returned"; readonly value: unknown; readonly elapsedMs: number }
  | { readonly kind: "threw"; readonly error: unknown }
  /** It is still running after its abort signal and the grace period. */
  | { readonly kind: "stuck"; readonly error: Error };

export interface Allowance {
  /** Its signal is made only when it is asked for, which takes longer than all else here. */
  readonly controller: Pick<AbortController, "signal">;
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
  return new Promise((resolve) => {
    const expire = (): void => {
      const error = Object.assign(new Error(`no result within ${timeoutMs} ms`), { name: "TimeoutError" });
      cancel = clock.after(graceMs, () => resolve({ kind: "stuck", error }));
      controller.abort((overdue = error));
    };
    let cancel = clock.after(timeoutMs, expire);
    let limit = clock.now() + timeoutMs;
    let current: Promise<void> | undefined;
    let ended = false;
    let overdue: Error | undefined;

    const offTheClock: Allowance["offTheClock"] = (interlude) => {
      if (current || ended || overdue) return current ?? Promise.resolve();
      const leftMs = limit - clock.now();
      cancel();
      return (current = interlude().finally(() => {
        [current, limit, cancel] = [undefined, clock.now() + leftMs, clock.after(leftMs, expire)];
      }));
    };

    const finish = (outcome: Outcome): void => {
      cancel();
      // A handler may answer its abort by returning early, with the work undone.
      resolve(overdue ? { kind: "threw", error: overdue } : outcome);
    };
    const end = (outcome: () => Outcome): void => {
      ended = true;
      // An interlude that the handler did not await.
      if (current) void current.catch(() => undefined).then(() => finish(outcome()));
      else finish(outcome());
    };
    const threw = (error: unknown): void => end(() => ({ kind: "threw", error }));
    const returned = (value: unknown): void =>
      end(() => ({ kind: "returned", value, elapsedMs: timeoutMs - (limit - clock.now()) }));
    try {
      Promise.resolve(work({ controller, offTheClock })).then(returned, threw);
    } catch (error) {
      threw(error);
    }
  });
}
