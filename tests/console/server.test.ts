import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { serveConsole } from "../../tools/console/server";
import { Target } from "../../tools/operate/target";

const servers = [];
afterAll(() => Promise.all(servers.map((server) => server.close())));

/** Its stack has nothing in it, and so no address. */
async function start({ mode = "deployed", write = false } = {}) {
  const target = new Target({}, (address) => {
    throw new Error(`${address} was asked for.`);
  });
  const server = await serveConsole({
    write,
    source: { stack: "prod", mode, locate: async () => ({ identity: "", target }) },
  });
  servers.push(server);
  const { hash, port, origin, hostname } = new URL(server.url);
  const token = hash.slice("#token=".length);
  const ask = async (path, { body, ...headers } = {}) => {
    const method = body === undefined ? "GET" : "POST";
    const options = { method, headers: { Authorization: `Bearer ${token}`, ...headers } };
    const [response] = await once(request(origin + path, options).end(body), "response");
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  };
  return { ask, token, port, origin, hostname };
}

const STOP = ["/api/operations/stop", { body: '{"id":"1"}' }];

test("it is on 127.0.0.1, and the API takes only this start's token", async () => {
  const { ask, token, hostname } = await start();
  const earlier = await start();
  expect(hostname).toBe("127.0.0.1");
  expect((await ask("/api/state")).status).toBe(200);
  for (const Authorization of ["", "Bearer ", `Bearer ${earlier.token}`, `Bearer ${token}x`])
    expect((await ask("/api/state", { Authorization })).status).toBe(401);
  expect((await ask("/", { Authorization: "" })).body).not.toContain(token);
});

test("another Host or Origin is refused, even with the token", async () => {
  const { ask, port, origin } = await start({ write: true });
  const statusWith = async (headers) => [
    (await ask("/", headers)).status,
    (await ask(STOP[0], { ...STOP[1], ...headers })).status,
  ];
  for (const ours of [{ Origin: origin }, { Host: `localhost:${port}`, Origin: `http://localhost:${port}` }])
    expect(await statusWith(ours)).toEqual([200, 200]);
  for (const other of [
    { Host: `example.test:${port}` },
    { Host: "127.0.0.1:1" },
    { Origin: "http://127.0.0.1:1" },
    { Origin: "null" },
  ])
    expect(await statusWith(other)).toEqual([403, 403]);
});

test("every answer has a policy that allows nothing inline or from elsewhere", async () => {
  const { ask } = await start();
  const answers = [
    await ask("/failures"),
    await ask("/assets/main.js"),
    await ask("/api/state"),
    await ask("/assets/none"),
    await ask("/api/state", { Authorization: "" }),
  ];
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 200, 404, 401]);
  for (const { headers } of answers) {
    const policy = headers["content-security-policy"].split("; ").map((directive) => directive.split(" "));
    expect(Object.fromEntries(policy)).toMatchObject({ "default-src": "'none'", "frame-ancestors": "'none'" });
    expect(new Set(policy.flatMap(([, ...sources]) => sources))).toEqual(new Set(["'none'", "'self'", "'script'"]));
    expect(headers).toMatchObject({ "x-content-type-options": "nosniff", "cache-control": "no-store" });
  }
});

test.each([
  ["deployed", false, 403],
  ["deployed", true, 200],
  ["local", false, 200],
])("a %s stack with write %s answers a change with %d", async (mode, write, status) => {
  const { ask } = await start({ mode, write });
  expect((await ask(...STOP)).status).toBe(status);
  expect(JSON.parse((await ask("/api/state")).body).writable).toBe(status === 200);
});

test("bad input gets a clear error, and only dev has an outage switch", async () => {
  const { ask } = await start({ write: true });
  const refusal = async (path, body) => {
    const answer = await ask(`/api/${path}`, { body });
    return `${answer.status} ${JSON.parse(answer.body).error}`;
  };
  expect(await refusal("send", "{")).toBe("400 The request is not JSON.");
  expect(await refusal("failures/group", '{"verb":"drop"}')).toBe("400 The group is missing.");
  expect(await refusal("failures?app=nope")).toBe("400 There is no tier or consumer nope.");
  expect(await refusal("find?id=a&limit=x")).toBe("400 The limit is not valid.");
  expect(await refusal("breaker/close", '{"name":"high","seen":"1"}')).toMatch(
    /^400 There is no tier or consumer high/,
  );
  expect(await refusal("outage", '{"app":"a","on":true}')).toMatch(/^404/);
});
