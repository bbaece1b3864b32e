import { keepRecent, tagOf } from "../../shapes/key";
import type { ParkingStore } from "../../store/parking";
import type { LimiterPorts } from "../limiter/limiter";

export interface KeyPorts extends LimiterPorts {
  readonly parking: Pick<ParkingStore, "keys" | "old">;
  readonly shutdown: { waitFor(write: Promise<unknown>): void };
}

/** What this instance has seen of one key. */
export interface KnownKey {
  tag?: string;
  /** When it last took one of its messages. */
  takenAt?: number;
  /** For how long they keep their slots. */
  meanMs?: number;
  /** When its server last served an attempt, and the latest start of one that it served. */
  servedAt?: number;
  servedFrom?: number;
  /** The messages whose first attempt it has not served since. */
  unserved?: Set<string> | undefined;
  /** When a Retry-After ends that was too short to tell the other instances of. */
  notBefore?: number;
}

// Forgetting a key does no harm: it is then treated as a quiet one.
const MAX_KEYS = 5_000;

export class KeyMemory {
  readonly #keys = new Map<string, KnownKey>();
  #latest: string | undefined;

  of(key: string): KnownKey {
    const known = this.#keys.get(key) ?? {};
    if (key !== this.#latest) keepRecent(this.#keys, key, known, MAX_KEYS);
    this.#latest = key;
    return known;
  }

  tagOf(key: string): string {
    return (this.of(key).tag ??= tagOf(key));
  }
}
