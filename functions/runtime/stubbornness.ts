/**
 * Tells an item that always draws an outage error from an outage: other items keep succeeding. It needs successes
 * for `stalledFor` before a failed attempt and another after it, so that neither end of an outage can convict an item.
 */
export class Stubbornness {
  #firstFailureAt: number | undefined;
  #firstSuccessAt: number | undefined;
  #successBeforeAttempt = 0;
  #damningFailureAt: number | undefined;

  constructor(private readonly stalledForMs: number) {}

  /** Call before each attempt. True if the last failure was this item's fault. */
  proven(lastSuccessAt: number, breakerChangedAt: number): boolean {
    if (this.#firstFailureAt === undefined || breakerChangedAt > this.#firstFailureAt) {
      this.reset();
      return false;
    }
    if (lastSuccessAt > this.#firstFailureAt) this.#firstSuccessAt ??= lastSuccessAt;
    const proven = lastSuccessAt > (this.#damningFailureAt ?? Infinity);
    this.#successBeforeAttempt = lastSuccessAt;
    return proven;
  }

  failed(at: number): void {
    this.#firstFailureAt ??= at;
    const span = this.#successBeforeAttempt - (this.#firstSuccessAt ?? Infinity);
    if (span >= this.stalledForMs) this.#damningFailureAt ??= at;
  }

  reset(): void {
    this.#firstFailureAt = this.#firstSuccessAt = this.#damningFailureAt = undefined;
  }
}
