/**
 * The manual's figures, by which a run is judged. None is taken from the runtime's code. A bound here is never widened to
 * make a run pass: if a promise is wrong, the manual changes first.
 */
export const SECOND = 1_000;
export const MINUTE = 60_000;
export const HOUR = 3_600_000;

/** docs/configuration.md */
export const DEFAULTS = { concurrency: 16, timeout: "1m", retryFor: "24h", batchSize: 100 };
export const STALLED_FOR_MS = 2 * MINUTE;

/** docs/limits.md: a pause or a Retry-After reaches other instances within 5 s. One more is for the calls on its way. */
export const REACHES_ALL_MS = 6 * SECOND;
/** docs/following.md: a cancelled message does not start. This is for one whose marks were being read just then. */
export const CANCEL_MS = 500;
/** docs/limits.md: the watcher runs every 5 s, and looks for stalls every 15 s. */
export const WATCHER_MS = { feeds: 6 * SECOND, looks: 15 * SECOND };
/** docs/reliability.md: a handler is given up 5 s after its timeout. */
export const GRACE_MS = 5 * SECOND;
/** docs/keys.md */
export const KEYS = {
  lateMs: 2 * SECOND,
  resumesMs: 5 * MINUTE,
  heldShare: 1 / 4,
  failuresToHold: 5,
  recent: 200,
  forgottenMs: 90 * SECOND,
  mostRefused: 1_000,
};
/** docs/reliability.md: guarantee 10. */
export const KEY_COST = { factor: 4 / 3, extraMs: 20 * SECOND };
/** docs/reliability.md: the longest wait for a tier's trial. docs/rates.md: the longest slow start. */
export const BREAKER_MS = { trial: 4 * MINUTE, slowStart: 5 * MINUTE };
/** A dead process's locks last a minute, its claims 30 s more, and a dead watcher's claims a minute. */
export const RECOVERY_MS = 150 * SECOND;

/** docs/limits.md, Throughput: messages a second, for all tiers together. */
export function budgetsOf({ sku, tiers, scheduling }) {
  if (sku === "premium") return { feeds: 200, parks: 300 };
  const credits = tiers.length + (scheduling ? 6 : 3);
  return { feeds: Math.floor(500 / credits), parks: scheduling ? 33 : 100 };
}

export function millisecondsOf(text) {
  return parseFloat(text) * { s: SECOND, m: MINUTE, h: HOUR }[text.at(-1)];
}

/** From a rate such as "20/s". */
export function perSecondOf(rate) {
  return rate === undefined ? Infinity : parseFloat(rate);
}
