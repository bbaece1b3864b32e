import type { Resource } from "./resource";
import type { Stack } from "./stack";

export type Level = "mandatory" | "advisory";

export interface Finding {
  readonly resource: Pick<Resource, "name" | "urn">;
  /** Goes on from the resource's name: what is wrong, and how to fix it. */
  readonly message: string;
}

export interface Waiver {
  readonly policy: string;
  /** Its name in the program, or "*". */
  readonly resource: string;
  readonly reason: string;
}

/** It objects only to what is known to be wrong. What is unknown in a preview is judged during `pulumi up`. */
export type Policy = { readonly name: string; readonly level: Level; readonly reason: string } & (
  | { readonly resource: (resource: Resource) => string[] }
  | { readonly stack: (stack: Stack, waivers: readonly Waiver[]) => Finding[] }
);

/** A check of the whole stack that judges each resource of one type. `problemWith` gives a message, if there is one. */
export function eachOf(
  type: string,
  problemWith: (resource: Resource, stack: Stack) => string | undefined,
): (stack: Stack) => Finding[] {
  return (stack) =>
    stack.all(type).flatMap((resource) => {
      const message = problemWith(resource, stack);
      return message ? [{ resource, message }] : [];
    });
}

export interface Violation {
  readonly policy: string;
  readonly level: Level;
  readonly resource: string;
  readonly message: string;
}
