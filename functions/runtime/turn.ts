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
  begin(alone: boolean, deadline?: number): true | Promise<boolean> {
    const entry = this.gate.enter(alone, deadline);
    if (entry instanceof Promise) return entry.then((leave) => (this.#leave = leave) !== undefined);
    this.#leave = entry;
    return true;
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
