import { createHttpHeaders } from "@azure/core-rest-pipeline";
import { Connections, publisher } from "../../../functions/azure/connections";
import { fromSettings } from "../../../functions/azure/app-settings";
import { serviceBusClient } from "../../../functions/azure/amqp/clients";

function signedIn(name, part, address, statuses = []) {
  const asked = [];
  const sent = [];
  const env = { [`${name}__${part}`]: address, [`${name}__clientId`]: "client-1" };
  const connections = new Connections(
    fromSettings(env, (clientId) => ({
      async getToken(scopes) {
        asked.push([clientId, ...[scopes].flat()]);
        return { token: "token", expiresOnTimestamp: Date.now() + 3_600_000 };
      },
    })),
    {
      async sendRequest(request) {
        sent.push({ ...request, headers: request.headers.toJSON() });
        return { request, status: statuses.shift() ?? 200, headers: createHttpHeaders(), bodyAsText: "" };
      },
    },
  );
  return { connections, asked, sent };
}

const TOPIC = ["SwitchyardEventGrid", "endpoint", "https://topic.invalid/api/events"];

test("Event Grid is called with the identity's token", async () => {
  const { connections, asked, sent } = signedIn(...TOPIC);
  await publisher(connections)({ id: "1" });
  expect(asked).toEqual([["client-1", "https://eventgrid.azure.net/.default"]]);
  expect(sent).toMatchObject([
    {
      url: "https://topic.invalid/api/events?api-version=2018-01-01",
      method: "POST",
      body: '[{"id":"1"}]',
      headers: { authorization: "Bearer token" },
    },
  ]);
});

test.each([
  [[503, 200], 2, undefined],
  [[503, 503, 200], 2, 503],
  [[403, 200], 1, 403],
])("a call that is answered %j is sent %i times, and fails with %s", async (statuses, times, statusCode) => {
  const { connections, sent } = signedIn(...TOPIC, statuses);
  const error = await publisher(connections)({ id: "1" }).catch((error) => error);
  expect(sent.length).toEqual(times);
  expect(error?.statusCode).toEqual(statusCode);
});

test("a table is called with the identity's token", async () => {
  const { connections, asked } = signedIn("X", "endpoint", "https://account.table.invalid/state");
  const table = connections.table("X");
  // Stops the request after it is signed, before it is sent.
  table.pipeline.addPolicy(
    { name: "catch", sendRequest: (request) => Promise.reject(Object.assign(new Error("caught"), { sent: request })) },
    { afterPhase: "Sign" },
  );
  const { sent } = await table.getEntity("p", "r").catch((error) => error);
  expect(sent.url).toEqual("https://account.table.invalid/state(PartitionKey='p',RowKey='r')");
  expect(sent.headers.get("authorization")).toEqual("Bearer token");
  expect(asked).toEqual([["client-1", "https://storage.azure.com/.default"]]);
});

test("a container and a namespace are given the identity", async () => {
  const { connections, asked } = signedIn("X", "endpoint", "https://account.blob.invalid/poison");
  await connections.container("X").credential.getToken("scope");
  expect(asked).toEqual([["client-1", "scope"]]);
  expect(
    serviceBusClient(signedIn("X", "fullyQualifiedNamespace", "bus.invalid").connections.namespace("X"))
      .fullyQualifiedNamespace,
  ).toBe("bus.invalid");
});

test("a missing setting is named", () => {
  expect(() => new Connections(fromSettings({ X__endpoint: "https://a.invalid/t" })).table("X")).toThrow(
    "X__clientId is missing",
  );
});

test("no storage client looks for a form, which would load all of fetch on a cold start", () => {
  const connections = new Connections(() => ({ address: "https://account.invalid/name?sig=1" }));
  const namesIn = (pipeline) => pipeline.getOrderedPolicies().map(({ name }) => name);
  expect(namesIn(connections.table("any").pipeline)).not.toContain("formDataPolicy");
  expect(namesIn(connections.container("any").storageClientContext.pipeline)).not.toContain("formDataPolicy");
});
