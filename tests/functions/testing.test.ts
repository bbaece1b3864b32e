import { OutageError, PermanentError } from "../../functions";
import { runHandler, testEvent, testMessage } from "../../functions/testing";

test.each([
  ["permanent", new PermanentError("no")],
  ["outage", new OutageError("down")],
  ["throttled", new Error("slow down", { cause: { status: 429 } })],
  ["fault", new TypeError("a bug")],
])("runHandler calls an error %s as the runtime would", async (kind, error) => {
  expect(await runHandler(() => Promise.reject(error), testMessage({}))).toEqual({ kind, error, logs: [] });
});

test("a handler sees the item and the context that it was given", async () => {
  const handler = (event, { log, shadow }) => {
    log("saw %d", event.json().n);
    return [event.partitionKey, event.properties.get("PLAN"), shadow];
  };
  const event = testEvent({ n: 7 }, { partitionKey: "order-9", properties: { Plan: "pro" } });
  expect(await runHandler(handler, event, { shadow: true })).toEqual({
    kind: "done",
    result: ["order-9", "pro", true],
    logs: ["saw 7"],
  });
});

test("bytes stay as they are, and two events never share an id", () => {
  const [first, second] = [testEvent(Uint8Array.of(255)), testEvent({})];
  expect([[...first.bytes], first.id === second.id]).toEqual([[255], false]);
});
