import type { Timing } from "../../contract/timing";
import { HandedBack } from "../admission/gate";
import { reach, signalOf } from "../errors/errors";
import type { Delivery } from "../item/delivery";
import { sleep } from "../ports";
import type { FormerOwner, ProgressRow } from "../store/rows";
import { CRASHES_TO_PROVE, type CrashStatus, type Tracker, type WaitReason } from "../worker/job";
import type { Setup } from "../worker/setup";
import { cutOffUntil, formerIn, runningUntil, waitForFormer } from "./handover";
import { type Content, Ownership, takenOver } from "./ownership";
import { noteOverwritten, readOverwritten, reportExpired, type StreamPartition } from "./partition";
import { Standing } from "./standing";

/** The sequence numbers of a batch, when its first event arrived, and when its invocation must end. */
export interface BatchRange {
  readonly first: number;
  readonly last: number;
  readonly arrivedAt: number;
  readonly deadline: number;
}

const SHORTEST_RETENTION_MS = 3_600_000;

/** The events up to `through` run one by one, since a process has ended under one of them. */
interface Suspects {
  readonly through: number;
  /** It was ended for a handler that ignored its signal, so they need not have the process to themselves. */
  readonly areShared: boolean;
}

/**
 * One host listener's progress through one partition.
 *
 * The host checkpoints whole batches, so what is finished within one is kept here, and in the partition's row when that
 * could matter. A quick batch that follows the last one writes nothing. One that takes a second, or is the first here,
 * is tracked: its row is written in every second. That tells the next owner where to go on, tells the watcher which
 * event blocks the partition, and tells this listener if the partition has moved (see `handover.ts`).
 *
 * The row also finds an event that kills its process. It says `running` while a handler runs, so a new owner that hears
 * no more of that takes the rest of the batch for suspects. Each has a strike written before it starts and cleared when
 * it ends. One that collects enough strikes is proven deadly.
 *
 * The host goes on retrying a batch after it has lost the partition, and checkpoints it if we return. So a listener
 * that finds the row taken neither runs the batch nor returns until the new owner has finished it.
 */
export class Progress implements Tracker {
  readonly standing = new Standing();
  readonly #ownership: Ownership;
  readonly #timing: Timing;
  #range = { from: 0, through: -1 };
  #suspects: Suspects = { through: -1, areShared: false };
  /** How often one event has started as a suspect and never finished. */
  #strikes = { sequenceNumber: -1, count: 0 };
  /** The former owner that it has yet to wait for, if it has just taken the row. */
  #takeover: { readonly former: FormerOwner | undefined } | undefined;
  /** Its batch has begun calls, of whose end a new owner must hear. */
  #phase: "idle" | "calling" | "ending-process" = "idle";
  /** Handlers that are running now. */
  #running = 0;
  /** When a handler last began, and when one last began or ended. */
  #enteredAt = 0;
  #movedAt = 0;
  #queuedAt: number | undefined;
  /** When its last batch ended, and with which event. */
  #endedAt = 0;
  #endedWith: number | undefined;
  #cancelHeartbeat: (() => void) | undefined;
  /** A write that several handlers wait for. */
  #confirming: Promise<void> | undefined;

  constructor(
    private readonly partition: StreamPartition,
    private readonly setup: Pick<Setup, "settings" | "timing" | "ports">,
  ) {
    this.#ownership = new Ownership(partition, setup.ports);
    this.#timing = setup.timing;
  }

  get suspectThrough(): number {
    return this.#suspects.through;
  }

  get isOwner(): boolean {
    return this.#ownership.isOurs;
  }

  /** Whether this batch simply follows its last one. It may be done already, if a former owner set the checkpoint back. */
  isFollowedBy({ first }: BatchRange): boolean {
    return this.#endedWith === first - 1;
  }

  /** The next batch of a partition that was already ours. */
  async proceed(batch: BatchRange): Promise<void> {
    const ownership = this.#ownership;
    const now = this.#now;
    // After such a pause, the partition may have been away and come back.
    if (now - Math.max(this.#endedAt, batch.arrivedAt) >= this.#timing.flush) await ownership.read();
    if (!ownership.isOurs) throw takenOver();
    if (this.#range.through < batch.first) ownership.state = { kind: "quiet", confirmedAt: now };
    this.#range = { from: batch.first, through: Math.max(this.#range.through, batch.last) };
  }

  /** A partition that is new to this process. `workerDied` if this instance's last process had the batch. */
  async claim(batch: BatchRange, workerDied: boolean): Promise<void> {
    const { ports } = this.setup;
    const stored = await this.#ownership.read();
    const checkpoint = await this.#readCheckpoint();
    // A former owner may have set it back since the host read it.
    const isBehind = checkpoint !== undefined && checkpoint < batch.first - 1;
    const newer = isBehind ? await readOverwritten(ports.table, this.partition, checkpoint) : undefined;
    const inherited = this.standing.done >= 0 ? this.standing.done : undefined;
    // A host whose worker has died goes on from where it was, which may be past the last checkpoint that it could write.
    const hasNotLeft = stored !== undefined && stored.seenAt > 0 && stored.release === ports.release;
    const hostGoesOn = workerDied || (hasNotLeft && this.#now - batch.arrivedAt < SHORTEST_RETENTION_MS);
    // Expired events are reported before the row is taken, since that erases how far the partition had got.
    if (!hostGoesOn)
      await reportExpired(this.partition, [stored?.done, checkpoint, newer, inherited], batch.first, ports);
    // The checkpoint is ahead if this listener has lost the partition, and its worker too.
    const from = Math.max(batch.first, (checkpoint ?? -1) + 1);
    const overwritten = await readOverwritten(ports.table, this.partition, batch.first - 1);
    this.standing.adopt({ done: Math.max(from - 1, overwritten ?? -1) });
    this.#range = { from, through: batch.last };
    if (from > batch.last) return this.#concede(batch);
    // A row that is ahead of the checkpoint means a replay that someone wants, unless it is in use: then the
    // checkpoint is a former owner's.
    const isInUse = stored?.running && this.#now - stored.seenAt < this.#timing.lease;
    const earlier = stored && (isInUse || stored.from <= this.standing.done + 1) ? stored : undefined;
    if (earlier) this.standing.adopt(earlier);
    this.#range = { from, through: Math.max(batch.last, earlier?.through ?? -1) };
    // A deployment kills whatever is running, which is no event's doing.
    const ours = earlier?.release === ports.release ? earlier : undefined;
    if (ours) this.#adoptSuspects(ours);
    // A quick batch leaves no trace in the row.
    if (workerDied && (ours?.through ?? -1) < batch.last) this.#suspect(false);
    await this.#take(stored, batch, workerDied || stored?.release !== ports.release);
  }

  /** The host is retrying a batch that this listener handed back. */
  async resume(batch: BatchRange): Promise<void> {
    const ownership = this.#ownership;
    for (;;) {
      const stored = await ownership.read();
      const isOthers = stored && stored.owner !== ownership.owner;
      if (isOthers) this.standing.adopt(stored);
      if (isOthers && this.standing.done >= batch.last) return this.#concede(batch);
      const isBusy = isOthers && stored.through > stored.done && this.#now - stored.seenAt < this.#timing.lease;
      this.#range = { from: batch.first, through: Math.max(this.#range.through, batch.last) };
      if (!isBusy) return this.#take(stored, batch, false);
      if (this.#now >= batch.deadline) throw takenOver();
      await sleep(this.setup.ports.clock, this.#timing.poll);
    }
  }

  /** Keeps the row current while `work` settles a batch, and leaves it saying how far that got. */
  async track({ last }: BatchRange, work: () => Promise<void>): Promise<void> {
    this.#beatAfter(this.#timing.flush);
    try {
      await work();
    } finally {
      this.#cancelHeartbeat?.();
      this.#cancelHeartbeat = undefined;
      const wasCalling = this.#phase === "calling";
      if (wasCalling) this.#phase = "idle";
      const { state } = this.#ownership;
      const isTracked =
        state.kind === "tracking" || (state.kind === "quiet" && (this.#isLate || this.standing.done < last));
      if (isTracked || (wasCalling && state.kind === "unowned")) await this.#save(wasCalling).catch(this.#report);
      this.#endedAt = this.#now;
      this.#endedWith = last;
    }
  }

  /** Writes at once only if the row would otherwise show an event as deadly. */
  settled(events: readonly Delivery[]): Promise<void> | undefined {
    for (const { position } of events) this.standing.finish(Number(position.sequenceNumber));
    const { state } = this.#ownership;
    return state.kind === "tracking" && state.saved.strikes > 0 ? this.#save().catch(this.#report) : undefined;
  }

  async keepSettled(events: readonly Delivery[]): Promise<void> {
    await this.settled(events);
    await this.#save();
  }

  /** The process is about to end in good order. That is no crash, unless one of these events is the reason. */
  async interrupt(): Promise<void> {
    if (this.#phase === "ending-process") return this.#save().catch(this.#report);
    const wasCalling = this.#phase === "calling";
    this.#phase = "idle";
    const content = (): Content => ({ ...this.#content(), running: false, strikes: 0 });
    await this.#ownership.release(content, () => this.#word(wasCalling)).catch(this.#report);
  }

  blame(): void {
    this.#phase = "ending-process";
  }

  status(): CrashStatus {
    if (this.#strikeCount >= CRASHES_TO_PROVE) return "proven";
    return this.#isSuspect && !this.#suspects.areShared ? "suspect" : "clear";
  }

  enter(): Promise<void> | undefined {
    const { state } = this.#ownership;
    if (!this.#ownership.isOurs) throw takenOver();
    this.#running++;
    this.#enteredAt = this.#now;
    this.#movedAt = this.#now;
    if (this.#phase === "idle") this.#phase = "calling";
    const isShown = state.kind === "quiet" || (state.kind === "tracking" && state.saved.running);
    if (isShown && !this.#isLate && !this.#isSuspect) return undefined;
    const strikes = this.#strikeCount;
    if (this.#isSuspect) this.#countStrikes(strikes + 1);
    return this.#confirm().catch((error: unknown) => {
      this.#running--;
      this.#countStrikes(strikes);
      throw error;
    });
  }

  leave(succeeded: boolean): Promise<void> | undefined {
    this.#running--;
    this.#movedAt = this.#now;
    if (!this.#isSuspect) return undefined;
    this.#countStrikes(0);
    if (succeeded) this.standing.finish(this.standing.done + 1);
    return this.#save().catch(this.#report);
  }

  postpone([first]: WaitReason["deliveries"], until: number): void {
    this.standing.postpone(first, until);
  }

  notBefore(events: readonly Delivery[]): number {
    return this.standing.notBefore(events);
  }

  /** An event that was proven deadly and is kept waiting all the same gets one more run. */
  async noteWait(reason: WaitReason): Promise<void> {
    if (this.#strikeCount >= CRASHES_TO_PROVE) this.#countStrikes(CRASHES_TO_PROVE - 1);
    this.standing.noteBlocked(reason);
    const { state } = this.#ownership;
    const shown = ({ held, running, strikes, notBefore }: Content): string =>
      JSON.stringify([held?.sequenceNumber, held?.batchThrough, running, strikes, notBefore]);
    const isShown = state.kind === "tracking" && shown(state.saved) === shown(this.#content());
    if (!isShown && this.#ownership.isOurs) await this.#save().catch(this.#report);
    if (!this.#ownership.isOurs) throw takenOver();
  }

  queuedFor(event: Delivery, ms: number): void {
    this.#queuedAt = this.#now;
    this.standing.discount(event, ms);
  }

  get #now(): number {
    return this.setup.ports.clock.now();
  }

  /** The partition may have moved since it was last known to be ours. */
  get #isLate(): boolean {
    const { state } = this.#ownership;
    return !("confirmedAt" in state) || this.#now - state.confirmedAt >= this.#timing.flush;
  }

  async #take(stored: ProgressRow | undefined, batch: BatchRange, isPresumedDead: boolean): Promise<void> {
    const { ports, timing } = this.setup;
    const ownership = this.#ownership;
    const isOwnRow = stored?.owner === ownership.owner;
    const isLeft = !stored || (stored.seenAt === 0 && !stored.former && (stored.slowCallUntil ?? 0) <= this.#now);
    if (isOwnRow) this.#takeover &&= { former: stored.former };
    else this.#takeover = isLeft ? undefined : { former: formerIn(stored, this.#runningUntil, isPresumedDead) };
    if (!(await ownership.take(this.#content()))) throw takenOver();
    if (!this.#takeover) return;
    const former = await waitForFormer(ownership, { clock: ports.clock, timing, deadline: batch.deadline });
    // A former owner's quick batch writes no row, so only the checkpoint shows that it is finished.
    this.standing.adopt({ done: (await this.#readCheckpoint()) ?? -1 });
    this.#takeover = undefined;
    // What it has finished counts unless this is a replay, which begins before its batch did.
    if (former?.from !== undefined && former.from <= this.#range.from) this.#adoptFormer(former);
    if (former?.runningUntil !== undefined && former.release === ports.release) this.#suspect(former.isBlamed === true);
    else if (former?.from !== undefined) this.#countStrikes(0);
  }

  #adoptFormer(former: FormerOwner): void {
    this.standing.adopt(former);
    this.#range = { ...this.#range, through: Math.max(this.#range.through, former.through ?? -1) };
  }

  /** Another listener has finished the batch. When we return, the host puts our old checkpoint over its newer one. */
  async #concede({ last }: BatchRange): Promise<void> {
    const checkpoint = (await this.#readCheckpoint()) ?? -1;
    const { table } = this.setup.ports;
    // Another former owner may have set it back already.
    const reached = (await readOverwritten(table, this.partition, checkpoint)) ?? checkpoint;
    if (reached > last) await noteOverwritten(table, this.partition, { by: last, checkpoint: reached });
  }

  #readCheckpoint(): Promise<number | undefined> {
    return reach("checkpoint store", this.partition.readCheckpoint());
  }

  /** While no handler runs, the row only has to show that this listener lives. */
  #beatAfter(ms: number): void {
    const { flush, poll } = this.#timing;
    const cancel = this.setup.ports.clock.after(ms, () => {
      const { state } = this.#ownership;
      if (state.kind === "released") return;
      const ageMs = "confirmedAt" in state ? this.#now - state.confirmedAt : Infinity;
      const isWaiting = state.kind === "tracking" && !state.saved.running;
      const waitMs = Math.min(flush, (isWaiting ? poll : flush) - ageMs);
      const beat = waitMs > 0 ? Promise.resolve() : this.#confirm().catch(this.#report);
      void beat.then(() => {
        if (this.#cancelHeartbeat === cancel) this.#beatAfter(waitMs > 0 ? waitMs : flush / 2);
      });
    });
    this.#cancelHeartbeat = cancel;
  }

  /** Rejects if the partition has moved. */
  async #confirm(): Promise<void> {
    // A write that is under way may say that nothing runs, or lack a strike.
    await this.#confirming?.catch(() => undefined);
    const { state } = this.#ownership;
    const isShown = state.kind === "tracking" && state.saved.running && !this.#isLate && !this.#isSuspect;
    if (!isShown) await (this.#confirming ??= this.#save().finally(() => (this.#confirming = undefined)));
    if (!this.#ownership.isOurs) throw takenOver();
  }

  #save(wasCalling = false): Promise<void> {
    return this.#ownership.save(
      () => this.#content(),
      () => this.#word(wasCalling),
    );
  }

  #content(): Content {
    return {
      ...this.#range,
      ...this.standing.stored,
      release: this.setup.ports.release,
      running: this.#running > 0,
      slowCallUntil: this.#slowCallUntil,
      ...(this.#phase === "ending-process" && { isBlamed: true }),
      suspectThrough: this.#suspects.through,
      ...(this.#suspects.areShared && { areSuspectsShared: true }),
      strikes: this.#strikeCount,
      queuedAt: this.#queuedAt,
      former: this.#takeover?.former,
    };
  }

  /** What it has to tell a new owner. */
  #word(wasCalling: boolean): FormerOwner | undefined {
    if (this.#phase === "idle" && !wasCalling) return undefined;
    return {
      ...this.#range,
      ...this.standing.stored,
      owner: this.#ownership.owner,
      release: this.setup.ports.release,
      runningUntil: this.#phase === "idle" || this.#running === 0 ? undefined : this.#runningUntil(this.#now),
      slowCallUntil: this.#slowCallUntil,
      ...(this.#phase === "ending-process" && { isBlamed: true }),
    };
  }

  /**
   * Until when a server may be carrying out the slow call that is running. A suspect's is not waited for, or its
   * crashes would take minutes to prove.
   */
  get #slowCallUntil(): number | undefined {
    const isSlow = this.#running > 0 && this.#now - this.#movedAt >= this.#timing.flush;
    if (!isSlow || this.#isSuspect) return undefined;
    return cutOffUntil(this.#enteredAt, this.setup.settings.timeoutMs, this.#now);
  }

  readonly #runningUntil = (seenAt: number): number =>
    runningUntil(seenAt, this.setup.settings.timeoutMs, this.#timing);

  #adoptSuspects({ suspectThrough, areSuspectsShared = false, done, strikes }: ProgressRow): void {
    this.#suspects = { through: suspectThrough, areShared: areSuspectsShared };
    this.#strikes = { sequenceNumber: done + 1, count: strikes };
  }

  #suspect(areShared: boolean): void {
    this.#suspects = { through: this.#range.through, areShared };
  }

  get #isSuspect(): boolean {
    return this.standing.done < this.#suspects.through;
  }

  get #strikeCount(): number {
    return this.#strikes.sequenceNumber === this.standing.done + 1 ? this.#strikes.count : 0;
  }

  #countStrikes(count: number): void {
    this.#strikes = { sequenceNumber: this.standing.done + 1, count };
  }

  readonly #report = (error: unknown): void => {
    if (!(error instanceof HandedBack)) this.setup.ports.emit(signalOf(error));
  };
}
