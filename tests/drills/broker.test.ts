/** What rests on the Service Bus SDK: delays, the size limit, a handler's sends, locks, expiry and strays. */
import rhea from "rhea";
import { NOTHING } from "../../functions/contract/draining";
import { PRIORITY, priorityOf, UNROUTED } from "../../functions/contract/routing";
import { MAX_MESSAGE_BYTES, messageTo } from "../../functions/runtime/shapes/outgoing";
import { ORDERS } from "../../tools/drills/drill";
import { Refusal } from "../../tools/local/amqp/refusals";
import { act } from "../../tools/operate/poison/actions";
import { testDrills } from "../helpers/drills";

const HIGH = "high";
const HOUR_MS = 3_600_000;
const QUICK = { maxInstances: 1, breaker: { stalledFor: "2s" } };
const SENDER = { maxInstances: 1, breaker: { stalledFor: "20s" }, sendsTo: ["low"], attempts: 2 };
/** The downstream never accepts it. */
const BAD = { refusals: Number.MAX_SAFE_INTEGER };

function highAndLow(low = {}) {
  return [
    { name: "high", ...QUICK, concurrency: 1 },
    { name: "low", ...QUICK, concurrency: 1, ...low },
  ];
}

function topicOf({ stack }) {
  return stack.services.serviceBus?.entity;
}

/** Has the ledger expect a message that is not sent by the rig's traffic. */
function expectIn(rig, tier, ref, bytes = Buffer.from(JSON.stringify({ ref }))) {
  const item = { ref, app: tier, bytes };
  rig.traffic.sent.push(item);
  return item;
}

/** Calls `listener` with each id that the topic has taken, before its sender hears so. */
function onAccepted(rig, listener) {
  const topic = topicOf(rig);
  const publish = topic.publish.bind(topic);
  topic.publish = (messages) => {
    const numbers = publish(messages);
    for (const { message_id: id } of messages) listener(String(id));
    return numbers;
  };
}

/** Has the topic refuse the next few sends of a handler. */
function refuseFollowUps(rig, times) {
  const topic = topicOf(rig);
  const publish = topic.publish.bind(topic);
  topic.publish = (messages) => {
    if (String(messages[0]?.message_id).endsWith(":low:1") && times-- > 0)
      throw new Refusal("amqp:resource-limit-exceeded", "The topic is full.");
    return publish(messages);
  };
}

testDrills({
  delay: {
    fault: "messages wait for a second and for an hour in tiers with one slot, and one of those tiers then drains",
    tiers: highAndLow(),
    async run({ rig, check, deployTiers }) {
      const { topic } = rig.traffic;
      const dueAt = new Map();
      const delay = async (name, send) => {
        const items = Array.from({ length: 10 }, (_, index) => expectIn(rig, "low", `${name}-${index}`));
        const at = new Date(Date.now() + 1_000);
        for (const { ref } of items) dueAt.set(ref, at.getTime());
        await send(items, at);
        return items;
      };
      const byOurs = (items, at) =>
        topic.sendMessages(items.map(({ bytes }) => messageTo("low", { body: bytes, at }, 0)));
      const plain = (Priority, body = Buffer.from("{}")) => ({
        body,
        applicationProperties: { [PRIORITY]: Priority },
      });

      const inAnHour = new Date(Date.now() + HOUR_MS);
      await topic.scheduleMessages([plain("High"), plain("High")], inAnHour);
      const lows = await topic.scheduleMessages([plain("Low"), plain("Low")], inAnHour);
      const soon = [
        ...(await delay("ours", byOurs)),
        ...(await delay("theirs", (items, at) =>
          topic.scheduleMessages(
            items.map(({ bytes }) => plain("Low", bytes)),
            at,
          ),
        )),
      ];
      await rig.untilHandled([...soon, ...(await rig.traffic.messages("low", 10))], "those for an hour hold no slot");
      await rig.drained();

      await deployTiers(highAndLow({ draining: true }));
      await rig.untilHandled(await delay("draining", byOurs), "a draining tier takes what was delayed for it");
      const holds = await rig.until("the tier's subscription is seen to be empty", async () => {
        const mark = await rig.holds("low");
        return mark?.split(" and ").includes("messages") ? undefined : mark;
      });
      check("it is not called empty while messages are delayed for it", holds === "delayed messages");
      await topic.cancelScheduledMessages(lows);
      await rig.until("another tier's do not keep it", async () => (await rig.holds("low")) === NOTHING);
      check(
        "none is early",
        rig.downstream.arrivals.every(({ ref, at }) => at >= (dueAt.get(ref) ?? 0)),
      );
      check("nothing is unrouted", rig.subscription(UNROUTED).size === 0);
    },
  },

  "full-size": {
    fault: "messages that only just fit the broker's limit fail for a while, and one of them is poisoned and redriven",
    tiers: [{ name: "low", ...QUICK, attempts: 1 }],
    async run({ rig, check, operator, deployFix }) {
      const send = async (ref, fault) => {
        const bytes = Buffer.from(JSON.stringify({ ref, fault }).padEnd(MAX_MESSAGE_BYTES.standard - 150));
        const item = expectIn(rig, "low", ref, bytes);
        await rig.traffic.topic.sendMessages({ body: bytes, applicationProperties: { [PRIORITY]: "Low" } });
        return item;
      };
      const retried = await send("retried", { refusals: 2, status: 503 });
      await rig.untilHandled([retried], "one comes back twice, with no room for another property");
      check("its attempts are counted on", rig.arrivalsOf([retried])[0]?.attempt === 3);

      const rejected = await send("rejected", { handler: "reject-until-fixed" });
      await rig.until("one is poisoned", async () => (await rig.poison()).length === 1);
      await deployFix();
      await act(operator, "redrive", {});
      await rig.untilHandled([rejected], "it can be redriven");
      await rig.drained();
    },
  },

  "follow-up": {
    fault:
      "a tier's and a consumer's handlers send messages: some then fail, the topic refuses some, and a process of each dies just after sending",
    tiers: [
      { name: "high", ...SENDER, retryFor: "0s", lockDuration: "5s" },
      { name: "low", ...QUICK },
    ],
    consumers: [{ name: ORDERS, ...SENDER }],
    async run({ rig, check, expectPoisoned }) {
      const ids = [];
      let victim;
      onAccepted(rig, (id) => {
        if (!id.endsWith(":low:1")) return;
        ids.push(id);
        for (const instance of victim ? rig.app(victim).instances : []) void instance.killWorker();
        victim = undefined;
      });
      const sends = { sendsTo: "low" };
      const followUps = (items) => items.map(({ ref }) => expectIn(rig, "low", `${ref}/next`));
      const senders = {
        high: (faults) => rig.traffic.messages("high", faults.length, (index) => faults[index]),
        [ORDERS]: (faults) => rig.traffic.inLine(0, faults),
      };

      const bad = [];
      for (const [name, send] of Object.entries(senders)) {
        const [failing, ...good] = await send([
          { ...sends, ...BAD },
          { ...sends, refusals: 1 },
          ...Array(10).fill(sends),
        ]);
        bad.push(failing);
        await rig.untilHandled(followUps(good));
        await rig.drained();
        check(`nothing is sent by an attempt of ${name} that fails`, new Set(ids.splice(0)).size === good.length);

        refuseFollowUps(rig, 3);
        const refused = await send([sends]);
        await rig.untilHandled(followUps(refused));
        await rig.drained();
        const runs = rig.downstream.arrivals.filter(({ ref }) => ref === refused[0]?.ref).length;
        check(`while the topic refuses, ${name} retries the send and not its handler`, runs === 1);
        ids.length = 0;

        victim = name;
        await rig.untilHandled(followUps(await send([sends])));
        await rig.drained();
        const [first, ...again] = ids.splice(0);
        check(
          `a crash of ${name} after sending repeats the same id`,
          again.length > 0 && again.every((id) => id === first),
        );
      }

      bad.push(...(await senders.high([{ sendsTo: "high" }])));
      await rig.drained();
      const errors = (await rig.poison()).map(({ error }) => error.message);
      check(
        "a tier that is not in sendsTo is a clear error",
        errors.some((message) => message.includes("sendsTo has only low")),
      );
      expectPoisoned(bad);
    },
  },

  preempt: {
    fault: "low tasks that yield fill a pool, and high work comes that outlasts their timeout and their lock",
    scheduling: "strict",
    pool: { maxInstances: 1, concurrency: 2 },
    tiers: [{ name: "high" }, { name: "low", timeout: "5s", lockDuration: "5s", attempts: 1 }],
    async run({ rig, check }) {
      const low = await rig.traffic.messages("low", 2, () => ({ steps: 40 }));
      const subscription = rig.subscription("low");
      await rig.until("both low tasks have begun", () =>
        subscription.peek(0, 2).every(({ deliveryCount }) => deliveryCount === 1),
      );
      const copies = subscription.peek(0, 2);
      await rig.traffic.messages("high", 4, () => ({ workMs: [3_000] }));
      await rig.untilHandled(low);
      check(
        "all of high is handled first",
        String(rig.downstream.arrivals.map(({ tier }) => tier)) === "high,high,high,high,low,low",
      );
      check(
        "no lock is lost",
        copies.every(({ deliveryCount }) => deliveryCount === 1),
      );
      check(
        "no attempt is spent",
        rig.arrivalsOf(low).every(({ attempt }) => attempt === 1),
      );
    },
  },

  "expired-id": {
    fault: "a failing message expires between its retries, is dropped, and is sent again with another body",
    tiers: [{ name: HIGH, lockDuration: "5s", breaker: { stalledFor: "8s" } }],
    remember: "1m",
    async run({ rig, check, operator }) {
      const id = "expires";
      const body = Buffer.from(JSON.stringify({ ref: id, fault: BAD }));
      const applicationProperties = { [PRIORITY]: priorityOf(HIGH) };
      await rig.traffic.topic.sendMessages({ messageId: id, body, timeToLive: 3_000, applicationProperties });
      await rig.until("a failing message expires", () => rig.deadLettered === 1);
      check("its id is no longer retrying", (await operator.outcomes?.get(id))?.state === "poisoned");
      await act(operator, "drop", {});
      check("its drop is noted", (await operator.outcomes?.get(id))?.state === "dropped");

      const corrected = expectIn(rig, HIGH, id);
      await rig.traffic.topic.sendMessages({ messageId: id, body: corrected.bytes, applicationProperties });
      await rig.untilHandled([corrected], "its corrected body runs");
    },
  },

  strays: {
    fault: "new tiers took other tiers' messages before they had their rules, and one of them ages",
    tiers: [
      { name: "high", ...QUICK },
      { name: "low", ...QUICK, promoteAfter: "1s" },
    ],
    newborn: true,
    async run({ rig, check }) {
      const copyInto = (tier, sequenceNumber) => {
        const body = rhea.message.data_section(Buffer.from('{ "ref": "stray" }'));
        const message = { body, message_id: "stray", application_properties: { [PRIORITY]: "Other" } };
        rig.subscription(tier).add({ message, sequenceNumber, enqueuedAt: new Date() });
      };
      await rig.traffic.messages("high", 10);
      await rig.drained();
      await rig.app("low").shutDown();
      copyInto("high", 1);
      copyInto("low", 2);
      await rig.drained();
      check("no handler sees one", !rig.downstream.arrivals.some(({ ref }) => ref === "stray"));
      const kept = await rig.poisonContainer("high").listBlobsFlat({ prefix: "strays/" }).byPage().next();
      check("both are kept", !kept.done && kept.value.segment.blobItems.length === 2);
    },
  },
});
