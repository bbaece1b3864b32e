export interface Check {
  readonly check: string;
  readonly result: "ok" | "failed" | "skipped";
  /** What was found, and its likely cause; or why it was skipped. */
  readonly detail?: string;
}

/** `fault` is falsy if all is well. */
export function checked(check: string, fault: string | false | undefined): Check {
  return fault ? { check, result: "failed", detail: fault } : { check, result: "ok" };
}

export function skipped(check: string, detail: string): Check {
  return { check, result: "skipped", detail };
}
