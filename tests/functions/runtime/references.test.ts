/** A message that is too large to be sent back stays in the parking store, and a reference goes in its place. */
import { resend } from "../../../functions/azure/service-bus/topic";
import { returnMessage } from "../../../functions/runtime/watcher/send-back";
import { messageDelivery } from "../../../functions/runtime/queue/message";
import { NEVER } from "../../../tools/testing/process";
import { ByHand } from "../../simulator/by-hand";
import { fail, message } from "../../simulator/items";
import { waitingIn } from "../../simulator/parking";

const BODY = Buffer.from("a full-size body");

async function queued(fields = {}) {
  const app = new ByHand("tier", { attempts: 1 });
  app.start(() => fail()).deliver({ ...message(1), bytes: BODY, ...fields });
  await app.advance(1_000);
  const sent = [];
  const sendMessages = async ({ body, applicationProperties }) => {
    if (body.length > 0) throw Object.assign(new Error("too large"), { code: "MessageSizeExceeded" });
    sent.push(applicationProperties);
  };
  const { parking, poison } = app.storesOf("high");
  const { value: item } = await parking.list().next();
  const { claim } = await parking.claim(item.name, { forMs: 1_000 });
  await returnMessage(claim, {
    clock: Date,
    resend: (...args) => resend({ sendMessages }, ...args),
    poison,
  });
  const broker = { messageId: "m1", arrivedAt: new Date(app.now), bytes: Buffer.alloc(0), headers: {} };
  const reference = (sequenceNumber) =>
    messageDelivery({ ...broker, sequenceNumber, properties: sent[0] }, { tier: "high" });
  return { app, sent, reference };
}

test("the handler gets the message once, however many references come", async () => {
  const { app, reference } = await queued();
  const runs = [];
  const process = app.start(async ({ bytes, redriven }, { attempt }) => {
    runs.push({ bytes, redriven, attempt });
    await app.sleep(1_000);
  });
  const outcomes = [process.deliver(reference("2")), process.deliver(reference("3"))];
  await app.advance(5_000);
  outcomes.push(process.deliver(reference("4")));
  await app.advance(5_000);
  expect(runs).toEqual([{ bytes: BODY, redriven: false, attempt: 2 }]);
  expect(outcomes.map(({ state }) => state)).toEqual(["done", "done", "done"]);
  expect(await waitingIn(app)).toEqual([]);
});

test("a process that dies under it leaves it to the same reference", async () => {
  const { app, reference } = await queued();
  const first = app.start(() => NEVER);
  first.deliver(reference("2"));
  await app.advance(1_000);
  first.end();
  const handler = jest.fn();
  app.start(handler).deliver(reference("2"), 2);
  await app.advance(60_000);
  expect(handler).toHaveBeenCalledTimes(1);
  expect(await waitingIn(app)).toEqual([]);
});

test("one that has expired is poisoned, since it cannot become a dead letter", async () => {
  const { app, sent } = await queued({ expiresAt: new Date(1) });
  expect(sent).toEqual([]);
  expect(app.poisoned).toMatchObject([
    { body: BODY.toString("base64"), reason: "permanent", error: { name: "TTLExpiredException" } },
  ]);
  expect(await waitingIn(app)).toEqual([]);
});
