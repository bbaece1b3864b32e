import { unreachable } from "./describe";
import { type Delivery, keyOf } from "./item";
import { type Place, type Standing, STRIKES } from "./place";
import type { Log, Processor, ProcessorPorts } from "./processor";

const PARTITION = "crashes";

/** Handles items that a broker delivers one by one, and counts: topic messages and redriven events. */
export class MessageConsumer {
  readonly #active = new Set<MessagePlace>();

  constructor(private readonly processor: Processor) {}

  async consume(
    delivery: Delivery,
    deliveryCount: number,
    log: Log,
    pool?: Pick<Place, "deadline" | "takeUrgent">,
  ): Promise<"done" | "aside"> {
    const { ports, timing } = this.processor;
    const deadline = pool?.deadline ?? ports.clock.now() + timing.invocation;
    const place = new MessagePlace(keyOf(delivery), deliveryCount > 1, deadline, pool?.takeUrgent, ports);
    this.#active.add(place);
    try {
      const outcome = await this.processor.settle(delivery, place, log);
      await place.leave();
      return outcome;
    } finally {
      this.#active.delete(place);
    }
  }

  /** The host is stopping us in good order: that is no crash. */
  async interrupt(): Promise<void> {
    this.processor.timings?.flush();
    await Promise.all([...this.#active].map((place) => place.leave()));
  }
}

/**
 * A first delivery stores nothing. A later one is marked while it runs, so the mark counts the processes that died
 * under it: the first may have had company, and from then on it runs alone.
 */
class MessagePlace implements Place {
  #deaths: number | undefined;
  #marked = false;

  constructor(
    private readonly key: string,
    private readonly redelivered: boolean,
    readonly deadline: number,
    readonly takeUrgent: Place["takeUrgent"],
    private readonly ports: ProcessorPorts,
  ) {}

  get plain(): boolean {
    return !this.redelivered;
  }

  async standing(): Promise<Standing> {
    if (this.#deaths === undefined) {
      const mark = await this.ports.table.get(PARTITION, this.key);
      this.#marked = mark !== undefined;
      this.#deaths = Number(mark?.columns.deaths ?? 0);
    }
    return this.#deaths > STRIKES ? "guilty" : this.#deaths > 0 ? "suspect" : "trusted";
  }

  async enter(): Promise<void> {
    await this.#mark((this.#deaths ?? 0) + 1);
  }

  async leave(): Promise<void> {
    if (!this.#marked) return;
    [this.#deaths, this.#marked] = [0, false];
    await this.ports.table.delete(PARTITION, this.key).catch(this.#report);
  }

  async hold(): Promise<void> {
    if ((this.#deaths ?? 0) <= STRIKES) return;
    this.#deaths = STRIKES;
    await this.#mark(STRIKES).catch(this.#report);
  }

  async #mark(deaths: number): Promise<void> {
    this.#marked = true;
    await this.ports.table.put(PARTITION, this.key, { version: 1, deaths });
  }

  readonly #report = (error: unknown): void => this.ports.emit(unreachable("state table", error));
}
