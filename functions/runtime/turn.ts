import type { Gate } from "./gate";
import type { Place } from "./place";

/** One attempt's stay inside the gate. */
export class Turn {
  #leave: (() => void) | undefined;

  constructor(
    private readonly gate: Gate,
    private readonly takeUrgent: Place["takeUrgent"],
  ) {}

  /** False if the deadline came first. */
  async begin(alone: boolean, deadline?: number): Promise<boolean> {
    this.#leave = await this.gate.enter(alone, deadline);
    return this.#leave !== undefined;
  }

  /** Steps out of the gate for as long as there is more urgent work. */
  async makeWay(): Promise<void> {
    for (let urgent = await this.takeUrgent?.(); urgent; urgent = await this.takeUrgent?.()) {
      this.end();
      await urgent();
    }
    if (!this.#leave) await this.begin(false);
  }

  end(): void {
    this.#leave?.();
    this.#leave = undefined;
  }
}
