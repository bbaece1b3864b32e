import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import type { HttpOutputs } from "./logic/run";
import { listen, type Listening } from "./loopback";

export type Route = (method: string, url: URL, body: unknown) => HttpOutputs | Promise<HttpOutputs>;

/** An HTTP server for JSON and for pages. */
export function serveHttp(route: Route, port = 0): Promise<Listening> {
  const server = createServer((request, response) => {
    const answer = async (): Promise<HttpOutputs> => {
      const content = await text(request);
      const body: unknown =
        content && request.headers["content-type"]?.includes("json") ? JSON.parse(content) : content;
      return route(request.method ?? "GET", new URL(request.url ?? "/", "http://local"), body);
    };
    void answer()
      .catch((error: unknown): HttpOutputs => ({ statusCode: 500, body: String(error) }))
      .then(({ statusCode, headers, body = "" }) => {
        const isText = typeof body === "string";
        response
          .writeHead(statusCode, { "Content-Type": isText ? "text/plain" : "application/json", ...headers })
          .end(isText ? body : JSON.stringify(body));
      });
  });
  return listen(server, port);
}
