/** What the searches for a message and for an event share. */
import { readEnvelope } from "../../../functions/azure/amqp/envelope";
import type { MessageOutcome } from "../../../functions/contract/outcome";
import type { Delivery } from "../../../functions/runtime/item/delivery";
import { explain } from "../explain";
import { pacer } from "../pace";
import type { Happening, Looked } from "./finding";

// Each peeked message costs one of the 1,000 credits a second that a Standard namespace has for all its work.
const PEEKS_PER_SECOND = 400;
const MAX_SEND_MS = 1_000;

interface Scope {
  readonly id: string;
  /** What `remember` has for the id. */
  readonly outcome: MessageOutcome | undefined;
  /** The most items to read from one queue. */
  readonly limit: number;
  /** The most records to list of one store. */
  readonly maxRecords: number;
}

/** One look through a stack. A place that cannot be read is noted, and hides no other. */
export class Search {
  readonly looked: Looked[] = [];
  readonly history: Happening[] = [];
  /** Await it with the number of messages read from Service Bus, to keep to `PEEKS_PER_SECOND`. */
  readonly pace: (count: number) => Promise<void>;

  constructor(
    readonly scope: Scope,
    readonly signal?: AbortSignal,
  ) {
    this.pace = pacer(PEEKS_PER_SECOND, signal);
  }

  /** Reads one place. `read` counts its items in `looked`, and clears `complete` there if it stops short. */
  async look<Found>(place: string, read: (looked: Looked) => Promise<Found>): Promise<Found | undefined> {
    const looked: Looked = { place, read: 0, complete: true };
    this.looked.push(looked);
    try {
      return await read(looked);
    } catch (error) {
      this.signal?.throwIfAborted();
      Object.assign(looked, { complete: false, error: explain(error) });
      return undefined;
    }
  }

  /** The broker gives a delayed message the time at which it fell due, and a redrive gives it a later `sentAt`. */
  async noteSent({ enqueuedAt, sentAt, envelope }: Delivery): Promise<void> {
    if (sentAt && enqueuedAt.getTime() - Date.parse(sentAt) > MAX_SEND_MS) {
      this.note(sentAt, "It was sent.");
      return this.note(enqueuedAt, "It joined its tier.");
    }
    const bytes = await envelope?.();
    const wasDelayed: unknown = bytes && readEnvelope(bytes).annotations["x-opt-scheduled-enqueue-time"]?.value;
    this.note(enqueuedAt, wasDelayed ? "Its delay ended." : "It was sent.");
  }

  note(at: Date | string | number, text: string): void {
    const happening = { at: new Date(at), text };
    if (!this.history.some((each) => each.text === text && each.at.getTime() === happening.at.getTime()))
      this.history.push(happening);
  }
}
