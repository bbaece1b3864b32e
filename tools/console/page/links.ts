/** Each view's URL. */
import { useSearch } from "wouter-preact/use-browser-location";
import type { FailureFilter, GroupKey, Query } from "../api";
import { withQuery } from "./client";

export type WaitingPage = Omit<Query<"waiting">, "tier">;

export const LAST_FAILURES = "failures";

export const links = {
  failures: (app?: string, filter: FailureFilter = {}): string => withQuery("/failures", { app, ...filter }),
  group: (key: GroupKey, cursor?: string): string => withQuery("/failures/group", { ...key, cursor }),
  item: (ref: string): string => withQuery("/failures/item", { ref }),
  waiting: (tier: string, page: WaitingPage = {}): string => withQuery("/waiting", { tier, ...page }),
  keys: (): string => "/keys",
  /** The list of failures that this tab last showed, with its search. */
  lastFailures: (): string => sessionStorage.getItem(LAST_FAILURES) ?? "/failures",
  find: (id: string, limit?: number): string => withQuery("/find", { id, limit }),
};

export function useParameters(): Partial<Record<string, string>> {
  // Not the router's `useSearch`, which decodes the query, so that a key with a % in it would be decoded twice.
  return Object.fromEntries(new URLSearchParams(useSearch()));
}
