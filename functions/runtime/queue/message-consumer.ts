import { unreachable } from "../errors/describe";
import { type Delivery, itemKeyOf } from "../item/delivery";
import { deliveryOf } from "../item/records";
import type { FedState } from "../store/key-rows";
import { AlreadyClaimed, takeQueued } from "../store/claims";
import { sleep } from "../ports";
import { HandedBack, type Invocation, type Log } from "../admission/gate";
import { AT_LIMIT } from "../admission/keys/limit-gates";
import { Job } from "../worker/job";
import type { Outcome, Worker } from "../worker/worker";
import { CrashMark } from "./crash-mark";
import { isExpiredCopy, SHORTEST_LIFE_MS, withKey } from "./message";

/** Settles a job in the worker's place, and may have the worker do so. */
export interface Settler extends Pick<Worker, "settle"> {
  interrupt?(): Promise<void>;
}

/** Handles items that a broker delivers one by one, with a delivery count: topic messages, and events that come back. */
export class MessageConsumer {
  readonly #active = new Set<CrashMark>();

  constructor(
    private readonly worker: Worker,
    private readonly settler: Settler = worker,
  ) {}

  async consume(
    received: Delivery,
    deliveryCount: number,
    log: Log,
    pool?: Omit<Invocation, "log">,
  ): Promise<"done" | "stored"> {
    if (received.kind === "reference")
      return this.#follow(received, (message) => this.consume(message, deliveryCount, log, pool));
    const { ports, timing, settings, keys } = this.worker;
    if (isExpiredCopy(received)) {
      await sleep(ports.clock, SHORTEST_LIFE_MS);
      throw new HandedBack("its time to live is over, so the broker will make it a dead letter");
    }
    const delivery = withKey(received, settings.perKey);
    const invocation = { deadline: ports.clock.now() + timing.invocation, ...pool, log };
    const mark = new CrashMark(delivery, deliveryCount, ports);
    const visit = keys.arrive(delivery);
    const job = new Job([delivery], mark, invocation, visit);
    let outcome: Outcome | undefined;
    this.#active.add(mark);
    try {
      outcome = await this.settler.settle(job);
      await mark.leave();
      // An original that is left behind does less harm than a second run would.
      const isOver = outcome.kind === "done" || outcome.kind === "cancelled";
      if (isOver && delivery.edit)
        await ports.poison
          .removeOriginal(delivery.edit)
          .catch((error: unknown) => ports.emit(unreachable("poison store", error)));
      return isOver ? "done" : "stored";
    } finally {
      this.#active.delete(mark);
      keys.leave(delivery, visit, fedStateOf(job, outcome), job.runs > 0);
    }
  }

  /** The host is stopping us in good order: that is no crash. */
  async interrupt(): Promise<void> {
    this.worker.timings.flush();
    await Promise.all([this.settler.interrupt?.(), ...[...this.#active].map((mark) => mark.interrupt())]);
  }

  /** A reference that finds its message gone or taken is spent: the watcher sends another for one that stays. */
  async #follow(
    reference: Extract<Delivery, { kind: "reference" }>,
    consume: (message: Delivery) => Promise<"done" | "stored">,
  ): Promise<"done" | "stored"> {
    const { ports, timing } = this.worker;
    const { name, arrivedAt, copy, turn } = reference;
    // The broker brings the same reference again if this process dies.
    const options = { owner: itemKeyOf(reference), forMs: timing.functionTimeout };
    let outcome: "done" | "stored" = "done";
    try {
      await takeQueued(ports.parking, name, options, async (record) => {
        outcome = await consume({ ...deliveryOf(record), arrivedAt, copy, turn });
      });
    } catch (error) {
      if (!(error instanceof AlreadyClaimed)) throw error;
    }
    return outcome;
  }
}

function fedStateOf({ runs, refusal, delivery }: Job, outcome: Outcome | undefined): Exclude<FedState, "running"> {
  if (runs === 0) return refusal === AT_LIMIT ? "at-limit" : "passed";
  if (outcome?.kind === "done") return "succeeded";
  if (outcome?.kind === "park" && outcome.postponed) return "postponed";
  // A message that is hopeless by itself says nothing of its key's server, so the next trial need not wait.
  if (outcome?.kind === "poison" && outcome.reason === "permanent" && delivery.turn?.kind === "trial") return "passed";
  return outcome === undefined || outcome.kind === "cancelled" ? "passed" : "failed";
}
