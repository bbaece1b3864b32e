import rhea, { type Message, type Typed } from "rhea";
import { type Copy, type Enqueued, Peeks } from "./subscription";

const SCHEDULED_STATE = 2;
// The time is only the earliest: "the actual time depends on the queue's workload" (Azure/azure-sdk-for-net#18588).
const LATE_MS = 100;
// A timer holds 24 days at most, and stands still while the machine sleeps.
const MAX_WAIT_MS = 10_000;

/**
 * The messages that wait in a topic for their time. No subscription sees them (Azure/azure-service-bus#352).
 * learn.microsoft.com/azure/service-bus-messaging/message-sequencing
 */
export class Scheduled {
  readonly peeks = new Peeks();
  /** By sequence number, in order. */
  readonly #waiting = new Map<number, { readonly copy: Copy; readonly activeAt: number }>();
  #alarm: { readonly at: number; readonly timer: NodeJS.Timeout } | undefined;

  constructor(private readonly activate: (message: Message) => void) {}

  get size(): number {
    return this.#waiting.size;
  }

  /** False for a message whose time has passed, or that has none. */
  hold(enqueued: Enqueued): boolean {
    const dueAt = dueAtOf(enqueued.message);
    if (dueAt <= Date.now()) return false;
    // It keeps this state and its time when it is active, so neither says that a message is still waiting.
    const message_annotations = {
      ...enqueued.message.message_annotations,
      "x-opt-message-state": rhea.types.wrap_int(SCHEDULED_STATE),
    };
    const copy = { ...enqueued, message: { ...enqueued.message, message_annotations }, deliveryCount: 0 };
    this.#waiting.set(copy.sequenceNumber, { copy, activeAt: dueAt + LATE_MS });
    this.#wakeBy(dueAt + LATE_MS);
    return true;
  }

  /** False if it is active already, or never was scheduled. */
  cancel(sequenceNumber: number): boolean {
    return this.#waiting.delete(sequenceNumber);
  }

  peek(fromSequenceNumber: number, max: number): Copy[] {
    const copies: Copy[] = [];
    for (const [sequenceNumber, { copy }] of this.#waiting)
      if (sequenceNumber >= fromSequenceNumber && copies.push(copy) >= max) break;
    return copies;
  }

  #wakeBy(time: number): void {
    const at = Math.min(time, Date.now() + MAX_WAIT_MS);
    if (this.#alarm && this.#alarm.at <= at) return;
    clearTimeout(this.#alarm?.timer);
    this.#alarm = { at, timer: setTimeout(() => this.#wake(), at - Date.now()).unref() };
  }

  #wake(): void {
    this.#alarm = undefined;
    const now = Date.now();
    const due = [...this.#waiting.values()].filter(({ activeAt }) => activeAt <= now);
    for (const { copy } of due.sort((a, b) => a.activeAt - b.activeAt)) {
      this.#waiting.delete(copy.sequenceNumber);
      this.activate(copy.message);
    }
    const next = [...this.#waiting.values()].reduce((first, { activeAt }) => Math.min(first, activeAt), Infinity);
    if (next < Infinity) this.#wakeBy(next);
  }
}

function dueAtOf({ message_annotations: annotations }: Message): number {
  const time: unknown = (annotations?.["x-opt-scheduled-enqueue-time"] as Typed | undefined)?.value;
  return Buffer.isBuffer(time) ? Number(time.readBigInt64BE()) : 0;
}
