/** The service that handlers call. It is a process of its own, so that what it saw survives any crash of theirs. */
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { listen, type Listening } from "../../local/loopback";
import { endWithParent } from "../../processes";
import type { Arrival, Payload } from "./payload";

export type Mode = "up" | "refusing" | "silent";
export type Report = { readonly port: number } | { readonly arrival: Arrival } | { readonly began: string };

const requests = new Map<string, { total: number; open: number }>();
let mode: Mode = "refusing";
let port = 0;
let listening: Listening | undefined;

function send(report: Report): void {
  process.send?.(report);
}

async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { ref, fault = {} } = (await json(request)) as Payload;
  if (mode === "silent") return;
  const [, app = "", writer] = (request.url ?? "").split("/");
  const seen = requests.get(`${app} ${ref}`) ?? { total: 0, open: 0 };
  requests.set(`${app} ${ref}`, seen);
  const [earlier, overlapped] = [seen.total++, seen.open++ > 0];
  response.once("close", () => seen.open--);
  if (earlier < (fault.refusals ?? 0)) return void response.writeHead(fault.status ?? 500).end();

  const accept = (): void => {
    const { "idempotency-key": id, attempt, redriven, tier } = request.headers;
    send({
      arrival: {
        ref,
        app,
        writer,
        tier: tier?.toString(),
        id: decodeURIComponent(String(id)),
        attempt: Number(attempt),
        redriven: redriven === "true",
        overlapped,
        at: Date.now(),
      },
    });
    response.end();
  };
  const workMs = fault.workMs?.[earlier] ?? fault.workMs?.at(-1);
  if (!workMs) return accept();
  send({ began: ref });
  const timer = setTimeout(accept, workMs);
  response.once("close", () => clearTimeout(timer));
}

async function become(next: Mode): Promise<void> {
  mode = next;
  if (mode === "refusing") {
    await listening?.close();
    listening = undefined;
  } else {
    const server = createServer(
      { keepAliveTimeout: 0 },
      (request, response) => void serve(request, response).catch(() => response.writeHead(400).end()),
    );
    listening ??= await listen(server, port);
    port = listening.port;
  }
  send({ port });
}

endWithParent();
process.on("message", (next: Mode) => void become(next));
