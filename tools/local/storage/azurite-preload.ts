/** Runs in Azurite's process, before Azurite. */
import { subscribe } from "node:diagnostics_channel";
import type { IncomingMessage } from "node:http";
import Module, { createRequire } from "node:module";
import { endWithParent } from "../../processes";

// Azurite loads its telemetry and its SQL store even when both are off, which is two fifths of its start.
const UNUSED_PACKAGES = { applicationinsights: {}, sequelize: { Model: Object } };

endWithParent();

const azuriteRequire = createRequire(String(process.argv[1]));
for (const [name, exports] of Object.entries(UNUSED_PACKAGES)) {
  const path = azuriteRequire.resolve(name);
  azuriteRequire.cache[path] = Object.assign(new Module(path), { exports, loaded: true });
}

// Node 20 has no compile cache. Later ones write it on exit, so it is flushed as soon as Azurite has loaded: we kill it.
const compileCache = Module as { enableCompileCache?(): void; flushCompileCache?(): void };
compileCache.enableCompileCache?.();
setImmediate(() => compileCache.flushCompileCache?.());

// Azurite decodes each chunk of a table's JSON by itself, which garbles a character that is split between two.
subscribe("http.server.request.start", (message) => {
  const { request } = message as { request: IncomingMessage };
  const { dataserviceversion, "content-type": type } = request.headers;
  if (dataserviceversion && type?.startsWith("application/json")) request.setEncoding("utf8");
});
