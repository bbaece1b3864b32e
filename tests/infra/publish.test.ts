import { publish } from "../../infra/hosting/deploy/publish";
import { serveHttp } from "../../tools/local/gateway";

const ROLE_DELAY = { status: 3, status_text: "InaccessibleStorageException: 403" };

/** `uploads` holds, for each upload, its refusal or the answers to its polls; the last of each repeats. */
async function deploy({ uploads, state = "Running", functions = ["app/main"] }) {
  const seen = { uploads: 0, paths: [], waitedMs: 0 };
  let polls = [];
  const server = await serveHttp((method, { pathname, search }) => {
    seen.paths.push(`${method} ${pathname}`);
    if (pathname === "/site")
      return {
        statusCode: 200,
        body: {
          properties: {
            state,
            hostNameSslStates: [
              { name: "wrong.invalid", hostType: "Standard" },
              { name: `127.0.0.1:${server.port}`, hostType: "Repository" },
            ],
          },
        },
      };
    if (pathname === "/site/functions")
      return { statusCode: 200, body: { value: functions.map((name) => ({ name })) } };
    if (pathname.endsWith("/log")) return { statusCode: 200, body: "[]" };
    if (pathname + search === "/api/publish?RemoteBuild=false") {
      const upload = uploads[seen.uploads++] ?? uploads.at(-1);
      if (typeof upload === "number") return { statusCode: upload };
      polls = [...upload];
      return { statusCode: 202, body: '"d-1"' };
    }
    const poll = pathname === "/api/deployments/d-1" ? (polls.length > 1 ? polls.shift() : polls[0]) : 404;
    return poll === 404 ? { statusCode: 404 } : { statusCode: 200, body: poll };
  });
  const session = {
    arm: `http://127.0.0.1:${server.port}`,
    token: async () => "token",
    now: () => seen.waitedMs,
    sleep: async (ms) => (seen.waitedMs += ms),
  };
  const error = await publish(session, "/site", Buffer.from("zip")).catch((thrown) => thrown.message);
  await server.close();
  return { ...seen, error };
}

test("it follows a deployment to its end, through early 404s, and then looks for the function", async () => {
  const { error, uploads, paths } = await deploy({ uploads: [[404, { status: 0 }, { status: 2 }, { status: 4 }]] });
  expect([error, uploads, paths.at(-1)]).toEqual([undefined, 1, "GET /site/functions"]);
});

test("it waits out role propagation, a conflict, a 5xx and a forgotten deployment", async () => {
  expect(await deploy({ uploads: [[ROLE_DELAY], [{ status: 5 }], 503, [404], [{ status: 4 }]] })).toMatchObject({
    error: undefined,
    uploads: 5,
  });
});

test("it gives up on storage after ten minutes, with the service's words", async () => {
  expect(await deploy({ uploads: [[ROLE_DELAY]] })).toMatchObject({
    error: expect.stringMatching(/10 minutes.*InaccessibleStorage/),
    waitedMs: 600_000,
  });
});

test.each([
  [[{ status: 3, status_text: "InvalidAppSettingsException" }], /InvalidAppSettings/],
  [403, /needs Contributor/],
])("it does not retry %j", async (upload, message) => {
  expect(await deploy({ uploads: [upload] })).toMatchObject({ error: expect.stringMatching(message), uploads: 1 });
});

test("code that does not load fails the deployment", async () => {
  expect((await deploy({ uploads: [[{ status: 4 }]], functions: [] })).error).toMatch(/did not appear/);
});

test("a stopped app gets its code, and is not started", async () => {
  const { error, paths } = await deploy({ uploads: [[{ status: 6 }]], state: "Stopped", functions: [] });
  expect([error, paths.filter((path) => path.startsWith("POST"))]).toEqual([undefined, ["POST /api/publish"]]);
});

test("a partial success on a running app is sent again: its old function would still be listed", async () => {
  expect(await deploy({ uploads: [[{ status: 6 }], [{ status: 4 }]] })).toMatchObject({ error: undefined, uploads: 2 });
});
