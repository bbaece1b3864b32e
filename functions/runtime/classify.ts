import { fieldsOf } from "./describe";

export type Diagnosis =
  | { readonly kind: "permanent" }
  | { readonly kind: "outage" }
  | { readonly kind: "throttled"; readonly retryAfterMs: number | undefined }
  | { readonly kind: "fault" };

const OUTAGE_STATUSES = new Set<unknown>([408, 502, 503, 504]);

const OUTAGE_CODES = new Set<unknown>([
  // Node's sockets and resolver
  ...["ECONNREFUSED", "ECONNRESET", "ECONNABORTED", "ETIMEDOUT", "EPIPE", "ENOTFOUND", "EAI_AGAIN"],
  ...["EHOSTUNREACH", "EHOSTDOWN", "ENETUNREACH", "ENETDOWN", "EADDRNOTAVAIL"],
  // fetch
  ...["UND_ERR_SOCKET", "UND_ERR_CONNECT_TIMEOUT", "UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT"],
  // Azure SDKs
  ...[
    "REQUEST_SEND_ERROR",
    "ServiceCommunicationProblem",
    "ServiceCommunicationError",
    "ServiceUnavailableError",
    "ServiceTimeout",
  ],
  // mssql
  ...["ESOCKET", "ECONNCLOSED"],
  // PostgreSQL: connection failures, too many connections, shutting down, starting up
  ...["08000", "08001", "08003", "08004", "08006", "53300", "57P01", "57P02", "57P03"],
]);

// Azure SQL's error numbers for a database that is failing over or paused, and for one at its limits.
const SQL_OUTAGES = new Set<unknown>([40143, 40197, 40540, 40613]);
const SQL_THROTTLES = new Set<unknown>([10928, 10929, 40501]);
const THROTTLE_CODES = new Set<unknown>([429, "ServiceBusy", "ServerBusyError"]);

// These come with no code: from pg, and from a SQL login, whose number tedious drops.
const OUTAGE_MESSAGES =
  /^(Connection terminated|timeout expired$|timeout exceeded when trying to connect|Database '.*' on server '.*' is not currently available)/;

const LINKS = ["cause", "errors", "originalError", "innerError", "response"];
const MOST_LINKS = 50;

/** The outermost error that says anything decides, so a handler can overrule a cause by wrapping it. */
export function classify(thrown: unknown, now: number): Diagnosis {
  const chain = chainOf(thrown);
  for (const { name, code, status, statusCode, number, message } of chain) {
    if (name === "PermanentError") return { kind: "permanent" };
    if ([status, statusCode, code].some((each) => THROTTLE_CODES.has(each)) || SQL_THROTTLES.has(number)) {
      return {
        kind: "throttled",
        retryAfterMs: chain.map((link) => retryAfter(link, now)).find((wait) => wait !== undefined),
      };
    }
    const outage =
      name === "OutageError" ||
      OUTAGE_CODES.has(code) ||
      SQL_OUTAGES.has(number) ||
      [status, statusCode, code].some((each) => OUTAGE_STATUSES.has(each)) ||
      // On a RequestError the same code is only a slow query.
      (name === "ConnectionError" && code === "ETIMEOUT") ||
      (typeof message === "string" && OUTAGE_MESSAGES.test(message));
    if (outage) return { kind: "outage" };
  }
  return { kind: "fault" };
}

function chainOf(thrown: unknown): Readonly<Record<string, unknown>>[] {
  const seen = new Set([thrown]);
  for (const link of seen) {
    for (const next of LINKS.flatMap((key) => fieldsOf(link)[key] ?? [])) if (seen.size < MOST_LINKS) seen.add(next);
  }
  return [...seen].map(fieldsOf);
}

function retryAfter({ retryAfterInMs, headers }: Readonly<Record<string, unknown>>, now: number): number | undefined {
  const header = (name: string): string => {
    const bag = fieldsOf(headers);
    const value: unknown = typeof bag.get === "function" ? (bag.get as Headers["get"]).call(headers, name) : bag[name];
    return typeof value === "string" || typeof value === "number" ? String(value) : "";
  };
  return [
    Number(retryAfterInMs),
    parseFloat(header("x-ms-retry-after-ms") || header("retry-after-ms")),
    Number(header("retry-after") || NaN) * 1000,
    Date.parse(header("retry-after")) - now,
  ].find(Number.isFinite);
}
