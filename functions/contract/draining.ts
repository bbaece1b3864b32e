/**
 * What the watcher last found in a draining tier or consumer. It is the metadata of the poison container, which
 * `pulumi preview` can read through Resource Manager with no data role and from outside a private network.
 */
export interface DrainMark {
  /** `NOTHING`, or what is left, in words. */
  readonly holds: string;
  readonly checked: string;
}

export const NOTHING = "nothing";
export const STORAGE_API_VERSION = "2024-01-01";

/** The watcher writes a mark again when it is this old. */
export const MARK_RENEWAL_MS = 2 * 60_000;
