import { serverBusy } from "../amqp/refusals";

const PER_PERIOD = 1_000;
const PERIOD_MS = 1_000;

type Operation = "send" | "rule" | "receive" | "peek";

/**
 * Standard's credits: one for each message that is sent, received or peeked, and one for each rule that it meets. Once a
 * second's are spent, all must wait for the next. learn.microsoft.com/azure/service-bus-messaging/service-bus-throttling
 */
export class Credits {
  /** Credits are always counted, but run out only if a drill or a benchmark sets this. */
  enforced = false;
  /** A principal whose sends cost nothing, so that a benchmark can begin with a backlog that is there already. */
  freeSender: string | undefined;
  readonly spent: Record<Operation, number> = { send: 0, rule: 0, receive: 0, peek: 0 };
  /** How often a sender or a receiver has been turned away. */
  refusals = 0;
  #periodEnds = 0;
  #left = 0;

  /** For how long a receiver gets nothing. */
  delayMs(): number {
    const now = Date.now();
    if (now >= this.#periodEnds) {
      this.#periodEnds = now + PERIOD_MS;
      this.#left = PER_PERIOD;
    }
    if (!this.enforced || this.#left > 0) return 0;
    this.refusals++;
    return this.#periodEnds - now;
  }

  /** Throws ServerBusy if there are none left. A batch may take all that there are. */
  spend(costs: Partial<Record<Operation, number>>): void {
    if (this.delayMs() > 0) throw serverBusy();
    for (const [operation, count] of Object.entries(costs)) {
      this.spent[operation as Operation] += count;
      this.#left -= count;
    }
  }
}
