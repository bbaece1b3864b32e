// These are recognised by name, so they also work from a second copy of the package, or with no import at all.

/** This item can never succeed: it is set aside at once, with no retry. */
export class PermanentError extends Error {
  override readonly name = "PermanentError";
}

/** The downstream is unavailable: the item keeps its place and spends no attempt. */
export class OutageError extends Error {
  override readonly name = "OutageError";
}
