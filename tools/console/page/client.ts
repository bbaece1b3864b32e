/** The page's side of the console's API. */
import { useEffect, useState } from "preact/hooks";
import type { Command, CommandAnswer, CommandName, Query, QueryAnswers, QueryName } from "../api";

const TOKEN = "token";
const CHANGED = "switchyard:changed";
const HIDDEN_MS = 30_000;
/** The limit for a request that is normally answered at once. If `dev` hangs, its console never answers. */
export const TIMEOUT_MS = 8_000;

export class RequestError extends Error {
  constructor(
    message: string,
    /** Undefined if the console did not answer. */
    readonly status?: number,
  ) {
    super(message);
  }
}

/**
 * Moves the token from the link to storage, where this origin's other tabs find it, so that no view's URL holds it.
 * The token of an earlier start is not stored, since it would lock those tabs out.
 */
export async function takeToken(): Promise<void> {
  const token = new URLSearchParams(location.hash.slice(1)).get(TOKEN);
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const isRefused = await request("access", { signal: AbortSignal.timeout(TIMEOUT_MS) }, token).then(
    () => false,
    (error: unknown) => (error as RequestError).status === 401,
  );
  if (isRefused) return;
  localStorage.setItem(TOKEN, token);
  dispatchEvent(new Event(CHANGED));
}

export function withQuery(path: string, query: object): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined) as [string, string][];
  return given.length > 0 ? `${path}?${new URLSearchParams(given).toString()}` : path;
}

async function request<Answer>(path: string, init: RequestInit, token = localStorage.getItem(TOKEN)): Promise<Answer> {
  const headers = { Authorization: `Bearer ${token ?? ""}`, "Content-Type": "application/json" };
  const unanswered = (): never => {
    const doubt = init.method === "POST" ? " It may have done this all the same." : "";
    throw new RequestError(`The console does not answer.${doubt}`);
  };
  const response = await fetch(`/api/${path}`, { ...init, headers }).catch(unanswered);
  const answer: unknown = await response.json().catch(unanswered);
  if (!response.ok) throw new RequestError((answer as { error: string }).error, response.status);
  return answer as Answer;
}

export function query<Name extends QueryName>(name: Name, parameters: Query<Name>): Promise<QueryAnswers[Name]> {
  return request(withQuery(name, parameters), {});
}

/** Every query on the page is asked again afterwards. */
export function command<Name extends CommandName>(name: Name, body: Command<Name>): Promise<CommandAnswer<Name>> {
  return request<CommandAnswer<Name>>(name, { method: "POST", body: JSON.stringify(body) }).finally(() =>
    dispatchEvent(new Event(CHANGED)),
  );
}

export type Answer<Value> =
  | { readonly state: "loading" }
  | { readonly state: "ready"; readonly value: Value }
  | {
      readonly state: "failed";
      readonly error: RequestError;
      readonly last: Value | undefined;
      readonly again: () => void;
    };

export function valueOf<Value>(answer: Answer<Value>): Value | undefined {
  return answer.state === "ready" ? answer.value : answer.state === "failed" ? answer.last : undefined;
}

interface Repeating<Value> {
  /** The pause before the query is repeated. A query that repeats is also run after each command. */
  readonly everyMs?: number | ((last: Value | undefined) => number | undefined);
  readonly timeoutMs?: number;
  /** It is asked again when this changes. */
  readonly version?: unknown;
}

export function useQuery<Name extends QueryName>(
  name: Name,
  parameters: Query<Name>,
  { everyMs, timeoutMs, version }: Repeating<QueryAnswers[Name]> = {},
): Answer<QueryAnswers[Name]> {
  type Value = QueryAnswers[Name];
  const path = withQuery(name, parameters);
  const [latest, setLatest] = useState<{ path: string; answer: Answer<Value> }>();
  const [asked, setAsked] = useState(0);

  useEffect(() => {
    const again = (): void => setAsked((count) => count + 1);
    const stop = new AbortController();
    const { signal } = stop;
    let timer: number | undefined;
    let asking: AbortController;
    const show = (value: Value | undefined, answer: (last: Value | undefined) => Answer<Value>): void => {
      clearTimeout(timer);
      if (signal.aborted) return;
      setLatest((before) => ({ path, answer: answer(before?.path === path ? valueOf(before.answer) : undefined) }));
      const restMs = typeof everyMs === "function" ? everyMs(value) : everyMs;
      if (restMs !== undefined) timer = setTimeout(ask, document.hidden ? HIDDEN_MS : restMs);
    };
    const ask = (): void => {
      asking = new AbortController();
      if (timeoutMs) timer = setTimeout(() => asking.abort(), timeoutMs);
      request<Value>(path, { signal: asking.signal }).then(
        (value) => show(value, () => ({ state: "ready", value })),
        (error: unknown) => show(undefined, (last) => ({ state: "failed", error: error as RequestError, last, again })),
      );
    };
    ask();
    if (everyMs) for (const event of [CHANGED, "visibilitychange"]) addEventListener(event, again, { signal });
    return () => {
      stop.abort();
      asking.abort();
      clearTimeout(timer);
    };
  }, [path, version, asked]);

  return latest?.path === path ? latest.answer : { state: "loading" };
}
