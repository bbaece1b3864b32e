import type { Resource } from "./resource";
import type { Stack } from "./stack";
import type { Waiver } from "./waivers";

export type Level = "mandatory" | "advisory";

export interface Finding {
  readonly resource: Pick<Resource, "name" | "urn">;
  /** Goes on from the resource's name: what is wrong, and how to mend it. */
  readonly message: string;
}

/** It objects only to what is known to be wrong. What is unknown in a preview is judged during `pulumi up`. */
export type Policy = { readonly name: string; readonly level: Level; readonly reason: string } & (
  | { readonly resource: (resource: Resource) => string[] }
  | { readonly stack: (stack: Stack, waivers: readonly Waiver[]) => Finding[] }
);

export interface Violation {
  readonly policy: string;
  readonly level: Level;
  readonly resource: string;
  readonly message: string;
}
