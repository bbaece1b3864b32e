/** Decides which tier a free slot goes to. Tiers go by their index, most urgent first. */
export interface Policy {
  /** Shares `slots` among the tiers that may have work. */
  share(slots: number, candidates: readonly number[]): Map<number, number>;
  took(tier: number, count: number): void;
}

export const STRICT: Policy = {
  share: (slots, [first = 0]) => new Map([[first, slots]]),
  took: () => undefined,
};

/** Stride scheduling: each message moves its tier on by the inverse of its weight, and the tier furthest behind is next. */
export class Weighted implements Policy {
  readonly #positions: number[];
  #latest = 0;

  constructor(private readonly weights: readonly number[]) {
    this.#positions = weights.map(() => 0);
  }

  share(slots: number, candidates: readonly number[]): Map<number, number> {
    // A tier that was idle has saved nothing up: the others had its share.
    for (const tier of candidates) this.#positions[tier] = Math.max(this.#position(tier), this.#latest - 1);
    const shares = new Map<number, number>();
    const next = (tier: number): number => this.#position(tier, shares.get(tier));
    for (let slot = 0; slot < slots; slot++) {
      const tier = candidates.reduce((best, each) => (next(each) < next(best) ? each : best));
      shares.set(tier, (shares.get(tier) ?? 0) + 1);
    }
    return shares;
  }

  took(tier: number, count: number): void {
    if (count === 0) return;
    this.#latest = Math.max(this.#latest, this.#position(tier, count - 1));
    this.#positions[tier] = this.#position(tier, count);
  }

  #position(tier: number, after = 0): number {
    return (this.#positions[tier] ?? 0) + after / (this.weights[tier] ?? 1);
  }
}
