import { createServer } from "node:net";
import { CosmosClient } from "@azure/cosmos";
import { ContainerClient } from "@azure/storage-blob";
import axios from "axios";
import mssql from "mssql";
import pg from "pg";
import { OutageError, PermanentError } from "../../../functions";
import { classify } from "../../../functions/runtime/classify";
import { describeError, summarise } from "../../../functions/runtime/describe";
import { serveHttp } from "../../../tools/local/gateway";
import { listen } from "../../../tools/local/loopback";

const host = "127.0.0.1";
const url = (port) => `http://${host}:${port}/`;

const HTTP_CLIENTS = {
  async fetch(port) {
    const response = await fetch(url(port));
    if (!response.ok) throw new Error("failed", { cause: response });
  },
  axios: (port) => axios.get(url(port), { proxy: false }),
  async cosmos(port) {
    const retryOptions = { maxRetryAttemptCount: 0, fixedRetryIntervalInMilliseconds: 1, maxWaitTimeInSeconds: 0 };
    const client = new CosmosClient({
      endpoint: url(port),
      key: btoa("key"),
      connectionPolicy: { enableEndpointDiscovery: false, retryOptions },
    });
    await client.databases.create({ id: "db" }).finally(() => client.dispose());
  },
  storage: (port) =>
    new ContainerClient(`${url(port)}account/container`, undefined, { retryOptions: { maxTries: 1 } }).create(),
};

const SQL_CLIENTS = {
  mssql: (port) =>
    new mssql.ConnectionPool({
      server: host,
      port,
      user: "u",
      password: "p",
      connectionTimeout: 300,
      options: { encrypt: false },
    }).connect(),
  pg: (port) => new pg.Client({ host, port, user: "u", connectionTimeoutMillis: 300 }).connect(),
};

async function diagnosis(call, server) {
  const error = await call(server.port).then(
    () => Promise.reject(new Error("it did not fail")),
    (thrown) => thrown,
  );
  await server.close();
  return classify(error, Date.now());
}

const rawServer = (onSocket) => listen(createServer((socket) => onSocket(socket.on("error", () => {}))));

describe.each(Object.entries({ ...HTTP_CLIENTS, ...SQL_CLIENTS }))("%s", (_name, call) => {
  test("a refused connection is an outage", async () => {
    const server = await rawServer(() => {});
    await server.close();
    expect(await diagnosis(call, { port: server.port, close() {} })).toEqual({ kind: "outage" });
  });

  test.each(["end", "resetAndDestroy"])("a connection dropped by %s is an outage", async (drop) => {
    expect(await diagnosis(call, await rawServer((socket) => socket.once("data", () => socket[drop]())))).toEqual({
      kind: "outage",
    });
  });
});

describe.each(Object.entries(HTTP_CLIENTS))("%s", (_name, call) => {
  const answering = (statusCode, headers = {}) => serveHttp(() => ({ statusCode, headers, body: { message: "no" } }));

  test.each([
    [408, "outage"],
    [502, "outage"],
    [503, "outage"],
    [504, "outage"],
    [400, "fault"],
    [500, "fault"],
  ])("%i is %s", async (status, kind) => {
    expect(await diagnosis(call, await answering(status))).toEqual({ kind });
  });

  test("429 is throttling, with its wait", async () => {
    const server = await answering(429, { "Retry-After": "1", "x-ms-retry-after-ms": "1000" });
    expect(await diagnosis(call, server)).toEqual({ kind: "throttled", retryAfterMs: 1000 });
  });
});

test.each(Object.entries(SQL_CLIENTS))("%s: a server that never answers is an outage", async (_name, call) => {
  expect(await diagnosis(call, await rawServer(() => {}))).toEqual({ kind: "outage" });
});

test.each([
  ["57P03", "outage"],
  ["53300", "outage"],
  ["28P01", "fault"],
])("pg: SQLSTATE %s is %s", async (code, kind) => {
  const fields = Buffer.from(`SFATAL\0C${code}\0Mrefused\0\0`);
  const server = await rawServer((socket) =>
    socket.once("data", () => socket.write(Buffer.concat([Buffer.from([69, 0, 0, 0, fields.length + 4]), fields]))),
  );
  expect(await diagnosis(SQL_CLIENTS.pg, server)).toEqual({ kind });
});

test.each([
  [new mssql.RequestError(Object.assign(new Error("failover"), { info: { number: 40197 } }), "EREQUEST"), "outage"],
  [new mssql.RequestError("Timeout: Request failed to complete in 15000ms", "ETIMEOUT"), "fault"],
  [new AggregateError([new Error("one"), new OutageError("two")]), "outage"],
  [new PermanentError("overruled", { cause: new OutageError("down") }), "permanent"],
  [Object.assign(new Error("another copy"), { name: "PermanentError" }), "permanent"],
])("%s is %s", (error, kind) => {
  expect(classify(error, 0).kind).toBe(kind);
});

test("retry-after may be a date", () => {
  const response = new Response(null, { status: 429, headers: { "Retry-After": new Date(90_000).toUTCString() } });
  expect(classify(response, 30_000)).toEqual({ kind: "throttled", retryAfterMs: 60_000 });
});

test("an error that is its own cause is described by its text alone", () => {
  const error = Object.assign(new Error("a\nb"), { config: { headers: { Authorization: "secret" } } });
  error.cause = error;
  expect([classify(error, 0).kind, summarise(error)]).toEqual(["fault", "Error: a b"]);
  expect(JSON.stringify(describeError(error))).not.toContain("secret");
});

test("what JSON.parse quotes of a body is kept out of a summary", () => {
  let error;
  try {
    JSON.parse("card 4111111111111111");
  } catch (thrown) {
    error = thrown;
  }
  expect(summarise(error)).toBe("SyntaxError: [hidden] is not valid JSON");
});
