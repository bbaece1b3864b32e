import { EXTRA_TICKET, RESERVED } from "../../contract/routing";
import type { PoolSettings, TierSettings } from "../../contract/settings";
import { poolTimingOf, type Timing } from "../../contract/timing";
import { unreachable } from "../errors/describe";
import { type Clock, type Emit, type Locked, sleep, type TierSource } from "../ports";
import type { MessageConsumer } from "../queue/message-consumer";
import type { Admission } from "../admission/admission";
import { HandedBack, type Log } from "../admission/gate";
import type { TakeUrgent } from "../admission/permit";
import { type DispatchedTier, Dispatcher, type Pulled as PulledFrom } from "./dispatcher";
import { TierReceiver } from "./tier-receiver";
import { STRICT, Weighted } from "./policy";

export interface Ticket {
  readonly pulls: number;
  readonly enqueuedAt: Date;
  readonly deliveryCount: number;
}

/** What a ticket with these properties is worth. */
export function pullsOf(properties: Readonly<Record<string, unknown>>): number {
  return properties[RESERVED.tier] === EXTRA_TICKET ? Number(properties[RESERVED.pulls]) : 1;
}

export interface PoolTier {
  readonly source: TierSource;
  readonly consumer: MessageConsumer;
}

interface Tier extends DispatchedTier {
  readonly consumer: MessageConsumer;
}

type Pulled = PulledFrom<Tier>;

// A ticket can be ahead of the message that it is a copy of.
const YOUNG_MS = 1_000;
const CATCH_UP_MS = 200;
// Peeks are billed, and a handler may yield in a tight loop.
const YIELD_CHECK_MS = 100;
// So that the pull for a freed slot does not queue behind the settling of its last message.
const SETTLE_AFTER_MS = 8;
// Far longer than the host takes to settle one ticket and bring the next.
const MAX_AHEAD_MS = 500;
const LINGER_MS = 2;
// While all tickets wait for one tier's rate, another tier's own cannot get through to say that it has work.
const LIMITED_POLL_MS = 250;

/**
 * One app for all tiers. A ticket says only that there is work, and the dispatcher decides which message it buys.
 *
 * The host brings one ticket for each slot, so any time that a ticket spends outside a handler leaves a slot idle. That is
 * why a message is completed after its ticket has ended, and why in a backlog a freed slot pulls ahead of its next ticket.
 * It is also why a task that waits or yields looks for urgent messages itself: their own tickets cannot get through.
 */
export class Pool {
  readonly #timing: Timing;
  readonly #tiers: readonly Tier[];
  readonly #dispatcher: Dispatcher<Tier>;
  readonly #inHand = new Set<Locked>();
  /** Pulls that were made for a freed slot before its next ticket came. */
  readonly #ahead = new Set<Promise<Pulled | undefined>>();
  readonly #invocations = new Set<TicketInvocation>();
  readonly #completions = new Set<Promise<void>>();
  /** By tier, when it was last found empty on behalf of a task that could make way. */
  readonly #emptyAt = new Map<Tier, number>();

  constructor(
    settings: PoolSettings,
    tiers: readonly PoolTier[],
    private readonly admission: Admission,
    private readonly ports: { readonly clock: Clock; readonly emit: Emit },
  ) {
    const { clock } = ports;
    const policy = settings.scheduling === "strict" ? STRICT : new Weighted(settings.tiers.map(({ weight }) => weight));
    this.#timing = poolTimingOf(settings);
    this.#tiers = tiers.map(({ source, consumer }, index) => ({
      index,
      settings: settings.tiers[index] as TierSettings,
      receiver: new TierReceiver(source, clock, this.#timing.poll),
      consumer,
    }));
    const limitedPollMs = Math.min(LIMITED_POLL_MS, this.#timing.flush / 2);
    this.#dispatcher = new Dispatcher(this.#tiers, policy, admission, clock, limitedPollMs);
  }

  /** Throws if the ticket must come again. */
  async redeem(ticket: Ticket, log: Log): Promise<void> {
    const { clock } = this.ports;
    // Its message was handed back with it.
    if (ticket.deliveryCount > 1) for (const { receiver } of this.#tiers) receiver.sweepNext();
    // A message is taken only while it would still get all the time that it needs.
    const lastPull = clock.now() + this.#timing.invocation;
    const invocation: TicketInvocation = { lastPull, deadline: lastPull + this.#timing.invocation, log, adopted: [] };
    this.#invocations.add(invocation);
    try {
      await this.#spend(ticket, invocation);
      // The last one here stays, in case a pull that was made ahead gets no ticket.
      while (this.#invocations.size === 1 && this.#ahead.size > 0) await sleep(clock, LINGER_MS);
    } finally {
      this.#invocations.delete(invocation);
      await Promise.allSettled(invocation.adopted);
    }
    await Promise.all(invocation.adopted);
  }

  async #spend(ticket: Ticket, invocation: TicketInvocation): Promise<void> {
    const { clock } = this.ports;
    for (let pull = 0; pull < ticket.pulls; pull++) {
      const [ahead] = this.#ahead;
      if (ahead) this.#ahead.delete(ahead);
      let pulled = await (ahead ?? this.#dispatcher.next(false, invocation.lastPull));
      if (!pulled && clock.now() - ticket.enqueuedAt.getTime() < YOUNG_MS) await sleep(clock, CATCH_UP_MS);
      const lookedAt = clock.now();
      pulled ??= await this.#dispatcher.next(true, invocation.lastPull);
      // During a slow look, a newer message's ticket may have bought ours, and left its own in a tier that we had passed.
      if (clock.now() - lookedAt >= CATCH_UP_MS) pulled ??= await this.#dispatcher.next(false, invocation.lastPull);
      if (!pulled && clock.now() >= invocation.lastPull)
        throw new HandedBack("this invocation is out of time; the ticket comes again");
      if (!pulled) return;
      await this.#run(pulled, invocation);
      this.#pullAhead(pulled.tier);
    }
  }

  /** The host is stopping us in good order, and hands back our tickets. So we hand back their messages. */
  async interrupt(): Promise<void> {
    await Promise.all(this.#tiers.map(({ consumer }) => consumer.interrupt()));
    await Promise.all([...this.#inHand].map((locked) => locked.abandon().catch(this.#report)));
    await Promise.all([...this.#completions, ...[...this.#ahead].map((pull) => this.#handBack(pull))]);
  }

  /**
   * In a backlog the next ticket is likely to come, so the slot's pull goes now, while the host is fetching that. With
   * handlers of 20 ms, the `pool-throughput` benchmark would miss its target if the two came one after the other.
   */
  #pullAhead(tier: Tier): void {
    const { clock } = this.ports;
    if (!tier.receiver.hasBacklog || this.#invocations.size <= 1) return;
    const pull = this.#dispatcher.next(false, clock.now() + MAX_AHEAD_MS).catch(this.#report);
    this.#ahead.add(pull);
    clock.after(MAX_AHEAD_MS, () => this.#adopt(pull));
  }

  /** As a backlog ends, the ticket may go to another instance and find nothing. Then a running invocation stands in. */
  #adopt(pull: Promise<Pulled | undefined>): void {
    if (!this.#ahead.has(pull)) return;
    const invocation = [...this.#invocations].at(-1);
    if (!invocation || this.ports.clock.now() >= invocation.lastPull) return void this.#handBack(pull);
    this.#ahead.delete(pull);
    const run = pull.then((pulled) => pulled && this.#run(pulled, invocation));
    // The invocation throws it when it ends.
    run.catch(() => undefined);
    invocation.adopted.push(run);
  }

  async #handBack(pull: Promise<Pulled | undefined>): Promise<void> {
    const pulled = this.#ahead.delete(pull) ? await pull : undefined;
    if (pulled) await this.#abandon(pulled);
  }

  async #run(pulled: Pulled, invocation: TicketInvocation): Promise<void> {
    const { tier, locked, permit } = pulled;
    const { deadline, log } = invocation;
    const takeUrgent = tier.index > 0 ? () => this.#takeUrgent(tier, invocation) : undefined;
    this.#inHand.add(locked);
    try {
      await tier.consumer.consume(locked.delivery, locked.deliveryCount, log, { deadline, takeUrgent, permit });
    } catch (error) {
      await this.#abandon(pulled);
      throw error;
    } finally {
      this.#inHand.delete(locked);
      permit?.release();
    }
    const completion = this.#complete(pulled).finally(() => this.#completions.delete(completion));
    this.#completions.add(completion);
  }

  /** If this fails the message comes again, and the watcher makes up its ticket. */
  async #complete(pulled: Pulled): Promise<void> {
    try {
      await sleep(this.ports.clock, SETTLE_AFTER_MS);
      await pulled.locked.complete();
    } catch (error) {
      this.#report(error);
      await this.#abandon(pulled);
    }
  }

  async #abandon({ tier, locked, permit }: Pulled): Promise<void> {
    permit?.release();
    await locked.abandon().catch(this.#report);
    tier.receiver.sweepNext();
  }

  // The urgent message's own ticket later buys another, or nothing.
  async #takeUrgent(lender: Tier, invocation: TicketInvocation): ReturnType<TakeUrgent> {
    const { clock } = this.ports;
    const { capacity, abandoned } = this.admission.load;
    const canTakeTicket = this.#inHand.size + abandoned < capacity;
    if (canTakeTicket || clock.now() >= invocation.lastPull) return undefined;
    for (const tier of this.#dispatcher.runnable().filter(({ index }) => index < lender.index)) {
      if (clock.now() - (this.#emptyAt.get(tier) ?? -Infinity) < YIELD_CHECK_MS) continue;
      const locked = await this.#dispatcher.urgent(tier).catch(this.#report);
      // The urgent message's trouble is not the lender's.
      if (locked) return (permit) => this.#run({ tier, locked, permit }, invocation).catch(this.#report);
      this.#emptyAt.set(tier, clock.now());
    }
    return undefined;
  }

  readonly #report = (error: unknown): undefined => {
    if (!(error instanceof HandedBack)) this.ports.emit(unreachable("Service Bus", error));
  };
}

/** One invocation. */
interface TicketInvocation {
  readonly lastPull: number;
  readonly deadline: number;
  readonly log: Log;
  /** Runs of messages that were pulled ahead and got no ticket. */
  readonly adopted: Promise<void>[];
}
