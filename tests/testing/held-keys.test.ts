/** A held key's good messages must not wait for its bad ones to have their trials. */
import { OutageError, PermanentError } from "../../functions/index";
import { testQueue } from "../../tools/testing";

const MINUTE = 60_000;

/** One key's endpoint is down until `downMs`, and then throws `error` for its bad messages. */
function endpoint(downMs, error) {
  const handledAt = [];
  const handler = (message) => {
    const isAcme = message.key === "acme";
    if (isAcme && queue.now() < backAt) throw new OutageError("the endpoint answered 503");
    if (message.json() === "bad") throw error;
    if (isAcme) handledAt.push(Number(queue.now()));
  };
  const queue = testQueue({ handler, tiers: ["hooks"] });
  const backAt = Number(queue.now()) + downMs;
  const send = (count, body, key = "acme") =>
    queue.send(
      "hooks",
      Array.from({ length: count }, () => ({ key, body })),
    );
  /** Another key keeps succeeding meanwhile. */
  const pass = async (minutes) => {
    for (let minute = 0; minute < minutes; minute++) {
      await send(1, "good", "quiet");
      await queue.advance("1m");
    }
  };
  return { queue, handledAt, backAt, send, pass };
}

test.each([
  ["a PermanentError", new PermanentError("no such account")],
  ["an ordinary error", new TypeError("x is undefined")],
])("it resumes within 5 minutes of its server's return, behind 100 messages that throw %s", async (_what, error) => {
  const { handledAt, backAt, send, pass } = endpoint(10 * MINUTE, error);
  await send(100, "bad");
  await send(10, "good");
  await pass(16);
  expect(handledAt).toHaveLength(10);
  expect(Math.max(...handledAt) - backAt).toBeLessThan(5 * MINUTE);
});

test("its newest message is tried, though a hundred that its endpoint always refuses came just before", async () => {
  const { queue, handledAt, send, pass } = endpoint(0, new OutageError("the endpoint answered 400"));
  await send(10, "bad");
  await pass(60);
  await send(100, "bad");
  await queue.advance("1s");
  await send(1, "good");
  await pass(10);
  expect(handledAt).toHaveLength(1);
});
