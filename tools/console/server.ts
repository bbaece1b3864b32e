import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { getMimeType } from "hono/utils/mime";
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { listen, LOOPBACK } from "../local/loopback";
import { explain } from "../operate/explain";
import { ChangedError } from "../operate/target";
import { InputError } from "../plan/stack-file";
import { type Assets, loadPage } from "./assets";
import { Connection, type Source } from "./connection";
import type { DevTools } from "./dev-tools";
import { ownOriginOnly, readOnly, strictHeaders, tokenRequired } from "./guards";
import { routes } from "./routes";

export interface ConsoleOptions {
  readonly source: Source;
  /** Lets it change a deployed stack. */
  readonly write?: boolean | undefined;
  /** A free one, unless given. */
  readonly port?: number | undefined;
  readonly dev?: DevTools;
}

export interface RunningConsole {
  /** With the token, in a fragment, which a browser sends nowhere. */
  readonly url: string;
  close(): Promise<void>;
}

// A Premium namespace takes bodies of 1 MB, and JSON can spend six bytes on one.
const MAX_REQUEST_BYTES = 8 * 1024 * 1024;

export async function serveConsole({ source, write = false, port, dev }: ConsoleOptions): Promise<RunningConsole> {
  const token = randomBytes(32).toString("base64url");
  const connection = new Connection(source);
  // A stack that is not there at the start is an error to report, not something to wait for.
  await connection.session();
  const writable = write || source.mode === "local";
  let page: Promise<Assets> | undefined;

  const app = new Hono();
  app.use(
    strictHeaders,
    ownOriginOnly(() => server.port),
    async (context, next) => {
      await next();
      context.header("Cache-Control", "no-store");
    },
  );
  app.use(
    "/api/*",
    tokenRequired(token),
    ...(writable ? [] : [readOnly]),
    bodyLimit({ maxSize: MAX_REQUEST_BYTES, onError: tooLarge }),
  );
  app.route("/api", routes({ connection, writable, dev }));
  // The page holds nothing of the stack's, and it is the page that takes the token from the link.
  app.get("*", async (context) => {
    const { path } = context.req;
    const name = path.startsWith("/assets/") ? path.slice("/assets/".length) : "index.html";
    const contents = !path.startsWith("/api/") && (await (page ??= loadPage())).get(name);
    if (!contents) return context.notFound();
    return context.body(new Uint8Array(contents), 200, { "Content-Type": getMimeType(name) ?? "text/plain" });
  });
  app.notFound((context) => context.json({ error: "The console has no such address." }, 404));
  app.onError((error, context) => {
    if (error instanceof HTTPException) return context.json({ error: error.message }, error.status);
    if (error instanceof ChangedError) return context.json({ error: error.message }, 409);
    return error instanceof InputError
      ? context.json({ error: error.message }, 400)
      : context.json({ error: explain(error) }, 502);
  });

  // Under `dev`, the stand-ins and the SDKs share this process and its global Request and Response.
  const respond = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const server = await listen(
    createServer((request, response) => void respond(request, response)),
    port,
  );
  return {
    url: `http://${LOOPBACK}:${server.port}/#token=${token}`,
    async close() {
      await server.close();
      await connection.close();
    },
  };
}

function tooLarge(): never {
  throw new HTTPException(413, { message: "That is larger than any broker takes. Nothing was changed." });
}
