/** A process that dies twice while running one item alone was killed by it. Once could be a deployment. */
export const STRIKES = 2;

/** An item is a suspect if a process died while it might have been running; suspects then run alone. */
export type Standing = "trusted" | "suspect" | "guilty";

/** An item's place in its subscription or partition, and what is stored there to survive a crash. */
export interface Place {
  /** When the invocation must hand the item back to the host. */
  readonly deadline: number;
  /** Nothing is suspected and nothing has to be stored, so the three calls below can be left out. */
  readonly plain: boolean;
  standing(): Promise<Standing>;
  /** Just before an attempt: leaves the mark that a crash would not clear. */
  enter(): Promise<void>;
  leave(succeeded: boolean): Promise<void>;
  /** Before a wait that may end in a stop, which must not look like a crash. A guilty item gets one more run. */
  hold(): Promise<void>;
  /** In a shared pool: takes a more urgent message if one is waiting for a slot, and returns what runs it. */
  readonly takeUrgent?: () => Promise<(() => Promise<void>) | undefined>;
}

/** Thrown to the host so that it keeps the message or the checkpoint, and calls again. */
export class Held extends Error {
  override readonly name = "Held";
}

export function outOfTime(): Held {
  return new Held("this invocation is out of time; the item keeps its place");
}
