import {
  BREAKER_PARTITION,
  BREAKER_ROW,
  breakerEvent,
  type BreakerRow,
  SKIP_PREFIX,
  skipKey,
} from "../../contract/breaker";
import type { WorkerSettings } from "../../contract/settings";
import { type Timing, timingOf } from "../../contract/timing";
import { unreachable } from "../describe";
import { type Delivery, keyOf } from "../item";
import type { Clock, Emit, Publish, Row, Table } from "../ports";
import { pack } from "../stored";
import { Evidence, type Report } from "./evidence";
import { Journal } from "./journal";
import { REPORT_PREFIX, reportsIn } from "./row";
import { closed, opened } from "./transitions";

export interface BreakerPorts {
  readonly clock: Clock;
  readonly table: Table;
  readonly publish: Publish;
  readonly emit: Emit;
  readonly newId: () => string;
}

/** Leave to run one attempt. Release it once the result has been reported. */
export interface Pass {
  readonly trial: boolean;
  release(): void;
}

const ORDINARY: Pass = { trial: false, release: () => undefined };

// More than one, so that an item that always fails cannot keep a recovered app stopped.
const ITEMS_PER_TRIAL = 3;

interface Trial {
  running?: string;
  readonly failed: Set<string>;
}

/**
 * One instance's part in an app's breaker. The state and every instance's report share a table partition, so a single
 * read brings them all. While all is well that read is the only storage operation.
 */
export class Breaker {
  readonly #timing: Timing;
  readonly #journal: Journal;
  readonly #reportKey: string;
  #stored: { readonly row?: BreakerRow; readonly etag?: string } | undefined;
  #reports = new Map<string, Report>();
  #skips = new Set<string>();
  #published = new Evidence([], 0);
  #trial: Trial = { failed: new Set() };
  #unreported = false;
  #syncedAt = -Infinity;
  #flushDue = false;
  #running: Promise<boolean> = Promise.resolve(false);
  #queued: Promise<boolean> | undefined;

  constructor(
    private readonly settings: WorkerSettings,
    private readonly ports: BreakerPorts,
  ) {
    this.#timing = timingOf(settings);
    this.#journal = new Journal(settings.breaker);
    this.#reportKey = REPORT_PREFIX + ports.newId();
  }

  /** The latest success on any instance, as far as this one knows. */
  get lastSuccessAt(): number {
    return Math.max(this.#published.lastSuccessAt, this.#journal.lastSuccessAt);
  }

  get isClosed(): boolean {
    return this.#stored !== undefined && (this.#stored.row?.state ?? "closed") === "closed";
  }

  get restartedByPerson(): boolean {
    return this.#stored?.row?.state === "half-open" && !this.#onTimedTrial();
  }

  get changedAt(): number {
    return this.#stored?.row ? Date.parse(this.#stored.row.changedAt) : 0;
  }

  /** Leave that needs no waiting for, if the breaker is known to be closed. */
  get standingPass(): Pass | undefined {
    return this.isClosed && !this.#stale() ? ORDINARY : undefined;
  }

  /** Undefined means wait: the breaker is open, another item is the trial, or the row has never been read. */
  async admit(delivery: Delivery): Promise<Pass | undefined> {
    if (this.#stale()) await this.sync();
    else if (!this.#stored) await this.#running;
    if (!this.#stored || this.#stored.row?.state === "open") return undefined;
    if (!this.#onTimedTrial()) return ORDINARY;

    const [trial, key] = [this.#trial, keyOf(delivery)];
    if (trial.running || trial.failed.has(key) || trial.failed.size >= ITEMS_PER_TRIAL) return undefined;
    trial.running = key;
    return { trial: true, release: () => delete trial.running };
  }

  /** The key of an operator's request to set this event aside, if there is one. */
  skipOf({ position, redriven }: Delivery): string | undefined {
    const key = this.#skips.size > 0 && position.kind === "event" && !redriven ? skipKey(position) : "";
    return this.#skips.has(key) ? key : undefined;
  }

  /** Returns something to wait for only if this success may close the breaker. */
  succeeded(): Promise<unknown> | undefined {
    this.#journal.succeeded(this.ports.clock.now());
    if (this.#stored?.row?.state === "half-open") return this.sync();
    if (this.#owesReport() || this.#stale()) this.#flushSoon();
    return undefined;
  }

  /** Every failure counts in the window. One that is known to be the item's `own` is no sign of an outage. */
  failed(delivery: Delivery, summary: string, cause: "outage" | "unexplained" | "own"): void {
    const [now, key] = [this.ports.clock.now(), keyOf(delivery)];
    this.#journal.failed(summary, now);
    const item = { key, outage: cause === "outage", enqueuedAt: delivery.enqueuedAt.getTime() };
    if (cause !== "own") this.#journal.suspect(item, now, Math.max(this.lastSuccessAt, this.changedAt));
    if (this.#trial.running === key) this.#trial.failed.add(key);
    this.#unreported = true;
    this.#flushSoon();
  }

  /** Whether a failure now says more about the downstream than about its item. */
  inOutage(): boolean {
    return this.#stored?.row?.state === "open" || this.#onTimedTrial() || this.#evidence().suggestsOutage();
  }

  /** Reports, reads, and opens or closes the breaker if that is due. False if the table could not be reached. */
  sync(): Promise<boolean> {
    // A caller needs a round that starts after its call; all who come during one round share the next.
    this.#syncedAt = this.ports.clock.now();
    this.#queued ??= this.#running.then(async () => {
      this.#queued = undefined;
      try {
        await this.#exchange();
        await this.#decide();
        return true;
      } catch (error) {
        this.ports.emit(unreachable("breaker table", error));
        return false;
      } finally {
        this.#syncedAt = this.ports.clock.now();
        if (this.#owesReport()) this.#flushSoon();
      }
    });
    return (this.#running = this.#queued);
  }

  async #exchange(): Promise<void> {
    const { table, clock } = this.ports;
    // Writing before reading means that of two instances about to blame an item, the later sees the earlier.
    if (this.#owesReport()) {
      this.#unreported = false;
      await table
        .put(BREAKER_PARTITION, this.#reportKey, pack(this.#journal.report(clock.now())))
        .catch((error: unknown) => {
          this.#unreported = true;
          throw error;
        });
    }
    const rows = await table.list(BREAKER_PARTITION);
    this.#reports = reportsIn(rows);
    this.#skips = new Set(rows.map(({ key }) => key).filter((key) => key.startsWith(SKIP_PREFIX)));
    this.#adopt(rows.find(({ key }) => key === BREAKER_ROW));

    const { windowMs, stalledForMs } = this.settings.breaker;
    const spent = [...this.#reports].find(
      ([, report]) => clock.now() - report.writtenAt > 2 * (windowMs + stalledForMs),
    );
    if (spent && this.#published.failing.length === 0) await table.delete(BREAKER_PARTITION, spent[0]);
  }

  #adopt(row: Omit<Row, "key"> | undefined): void {
    if (row?.etag !== this.#stored?.etag) this.#trial = { failed: new Set() };
    this.#stored = row ? { row: row.columns as BreakerRow, etag: row.etag } : {};
    this.#published = new Evidence([...this.#reports.values()], this.changedAt);
  }

  async #decide(): Promise<void> {
    const { clock, newId } = this.ports;
    const [row, now, evidence] = [this.#stored?.row, clock.now(), this.#evidence()];
    if (row?.state === "open") return;
    if (row?.state === "half-open" && this.#journal.lastSuccessAt >= this.changedAt)
      return this.#change(closed(row, now));

    const { running, failed } = this.#trial;
    const undecided = running !== undefined && !failed.has(running);
    // From the reports, not from memory: the item on trial may have killed its process.
    const trialFailed = !undecided && now - (evidence.failing[0]?.firstAt ?? Infinity) >= this.#timing.roundTrip;
    const reason = this.#onTimedTrial()
      ? trialFailed && "the trial failed"
      : evidence.verdict(this.settings.breaker, this.#timing, now);
    if (reason) await this.#change(opened(row, { reason, evidence }, this.settings, now, newId));
  }

  async #change(row: BreakerRow): Promise<void> {
    const { table, publish, emit, clock } = this.ports;
    const etag = await table.swap(BREAKER_PARTITION, BREAKER_ROW, row, this.#stored?.etag);
    if (!etag) return this.#exchange();
    this.#adopt({ etag, columns: row });
    emit({ signal: "breaker", state: row.state, reason: row.reason });
    // The watcher publishes again if this is lost.
    await publish(breakerEvent(this.settings.app, row, clock.now())).catch((error: unknown) =>
      emit(unreachable("Event Grid", error)),
    );
  }

  #evidence(): Evidence {
    const reports = new Map(this.#reports).set(this.#reportKey, this.#journal.report(this.ports.clock.now()));
    return new Evidence([...reports.values()], this.changedAt);
  }

  // A success is worth a write only while it tells the other instances that a failure was not an outage.
  #owesReport(): boolean {
    const { failing, lastSuccessAt } = this.#published;
    const own = this.#journal.lastSuccessAt;
    return this.#unreported || (own > lastSuccessAt && failing.some((item) => item.firstAt <= own));
  }

  #onTimedTrial(): boolean {
    return this.#stored?.row?.state === "half-open" && this.#stored.row.resumedBy === "timer";
  }

  #stale(): boolean {
    return this.ports.clock.now() - this.#syncedAt >= this.#timing.poll;
  }

  #flushSoon(): void {
    if (this.#flushDue) return;
    this.#flushDue = true;
    this.ports.clock.after(this.#timing.flush, () => {
      this.#flushDue = false;
      if (this.#owesReport() || this.#stale()) void this.sync();
    });
  }
}
