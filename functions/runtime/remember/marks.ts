/**
 * Cancels and replacements. Service Bus cannot take a message back by its id, so each is a mark in a table, which a
 * worker reads before it runs a message.
 *
 * A mark holds a stamp, and so does each message. A mark's stamp only moves forward, and it stops only earlier messages.
 * A replacement is marked after it is sent, so a crash between the two runs both messages, and never neither.
 *
 * An id's mark also says when it was sent again after it had ended in failure, since its outcome tells of the earlier
 * send until the later one starts.
 *
 * Producers write this table, and only read the outcomes. So a mark can stop a message, but cannot call one done.
 */
import { type Cancelled, type MessageOutcome, ONLY_PARKED } from "../../contract/outcome";
import { RESERVED } from "../../contract/routing";
import { CALLS_AT_ONCE, concurrently } from "../concurrently";
import { type Delivery, sentAtOf } from "../item/delivery";
import { type Table, within } from "../ports";
import type { Marker } from "../send/outbox";
import { type After, hasEnded, lettersOf, membersOf, type Seen } from "../shapes/after";
import { checkId, type Send, sendOf, type TopicMessage } from "../shapes/outgoing";
import { nextStamp, type Stamp, stampOf, timeOfStamp } from "../shapes/stamp";
import { type RacePorts, reaching, type StoredRow } from "../store/row";
import { type Mark, type NameRow, rows } from "../store/rows";
import { asOf, identityOf, isEnded, isSameMessage } from "./outcome";
import { Waiters } from "./waiters";

export interface RememberTables {
  readonly outcomes: Table;
  readonly marks: Table;
}

export interface Look {
  readonly after: After;
  /** When to look again, unless the id that it watches ends first. */
  readonly nextLookAt: number;
}

const MAX_LOOK_EVERY_MS = 5 * 60_000;
const DAY_MS = 86_400_000;
/** Whoever cancels cannot know how long the message will wait, so a mark outlasts any likely wait. */
export const MARK_LIFETIME_MS = 400 * DAY_MS;
// A send with a longer delay writes an empty mark, so that a later cancel is kept until the message is due.
const LONG_DELAY_MS = 365 * DAY_MS;
const NO_CANCEL = { at: "", superseded: true };
// A producer's caller is waiting.
const MAX_LOOK_UP_MS = 3_000;

export class Marks implements Marker {
  readonly waiters: Waiters;

  constructor(
    private readonly tables: RememberTables,
    private readonly ports: RacePorts,
  ) {
    this.waiters = new Waiters(tables.marks, ports);
  }

  /** Call it once an operator has dropped a message, so that nobody goes on waiting for its result or its end. */
  async noteDropped(message: Delivery): Promise<void> {
    const drop = (stored: MessageOutcome | undefined): MessageOutcome | undefined => {
      const now = this.ports.clock.now();
      const outcome = asOf(stored, now);
      if (outcome?.state !== "retrying" && outcome?.state !== "poisoned" && outcome?.state !== "parked")
        return undefined;
      if (!isSameMessage(outcome, identityOf(message, message.key))) return undefined;
      return { error: ONLY_PARKED, ...outcome, state: "dropped", at: new Date(now) };
    };
    await rows.outcome(this.tables.outcomes, message.id).update(drop, this.ports);
    if ((await this.cancelOf(message.id))?.isAwaited) await this.waiters.wake(message.id);
  }

  /** Stops what has been sent under the id until now. */
  async cancel(id: string): Promise<void> {
    checkId(id);
    const { clock } = this.ports;
    const at = nextStamp(clock);
    const state = (await this.#storedOutcomeOf(id))?.state;
    const superseded = state === "running" || state === "done";
    const mark = await this.#raise(rows.cancel(this.tables.marks, id), { at, superseded }, clock.now());
    if (mark?.isAwaited) await this.waiters.wake(id);
  }

  /** Call it for messages whose ids may have been sent before, no later than they are sent. */
  noteResent(sends: readonly Send[], by: "producer" | "redrive" = "producer"): Promise<void> {
    return concurrently(sends, CALLS_AT_ONCE, async ({ id, sentAt }) => {
      const row = rows.cancel(this.tables.marks, id);
      const [outcome, snapshot] = await within(
        MAX_LOOK_UP_MS,
        Promise.all([this.#storedOutcomeOf(id), row.snapshot()]),
        this.ports.clock,
      );
      // A slow reading can show how this very send has ended. A redrive keeps the stamp of the send that failed.
      const isEarlier = outcome !== undefined && (by === "redrive" || outcome.sentAt !== sentAt);
      const hasFailed = isEarlier && outcome.state !== "done" && isEnded(outcome);
      if (!hasFailed && !snapshot.content?.at) return;
      const resent = { sentAt, ...(hasFailed && { endedAt: outcome.at.getTime() }) };
      const expiresAt = this.ports.clock.now() + MARK_LIFETIME_MS;
      await row.update((mark) => ({ ...NO_CANCEL, expiresAt, ...mark, resent }), this.ports, snapshot);
    });
  }

  /** The send that `noteResent` was told of was refused or has ended, so the id's outcome is true as it stands. */
  async withdrawResent({ id, sentAt }: Send): Promise<void> {
    await rows
      .cancel(this.tables.marks, id)
      .update((mark) => (mark?.resent?.sentAt === sentAt ? { ...mark, resent: undefined } : undefined), this.ports);
  }

  /** Call it once the broker has taken them. */
  async markSent(messages: readonly TopicMessage[]): Promise<void> {
    const { marks } = this.tables;
    const now = this.ports.clock.now();
    const dueAtOf = (message: TopicMessage): number => message.scheduledEnqueueTimeUtc?.getTime() ?? now;
    const far = messages.filter((message) => isLongDelayed(message, now));
    await concurrently(far, CALLS_AT_ONCE, (message) =>
      this.#raise(rows.cancel(marks, message.messageId), NO_CANCEL, dueAtOf(message)),
    );
    await concurrently(byName(messages), CALLS_AT_ONCE, async ([name, latestFirst]) => {
      for (const message of latestFirst) {
        const { id, sentAt } = sendOf(message);
        if (await this.#isRepeat(id, sentAt)) continue;
        await this.#raise(rows.replacement(marks, name), { at: sentAt, id }, dueAtOf(message));
        return;
      }
    });
  }

  cancelOf(id: string): Promise<Mark | undefined> {
    return rows.cancel(this.tables.marks, id).read();
  }

  replacementOf(name: string): Promise<Mark | undefined> {
    return rows.replacement(this.tables.marks, name).read();
  }

  /** What would stop a message, if it were delivered now. */
  async stopOf(delivery: Delivery): Promise<Cancelled | undefined> {
    const { id, replace } = delivery;
    const [cancel, replacement] = await Promise.all([
      this.cancelOf(id),
      replace ? this.replacementOf(replace) : undefined,
    ]);
    return stopBy(delivery, cancel, replacement);
  }

  /** A message with the id has run all the same, so the cancel must not pass for its state once that is forgotten. */
  async supersede(id: string, at: Stamp): Promise<void> {
    await rows
      .cancel(this.tables.marks, id)
      .update((mark) => (mark?.at === at ? { ...mark, superseded: true } : undefined), this.ports);
  }

  /** How the id's latest send stands, if that is known. An ending that was remembered at `since` counts. */
  async outcomeOf(id: string, since?: number): Promise<MessageOutcome | undefined> {
    const outcome = await this.#storedOutcomeOf(id, since);
    return isFinal(outcome) ? outcome : withMark(id, outcome, await this.cancelOf(id));
  }

  /** Reads what has become of the ids that a follow-up still waits for. */
  async lookAt(after: After, followUp: Delivery, rememberMs: number): Promise<Look> {
    const members = membersOf(after) ?? [];
    const found = new Map<string, Seen>();
    // Often enough that no ending is forgotten unseen.
    const routineAt = this.ports.clock.now() + Math.ceil(Math.min(MAX_LOOK_EVERY_MS, rememberMs / 4));
    // No wake-up is written when a time to live ends, so the next look is due by then.
    const expiries = [followUp.expiresAt];
    const open = members.filter((member) => !hasEnded(member));
    await concurrently(open, CALLS_AT_ONCE, async ({ id }) => {
      const outcome = await this.outcomeOf(id, timeOfStamp(sentAtOf(followUp)));
      found.set(id, outcome ? (isEnded(outcome) ? outcome.state : "pending") : "absent");
      if (outcome && "retryUntil" in outcome) expiries.push(outcome.retryUntil);
    });
    const seen = members.map(({ id, seen }) => ({ id, seen: found.get(id) ?? seen }));
    // The last is the likeliest to end last.
    const watched = seen.findLast((member) => !hasEnded(member))?.id;
    const nextLookAt = Math.min(routineAt, ...expiries.map((at) => at?.getTime() ?? Infinity));
    return { after: { ...after, seen: lettersOf(seen), watched }, nextLookAt };
  }

  nameRow(name: string): StoredRow<NameRow> {
    return rows.name(reaching("marks table", this.tables.marks), name);
  }

  async #storedOutcomeOf(id: string, since?: number): Promise<MessageOutcome | undefined> {
    return asOf(await rows.outcome(this.tables.outcomes, id).read(), this.ports.clock.now(), since);
  }

  /**
   * A repeat will not run, so it must not replace a message that would. An outcome with this very stamp is no repeat.
   */
  async #isRepeat(id: string, sentAt: Stamp): Promise<boolean> {
    const outcome = await this.#storedOutcomeOf(id);
    return (outcome?.state === "running" || outcome?.state === "done") && outcome.sentAt !== sentAt;
  }

  async #raise(row: StoredRow<Mark>, mark: Omit<Mark, "expiresAt">, keepFrom: number): Promise<Mark | undefined> {
    const { content } = await row.update((stored) => {
      const expiresAt = Math.max(stored?.expiresAt ?? 0, keepFrom + MARK_LIFETIME_MS);
      if (!stored || stored.at < mark.at) return { ...stored, ...mark, expiresAt };
      return expiresAt > stored.expiresAt + DAY_MS ? { ...stored, expiresAt } : undefined;
    }, this.ports);
    return content;
  }
}

function byName(messages: readonly TopicMessage[]): Map<string, TopicMessage[]> {
  const lists = new Map<string, TopicMessage[]>();
  for (const message of messages.toReversed()) {
    const name = replaceNameOf(message);
    if (name && !lists.get(name)?.push(message)) lists.set(name, [message]);
  }
  return lists;
}

/** Only a mark that is strictly later stops a message. */
export function stopBy(
  delivery: Delivery,
  cancel: Mark | undefined,
  replacement: Mark | undefined,
): Cancelled | undefined {
  const sentAt = sentAtOf(delivery);
  if (cancel && cancel.at > sentAt) return { state: "cancelled", by: "cancel", through: cancel.at };
  return replacement && replacement.at > sentAt ? replaced(delivery) : undefined;
}

export function replaced(delivery: Delivery): Cancelled {
  return { state: "cancelled", by: "replace", through: sentAtOf(delivery) };
}

export function replaceNameOf({ applicationProperties }: TopicMessage): string | undefined {
  return applicationProperties[RESERVED.replace]?.toString();
}

export function isLongDelayed({ scheduledEnqueueTimeUtc }: TopicMessage, now: number): boolean {
  return (scheduledEnqueueTimeUtc?.getTime() ?? now) - now > LONG_DELAY_MS;
}

/** No mark changes what it says: one that runs may yet return, and one that is done stays so. */
export function isFinal(outcome: MessageOutcome | undefined): boolean {
  return outcome?.state === "running" || outcome?.state === "done";
}

/**
 * The outcome of an id's latest send. A message records a cancel only when it is next delivered, and a send that follows
 * a failure takes the outcome over only when it starts. Either may be months away.
 */
export function withMark(
  id: string,
  stored: MessageOutcome | undefined,
  mark: Mark | undefined,
): MessageOutcome | undefined {
  if (!mark || isFinal(stored)) return stored;
  const { resent } = mark;
  // A redrive keeps the stamp of the send that failed, so only the time of its ending tells them apart.
  const isEarlierSends =
    resent &&
    stored &&
    isEnded(stored) &&
    (stored.at.getTime() === resent.endedAt || (stored.sentAt ?? resent.sentAt) < resent.sentAt);
  const outcome = withCancel(id, isEarlierSends ? undefined : stored, mark);
  return resent && outcome?.state === "cancelled" && outcome.through < resent.sentAt ? undefined : outcome;
}

/** One that was poisoned or dropped stays so. */
export function withCancel(
  id: string,
  outcome: MessageOutcome | undefined,
  mark: Mark | undefined,
): MessageOutcome | undefined {
  if (!mark || isFinal(outcome) || outcome?.state === "poisoned" || outcome?.state === "dropped") return outcome;
  if (outcome ? mark.at <= (outcome.sentAt ?? stampOf(outcome.at)) : mark.superseded) return outcome;
  const known = outcome ?? { id, tier: "", digest: "", expiresAt: new Date(mark.expiresAt) };
  return { ...known, state: "cancelled", by: "cancel", through: mark.at, at: new Date(timeOfStamp(mark.at)) };
}
