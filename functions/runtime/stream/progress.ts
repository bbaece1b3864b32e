import type { Timing } from "../../contract/timing";
import { unreachable } from "../describe";
import { Held, type Place, type Standing, STRIKES } from "../place";
import { sleep } from "../ports";
import type { ProcessorPorts } from "../processor";
import { pack, unpack } from "../stored";
import { reportExpired, type StreamPartition } from "./partition";
import { type ProgressRow, rowsOf } from "./progress-row";

export interface Span {
  readonly first: number;
  readonly last: number;
  readonly deadline: number;
}

/**
 * One host listener's progress through one partition. A healthy batch that follows the one before stores nothing.
 *
 * The host goes on retrying a batch after it has lost the partition, and checkpoints it if we return. So a listener
 * that finds the row taken neither runs the batch nor returns until the new owner has finished it.
 */
export class Progress implements Place {
  readonly #owner: string;
  #span: Span = { first: 0, last: -1, deadline: 0 };
  #row: Omit<ProgressRow, "owner" | "seenAt" | "ahead"> = {
    from: 0,
    done: -1,
    through: -1,
    running: false,
    suspectThrough: -1,
    strikes: 0,
  };
  readonly #ahead = new Set<number>();
  /** Handlers running now. When there are several, they share each write. */
  #active = 0;
  #entering: Promise<void> | undefined;
  #holding: Promise<void> | undefined;
  #etag: string | undefined;
  #savedAt = 0;
  #saving: Promise<unknown> = Promise.resolve();
  #tracking = false;
  #left = false;

  constructor(
    private readonly partition: StreamPartition,
    private readonly ports: ProcessorPorts,
    private readonly timing: Timing,
  ) {
    this.#owner = ports.newId();
  }

  get done(): number {
    return this.#row.done;
  }

  get deadline(): number {
    return this.#span.deadline;
  }

  /** The events up to here must run alone. */
  get suspectThrough(): number {
    return this.#row.suspectThrough;
  }

  isDone(sequenceNumber: number): boolean {
    return sequenceNumber <= this.done || this.#ahead.has(sequenceNumber);
  }

  /** The next batch of a partition that was already ours. */
  proceed(span: Span): void {
    this.#span = span;
    this.#tracking = this.#row.through >= span.first;
    this.#row = { ...this.#row, from: span.first, through: Math.max(this.#row.through, span.last) };
  }

  /** A partition that is new to this process. */
  async claim(span: Span, workerDied: boolean): Promise<void> {
    const [stored, checkpoint, overwritten] = await Promise.all([
      this.#readSettled(),
      this.partition.readCheckpoint(),
      this.#readOverwritten(span),
    ]);
    // First, because the claim erases how far the partition had got.
    await reportExpired(this.partition, [stored?.done, checkpoint], span.first, this.ports);
    // The checkpoint is ahead if this listener has lost the partition, and its worker too.
    const start = Math.max(span.first, (checkpoint ?? -1) + 1);
    // A row that is ahead of the checkpoint means a replay that someone wants, unless it is in use: then the
    // checkpoint is a former owner's.
    const inUse = stored?.running && this.ports.clock.now() - stored.seenAt < this.timing.lease;
    const earlier = stored && (inUse || stored.from <= start) ? stored : undefined;
    const done = Math.max(start - 1, earlier?.done ?? -1, overwritten);
    const through = Math.max(span.last, earlier?.through ?? -1);
    this.#span = span;
    this.#row = {
      from: start,
      done,
      through,
      running: false,
      suspectThrough: workerDied || earlier?.running ? through : (earlier?.suspectThrough ?? -1),
      strikes: earlier?.done === done ? earlier.strikes : 0,
    };
    this.#adopt(done, earlier?.ahead);
    await (start > span.last ? this.#concede() : this.#save({}));
  }

  /** The host is retrying a batch that this listener held. */
  async resume(span: Span): Promise<void> {
    const { clock } = this.ports;
    this.#span = span;
    for (let stored = await this.#read(); stored && stored.owner !== this.#owner; stored = await this.#read()) {
      this.#adopt(stored.done, stored.ahead);
      if (this.done >= span.last) return this.#concede();
      const busy = stored.through > this.done && clock.now() - stored.seenAt < this.timing.lease;
      if (!busy) break;
      if (clock.now() >= span.deadline) throw takenOver();
      await sleep(clock, this.timing.poll);
    }
    await this.#save({});
  }

  settled(sequenceNumber: number): void {
    if (sequenceNumber === this.done + 1) this.#adopt(sequenceNumber);
    else if (sequenceNumber > this.done) this.#ahead.add(sequenceNumber);
  }

  /** The batch is over, finished or not. */
  async end(): Promise<void> {
    if (this.#tracking || this.done < this.#span.last) await this.#save({ running: false }).catch(this.#report);
  }

  /** The host is stopping us in good order: that is no crash, and the next owner need not wait for us. */
  async interrupt(): Promise<void> {
    const saved = this.#save({ running: false, strikes: 0 }, 0);
    this.#left = true;
    await saved.catch(this.#report);
  }

  get plain(): boolean {
    return !this.#tracking && !this.#left && !this.#alone();
  }

  standing(): Promise<Standing> {
    return Promise.resolve(this.#row.strikes >= STRIKES ? "guilty" : this.#alone() ? "suspect" : "trusted");
  }

  async enter(): Promise<void> {
    if (this.#left) throw takenOver();
    if (this.#alone()) return this.#save({ running: true, strikes: this.#row.strikes + 1 });
    this.#active++;
    if (!this.#tracking || (this.#row.running && this.ports.clock.now() - this.#savedAt <= this.timing.lease / 2))
      return;
    this.#entering ??= this.#save({ running: true }).finally(() => (this.#entering = undefined));
    await this.#entering.catch((error: unknown) => {
      this.#active--;
      throw error;
    });
  }

  async leave(succeeded: boolean): Promise<void> {
    if (!this.#alone()) {
      this.#active--;
      return;
    }
    this.#row = { ...this.#row, running: false, strikes: 0 };
    if (succeeded) this.settled(this.done + 1);
    await this.#save({}).catch(this.#report);
  }

  async hold(): Promise<void> {
    const { running, strikes } = this.#row;
    const othersRun = running && this.#active > 0;
    const current =
      this.#tracking &&
      running === othersRun &&
      strikes < STRIKES &&
      this.ports.clock.now() - this.#savedAt < this.timing.poll;
    if (current) return;
    this.#row = { ...this.#row, running: othersRun, strikes: Math.min(strikes, STRIKES - 1) };
    this.#holding ??= this.#save({}).finally(() => (this.#holding = undefined));
    await this.#holding.catch((error: unknown) => {
      if (error instanceof Held) throw error;
      this.#report(error);
    });
  }

  /** Takes in what is known to be finished. Strikes belong to the event after `done`, and so go when that moves. */
  #adopt(done: number, ahead: readonly number[] = []): void {
    let reached = Math.max(done, this.done);
    for (const each of ahead) this.#ahead.add(each);
    while (this.#ahead.has(reached + 1)) reached++;
    for (const each of this.#ahead) if (each <= reached) this.#ahead.delete(each);
    if (reached > this.done) this.#row = { ...this.#row, done: reached, strikes: 0 };
  }

  #alone(): boolean {
    return this.done < this.#row.suspectThrough;
  }

  // Another listener has finished this batch, so the row is its to write. When we return, the host puts our old
  // checkpoint over its newer one; the note keeps the newer.
  async #concede(): Promise<void> {
    const [{ last }, checkpoint = -1] = [this.#span, await this.partition.readCheckpoint()];
    if (checkpoint > last)
      await this.ports.table.put(this.#rows, `${this.partition.id}-overwritten`, pack({ by: last, checkpoint }));
    [this.#tracking, this.#etag] = [false, undefined];
  }

  async #readOverwritten({ first }: Span): Promise<number> {
    const row = await this.ports.table.get(this.#rows, `${this.partition.id}-overwritten`);
    const note = row && (unpack(row) as { by: number; checkpoint: number });
    return note?.by === first - 1 ? note.checkpoint : -1;
  }

  get #rows(): string {
    return rowsOf(this.partition.group);
  }

  // A strike may belong to a run that is alive on the partition's former owner, so give that time to finish.
  async #readSettled(): Promise<ProgressRow | undefined> {
    const stored = await this.#read();
    if (!stored?.running || stored.strikes === 0) return stored;
    await sleep(
      this.ports.clock,
      Math.min(this.timing.roundTrip, stored.seenAt + this.timing.lease - this.ports.clock.now()),
    );
    return this.#read();
  }

  async #read(): Promise<ProgressRow | undefined> {
    const stored = await this.ports.table.get(this.#rows, this.partition.id);
    this.#etag = stored?.etag;
    return stored && (unpack(stored) as ProgressRow);
  }

  // One at a time, or two of our own writes would look like a takeover.
  #save(change: Partial<ProgressRow>, seenAt = this.ports.clock.now()): Promise<void> {
    if (this.#left) return Promise.reject(takenOver());
    const saved = this.#saving.then(async () => {
      const ahead = this.#ahead.size > 0 ? [...this.#ahead] : undefined;
      const content: ProgressRow = { ...this.#row, ...change, ahead, owner: this.#owner, seenAt };
      const etag = await this.ports.table.swap(this.#rows, this.partition.id, pack(content), this.#etag);
      if (!etag) throw takenOver();
      [this.#row, this.#etag, this.#savedAt, this.#tracking] = [{ ...this.#row, ...change }, etag, seenAt, true];
    });
    this.#saving = saved.catch(() => undefined);
    return saved;
  }

  readonly #report = (error: unknown): void => {
    if (!(error instanceof Held)) this.ports.emit(unreachable("state table", error));
  };
}

function takenOver(): Held {
  return new Held("this partition is passing to another instance");
}
