import type { OwnSettings } from "../../../contract/settings";
import { timingOf } from "../../../contract/timing";
import { type Failure, isUnserved } from "../../errors/classify";
import type { Delivery } from "../../item/delivery";
import type { FedState } from "../../store/key-rows";
import type { Admission } from "../admission";
import type { Visit } from "../gate";
import { lengthAfter } from "../pace";
import { Refusals } from "../refusals";
import { AsideGate } from "./aside-gate";
import { LimitGates } from "./limit-gates";
import { KeyMemory, type KeyPorts } from "./memory";
import { Reporter, TriedKeysReporter } from "./reports";
import { StopGate } from "./stop-gate";

/**
 * One tier's keys on this instance: their gates, and what the watcher is told. It hears what becomes of each message and
 * each attempt. It is all of a bounded size, and until a message has a key or comes back it reads and writes nothing.
 */
export class Keys {
  readonly stop: StopGate;
  readonly aside: AsideGate;
  readonly limits: LimitGates | undefined;
  readonly #memory = new KeyMemory();
  readonly #reporter: Reporter;
  readonly #tried: TriedKeysReporter;
  readonly #refusals: Refusals;
  readonly #tier: string;

  constructor(
    settings: OwnSettings,
    private readonly admission: Admission,
    private readonly ports: KeyPorts,
  ) {
    const { perKey, tier = "" } = settings;
    const timing = timingOf(settings);
    const { slots, pace, rates, breaker } = admission;
    const usable = (): number => Math.min(slots.capacity, Math.max(1, slots.limit));
    const load = (): ReturnType<Reporter["load"]> => ({
      ...pace.of(tier, usable()),
      idle: Math.max(0, usable() - slots.demand),
    });
    this.#tier = tier;
    this.#reporter = new Reporter(load, timing, ports);
    this.#tried = new TriedKeysReporter(timing, ports);
    this.#refusals = new Refusals(timing, ports.clock);
    this.stop = new StopGate(tier, this.#memory, breaker, timing, ports);
    this.aside = new AsideGate(this.#memory, this.#reporter, rates.limitOf(tier) !== undefined, timing, ports);
    this.limits = perKey && new LimitGates(perKey, this.#memory, timing, ports);
  }

  /** A message has come into one of the host's slots. Call `leave` whatever becomes of it. */
  arrive(delivery: Delivery): Visit {
    const visit = { beganAt: this.ports.clock.now(), isInTheWay: this.aside.isInTheWay(delivery) };
    if (delivery.key !== undefined) this.#memory.of(delivery.key).takenAt = visit.beganAt;
    this.#reporter.fed(delivery, "running", visit.beganAt);
    return visit;
  }

  leave(delivery: Delivery, { beganAt }: Visit, state: Exclude<FedState, "running">, hasRun: boolean): void {
    this.#reporter.fed(delivery, state, beganAt);
    if (!hasRun) return;
    const ms = this.ports.clock.now() - beganAt;
    this.admission.pace.ran(this.#tier, ms);
    if (delivery.key === undefined) return;
    const known = this.#memory.of(delivery.key);
    known.meanMs = lengthAfter(known.meanMs, ms, state === "failed");
    if (known.tag && known.meanMs !== undefined) this.#reporter.timed(known.tag, known.meanMs);
  }

  /** It has been stored in its key's line. */
  joinedLine({ key }: Delivery): void {
    if (key !== undefined) this.#reporter.addedTo(this.#memory.tagOf(key), this.#memory.of(key).meanMs);
  }

  succeeded({ key }: Delivery, beganAt: number): void {
    this.#refusals.succeeded();
    if (key === undefined) return;
    this.stop.served(key, beganAt);
    this.#tried.succeeded(key);
  }

  /** Its handler has thrown `RetryLater`, which a server that is down or refuses all would hardly have it do. */
  postponed({ key }: Delivery, beganAt: number): void {
    this.#refusals.succeeded();
    if (key !== undefined) this.stop.served(key, beganAt);
  }

  /** The refusals of a key that is held already do not pause the tier's rate. */
  failed(delivery: Delivery, failure: Failure, attempt: { beganAt: number; isFirst: boolean; error: string }): void {
    const { key, id } = delivery;
    const isRefusal = failure.kind === "throttled" && this.stop.heldSince(delivery) === undefined;
    const pauseMs = isRefusal ? this.#refusals.refused(delivery, attempt.beganAt, failure.retryAfterMs) : 0;
    if (pauseMs > 0) this.admission.rates.pause(this.#tier, pauseMs);
    if (key === undefined) return;
    if (!isUnserved(failure)) {
      // The trial has met no outage. If the key stayed held, its bad messages would use up the trials of its good ones.
      if (failure.kind === "failure" && delivery.turn?.kind === "trial") this.stop.served(key, attempt.beganAt);
      return;
    }
    const retryAfterMs = "retryAfterMs" in failure ? failure.retryAfterMs : undefined;
    this.stop.unserved(key, { ...attempt, id, retryAfterMs });
    this.#tried.failed(key, attempt.error);
  }
}
