import { KEYED_STAY_MS, type Timing } from "../../../contract/timing";
import type { Delivery } from "../../item/delivery";
import { settlesWithin, sleep } from "../../ports";
import type { ParkingLimitRow } from "../../store/key-rows";
import { type Candidate, FREE, type Gate, type Pass, type Refusal, toLine } from "../gate";
import { Limiter, type Usage } from "../limiter/limiter";
import type { KeyMemory, KeyPorts } from "./memory";
import type { Reporter } from "./reports";

const NOISY = toLine("KeyNoisy", "its key has flooded the tier, and waits for its turn");

// A message that cannot be parked this soon runs, so the slots that the budget has no use for do work.
const MAX_WAIT_MS = 50;

// The feeder sends a second's work ahead. A message that is this many times longer than it expected is parked again.
const MISJUDGED_BY = 4;

/**
 * Has a message step aside, into its key's line, if it is late and this instance has taken another of its key since it
 * arrived. That needs no counts and no peeks, and finds any number of floods and any slow key.
 *
 * The watcher sets a budget, since parking and sending back cost the broker as much again. The instances share it as a
 * limiter's slots, each of which is one message a second.
 */
export class AsideGate implements Gate {
  readonly #startedAt: number;
  readonly #limiter: Limiter<ParkingLimitRow>;
  #perSecond = 0;
  #feedsPerSecond = 0;
  #wantedUntil = 0;
  /** Up to when its share of the budget is spent. */
  #spentUntil = 0;

  /** In a tier that `hasRate`, only the watcher can tell how fast it is. */
  constructor(
    private readonly memory: KeyMemory,
    private readonly reporter: Reporter,
    private readonly hasRate: boolean,
    private readonly timing: Timing,
    private readonly ports: KeyPorts,
  ) {
    const { clock, parking } = ports;
    const demand = (): number => (clock.now() < this.#wantedUntil ? Infinity : 0);
    const limit = (): number => this.#perSecond;
    const usage: Usage = {
      taken: 0,
      get demand() {
        return demand();
      },
      get limit() {
        return limit();
      },
      limitTo: (perSecond) => (this.#perSecond = perSecond),
    };
    const limitsIn = (stored: ParkingLimitRow | undefined): { slots: number; row?: ParkingLimitRow } => {
      this.#feedsPerSecond = stored?.feedsPerSecond ?? 0;
      return { slots: stored?.parksPerSecond ?? 0 };
    };
    const slots = { usage, leaseMs: timing.roundTrip };
    const scope = { row: parking.keys.parkingLimit, store: "parking store", everyMs: timing.flush, slots, limitsIn };
    this.#limiter = new Limiter(scope, ports);
    this.#startedAt = clock.now();
  }

  /** Ask as it arrives. What the feeder has sent stays, unless its key's jobs have become far longer than that knew. */
  isInTheWay({ key, turn, arrivedAt }: Delivery): boolean {
    if (key === undefined || !arrivedAt) return false;
    // The wait for a cold start shows no backlog.
    const waitedMs = this.ports.clock.now() - Math.max(arrivedAt.getTime(), this.#startedAt);
    if (waitedMs <= KEYED_STAY_MS) return false;
    const { takenAt = 0, meanMs = 0 } = this.memory.of(key);
    if (takenAt <= arrivedAt.getTime()) return false;
    return !turn || meanMs > MISJUDGED_BY * (turn.expectedMs ?? Infinity);
  }

  acquire({ visit }: Candidate): Pass | Promise<Pass | Refusal> {
    if (!visit?.isInTheWay) return FREE;
    visit.isInTheWay = false;
    return this.#spend();
  }

  async #spend(): Promise<Pass | Refusal> {
    const { clock } = this.ports;
    const isFirst = clock.now() >= this.#wantedUntil;
    this.#wantedUntil = clock.now() + 2 * this.timing.roundTrip;
    this.reporter.crowded();
    const asking = isFirst ? this.#limiter.exchange() : this.#perSecond === 0 && this.#limiter.exchanging;
    if (asking && (isFirst || !this.#limiter.limits)) await settlesWithin(asking, this.timing.flush, clock);
    const now = clock.now();
    // A tier that runs its backlog faster than it could be sent back simply runs it.
    const isFast = !this.hasRate && (this.reporter.load().perSecond ?? 0) >= this.#feedsPerSecond;
    const waitMs = this.#spentUntil - now;
    if (isFast || this.#perSecond === 0 || waitMs > MAX_WAIT_MS) return FREE;
    // Up to a quarter of a second's unspent budget is carried over, for slots that come free together.
    this.#spentUntil = Math.max(this.#spentUntil, now - 250) + 1_000 / this.#perSecond;
    if (waitMs > 0) await sleep(clock, waitMs);
    return NOISY;
  }
}
