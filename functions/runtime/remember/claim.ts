import type { MessageOutcome, OutcomeState } from "../../contract/outcome";
import { signalOf } from "../errors/errors";
import type { Table } from "../ports";
import { reaching, type StoredRow } from "../store/row";
import { rows } from "../store/rows";
import { Lease, type LeasePorts, RENEWALS_PER_LEASE } from "./lease";
import { asOf, type Identity } from "./outcome";

const PROGRESS_EVERY_MS = 1_000;
const MAX_SENDS = 16;
const MAX_RECORD_KEYS = 4;
const NOBODY = "";
const NO_ROW = { content: undefined, etag: undefined };

export interface ClaimPorts extends LeasePorts {
  readonly table: Table;
}

/** The message that claims an id. */
export interface Claimant extends Identity, Pick<MessageOutcome, "id" | "tier" | "edited" | "sentAt"> {
  readonly sendId: string | undefined;
  readonly recordKey: string;
}

/** One delivery's claim on its id. The id's outcome says `running` while it lasts. */
export class Claim {
  readonly #row: StoredRow<MessageOutcome>;
  readonly #lease: Lease<MessageOutcome>;
  #progress: string | undefined;

  constructor(
    private readonly claimant: Claimant,
    private readonly owner: string,
    private readonly leaseMs: number,
    private readonly ports: ClaimPorts,
  ) {
    this.#row = rows.outcome(reaching("outcomes table", ports.table), claimant.id);
    const renewAfterMs = (written: MessageOutcome | undefined): number =>
      this.#progress === written?.progress ? leaseMs / RENEWALS_PER_LEASE : PROGRESS_EVERY_MS;
    this.#lease = new Lease(this.#row, { isOurs: this.#isOurs, renew: this.#running, renewAfterMs }, ports);
  }

  /** Takes the id if it is free, or if `mayReplace` its outcome. Otherwise it resolves to that outcome. */
  async take(mayReplace: (outcome: MessageOutcome) => Promise<boolean>): Promise<MessageOutcome | undefined> {
    // An earlier call has taken it.
    if (this.#lease.isOwned) return undefined;
    let obstacle: MessageOutcome | undefined;
    const claimIfFree = async (stored: MessageOutcome | undefined): Promise<MessageOutcome | undefined> => {
      const outcome = asOf(stored, this.ports.clock.now());
      obstacle = outcome && !this.#isOurs(outcome) && !(await mayReplace(outcome)) ? outcome : undefined;
      return obstacle ? undefined : this.#running(stored);
    };
    // Most ids are new, so it writes before it reads.
    await this.#lease.update(claimIfFree, NO_ROW);
    return obstacle;
  }

  /** The next renewal stores it, and comes a second after the last write. */
  report(progress: string): void {
    this.#progress = progress;
    this.#lease.reschedule();
  }

  /** Work that is done is recorded even if the claim was lost meanwhile. Anything else gives way to the new owner. */
  async settle(state: OutcomeState, keepMs: number): Promise<void> {
    const owned = await this.#lease.stopRenewing();
    if (state.state === "done")
      return this.#row.write({
        ...this.#outcome(state, keepMs, undefined),
        recordKeys: this.#recordKeys(owned?.content),
      });
    // A stop releases every claim, but a message may still come to its end before the process does.
    const isReleased = (stored: MessageOutcome | undefined): boolean =>
      stored?.state === "running" && stored.owner === NOBODY && stored.sentAt === this.claimant.sentAt;
    await this.#row.update(
      (stored) => (this.#isOurs(stored) || isReleased(stored) ? this.#outcome(state, keepMs, stored) : undefined),
      this.ports,
      owned,
    );
  }

  /** For a message that is refused because the id is another's. If this fails, `find` misses its record. */
  async noteRefusal(): Promise<void> {
    await this.#row
      .update((stored) => stored?.recordKeys && { ...stored, recordKeys: this.#recordKeys(stored) }, this.ports)
      .catch(this.#log);
  }

  /** Lets the next delivery start at once. If this fails, the lease runs out. */
  async release(): Promise<void> {
    if (!this.#lease.isOwned) return;
    await this.settle({ state: "running", owner: NOBODY }, 0).catch(this.#log);
  }

  #outcome(state: OutcomeState, keepMs: number, before: MessageOutcome | undefined): MessageOutcome {
    const now = this.ports.clock.now();
    const { sendId, recordKey, ...message } = this.claimant;
    const others = before?.sendIds?.filter((each) => each !== sendId) ?? [];
    const sendIds = [...others, ...(sendId ? [sendId] : [])].slice(-MAX_SENDS);
    return {
      ...message,
      ...state,
      progress: this.#progress,
      sendIds,
      recordKeys: this.#recordKeys(before),
      // A renewal is no new start.
      at: state.state === "running" && before && this.#isOurs(before) ? before.at : new Date(now),
      expiresAt: new Date(now + keepMs),
    };
  }

  #recordKeys(before: MessageOutcome | undefined): string[] {
    const { recordKey } = this.claimant;
    return [...(before?.recordKeys?.filter((each) => each !== recordKey) ?? []), recordKey].slice(-MAX_RECORD_KEYS);
  }

  readonly #running = (stored: MessageOutcome | undefined): MessageOutcome =>
    this.#outcome({ state: "running", owner: this.owner }, this.leaseMs, stored);

  readonly #isOurs = (stored: MessageOutcome | undefined): boolean =>
    stored?.state === "running" && stored.owner === this.owner;

  readonly #log = (error: unknown): void => this.ports.emit(signalOf(error));
}
