import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { listen, type Listening, LOOPBACK } from "../../local/loopback";
import type { Arrival, Fault, Write } from "./payload";

/** While it is `refusing` its port is closed. While it is `silent` it takes requests, and never answers. */
export type DownstreamMode = "up" | "refusing" | "silent";

/** The requests so far for one item of one app. */
interface Requests {
  refused: number;
  begun: number;
  open: number;
}

const SIGN_IN = "/sign-in";
const PROPERTY = "switchyard-property-";
// Python's http.server answers 431 to this many.
const TOO_MANY_HEADERS = 100;

/**
 * The service that handlers call, or that `forward` posts to. It runs outside the apps' processes, so what it has seen
 * survives any crash of theirs.
 */
export class Downstream {
  readonly arrivals: Arrival[] = [];
  /** For each request that it answered with an error, the item that drew the error. */
  readonly refusals: Pick<Arrival, "ref">[] = [];
  /** Items that it has started slow work on. */
  readonly began: string[] = [];
  readonly #requests = new Map<string, Requests>();
  /** By service, the status that it answers to everything. */
  readonly #broken = new Map<string, number>();
  #mode: DownstreamMode = "refusing";
  #port = 0;
  #listening: Listening | undefined;

  urlFor(app: string): string {
    return `http://${LOOPBACK}:${this.#port}/${app}/`;
  }

  /** It keeps its port through every change. */
  async become(mode: DownstreamMode): Promise<void> {
    this.#mode = mode;
    if (mode === "refusing") {
      await this.#listening?.close();
      this.#listening = undefined;
    } else if (!this.#listening) {
      const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
        this.#serve(request, response).catch(() => response.writeHead(400).end());
      });
      this.#listening = await listen(server, this.#port);
      this.#port = this.#listening.port;
    }
  }

  break(service: string, status: number): void {
    this.#broken.set(service, status);
  }

  restore(service: string): void {
    this.#broken.delete(service);
  }

  stop(): Promise<void> {
    return this.become("refusing");
  }

  /** All of a request's items are accepted, or none. */
  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const early = statusBeforeBody(request);
    if (early) return void response.writeHead(early).end();
    const writes = [(await json(request)) as Write | Write[]].flat();
    if (this.#mode === "silent") return;

    const [, app = "", writer] = (request.url ?? "").split("/");
    const items = writes.map(({ fault = {}, ...write }) => {
      const seen = this.#requests.get(`${app} ${write.ref}`) ?? { refused: 0, begun: 0, open: 0 };
      this.#requests.set(`${app} ${write.ref}`, seen);
      return { write, fault, seen, overlapped: seen.open++ > 0 };
    });
    response.once("close", () => items.forEach(({ seen }) => seen.open--));
    for (const { write, fault, seen } of items) {
      const status = this.#refusalOf(fault, seen);
      if (status === undefined) continue;
      seen.refused++;
      this.refusals.push({ ref: write.ref });
      return void response.writeHead(status, status < 400 ? { Location: SIGN_IN } : {}).end();
    }

    const accept = (): void => {
      for (const { write, overlapped } of items)
        this.arrivals.push({ ...fromHeaders(request), ...write, app, writer, overlapped, at: Date.now() });
      const breaksOff = items.some(({ fault }) => fault.breaksOff);
      if (breaksOff) response.writeHead(200, { "Content-Length": 100, Connection: "close" }).end();
      else response.writeHead(204).end();
    };
    const workMs = Math.max(
      ...items.map(({ fault: { workMs }, seen }) => workMs?.[seen.begun++] ?? workMs?.at(-1) ?? 0),
    );
    if (!workMs) return accept();
    for (const { write } of items) this.began.push(write.ref);
    const timer = setTimeout(accept, workMs);
    response.once("close", () => clearTimeout(timer));
  }

  /** The status with which an item is refused, if it is. */
  #refusalOf({ service = "", refusals = 0, status = 500 }: Fault, { refused }: Requests): number | undefined {
    return this.#broken.get(service) ?? (refused < refusals ? status : undefined);
  }
}

/** What an ordinary web server answers before its application sees the request. */
function statusBeforeBody({ url, headers }: IncomingMessage): number | undefined {
  if (Object.keys(headers).length >= TOO_MANY_HEADERS) return 431;
  // A client that followed a redirect to the sign-in page would take this for success.
  if (url === SIGN_IN) return 200;
  // As FastAPI does.
  return headers["content-type"] === "application/json" ? undefined : 422;
}

/** `forward` sends all of these, and the example handlers send only the id. */
function fromHeaders({
  headers,
}: IncomingMessage): Pick<Arrival, "id" | "key" | "attempt" | "redriven" | "properties"> {
  const text = (name: string): string => decodeURIComponent(String(headers[name] ?? ""));
  const properties = Object.keys(headers)
    .filter((name) => name.startsWith(PROPERTY))
    .map((name) => [decodeURIComponent(name.slice(PROPERTY.length)), text(name)] as const);
  return {
    id: text("idempotency-key"),
    key: text("switchyard-key"),
    attempt: Number(text("switchyard-attempt") || 1),
    redriven: text("switchyard-redriven") === "true",
    properties: Object.fromEntries(properties),
  };
}
