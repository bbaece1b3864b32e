/** Tiers and consumers that forward to a service, over real connections. */
import { PRIORITY, priorityOf, RESERVED } from "../../functions/contract/routing";
import { ORDERS, ordersWith } from "../../tools/drills/drill";
import { storedAmong } from "../../tools/drills/rig/ledger";
import { keysOf } from "../../tools/operate/keys";
import { testDrills } from "../helpers/drills";

const HIGH = "high";
const A = 'Zoë & "Sons"/#1 100%';
const BREAKER = { stalledFor: "4s", resumeAfter: "1s" };
const AWKWARD = { note: 'a\r\nSwitchyard-Property-Admin: true, "100%" + Zoë ✓', "size: 1": " 007 " };

testDrills({
  "forward-black-hole": {
    fault: "the downstream accepts and never answers",
    consumers: ordersWith({ timeout: "1s", attempts: 1, breaker: { stalledFor: "4s", resumeAfter: "1s" } }),
    forwards: true,
    async run({ rig, check, expectPoisoned }) {
      await rig.traffic.during(async () => {
        await rig.breakDownstream("silent");
        await rig.untilStopped(ORDERS);
        await rig.downstream.become("up");
      });
      const bodies = (await rig.poison()).map(({ body }) => body);
      check("at most 10 are poisoned", bodies.length <= 10);
      expectPoisoned(storedAmong(rig.traffic.sent, bodies));
      await rig.untilClosed(ORDERS);
    },
  },

  "forward-refusals": {
    fault:
      "in turn, a service redirects to a sign-in page, answers 403, answers 404, refuses connections, breaks off a 200 and takes few headers",
    tiers: [{ name: HIGH, lockDuration: "20s", breaker: BREAKER }],
    // With one attempt, an answer that was taken for a failure would poison the event at once.
    consumers: ordersWith({ attempts: 1, breaker: BREAKER }),
    forwards: true,
    async run({ rig, check }) {
      const { downstream, traffic } = rig;
      for (const status of [302, 403, 404]) {
        downstream.break("", status);
        const items = [...(await traffic.messages(HIGH, 1)), ...(await traffic.events(1))];
        const refusals = (ref) => downstream.refusals.filter((each) => each.ref === ref).length;
        await rig.until(`both are tried again after a ${status}`, () => items.every(({ ref }) => refusals(ref) >= 2));
        downstream.restore("");
        await rig.untilHandled(items, `both are handled after the ${status}`);
      }

      await downstream.become("refusing");
      const waiting = await traffic.messages(HIGH, 10);
      await rig.until("messages go to the parking store", async () => (await rig.retrying()).length > 0);
      await downstream.become("up");
      await rig.untilHandled(waiting, "they are handled once the service is back");

      const awkward = await traffic.messages(HIGH, 1, undefined, { [PRIORITY]: priorityOf(HIGH), ...AWKWARD });
      await rig.untilHandled(awkward);
      const { priority, ...arrived } = rig.arrivalsOf(awkward)[0]?.properties ?? {};
      check("property values stay text in headers", JSON.stringify(arrived) === JSON.stringify(AWKWARD));

      // Like Python's server, the downstream answers 431 to 100 headers.
      const many = Object.fromEntries(Array.from({ length: 120 }, (_, index) => [`field-${index}`, "x".repeat(20)]));
      const odd = [
        ...(await traffic.messages(HIGH, 1, () => ({ breaksOff: true }))),
        ...(await traffic.messages(HIGH, 1, undefined, { [PRIORITY]: priorityOf(HIGH), ...many })),
      ];
      await rig.untilHandled(odd);
      await rig.drained();
      for (const { ref } of odd) {
        const attempts = downstream.arrivals.filter((each) => each.ref === ref).map(({ attempt }) => attempt);
        check(`${ref} is done at its first attempt`, attempts.join() === "1");
      }
    },
  },

  "forward-failing-key": {
    fault: "one key's server answers 503 to its 150 messages",
    tiers: [{ name: HIGH, lockDuration: "10s", breaker: { stalledFor: "16s" } }],
    forwards: true,
    async run({ rig, operator, check }) {
      const send = (key, count, fault) =>
        rig.traffic.messages(HIGH, count, () => fault, { [PRIORITY]: priorityOf(HIGH), [RESERVED.key]: key });
      rig.downstream.break("a", 503);
      // More than the breaker's `failures`.
      const items = await send(A, 150, { service: "a" });
      await rig.untilHandled(await send("B", 5), "B's messages are handled while A's server is down");
      const row = await rig.until("A is shown as held", async () => {
        const found = (await keysOf(operator, HIGH)).keys.find(({ key }) => key === A);
        return found?.held ? found : undefined;
      });
      check("with its error", /503/.test(row.error ?? ""));
      await rig.untilHandled(await send("B", 5), "B goes on");

      rig.downstream.restore("a");
      await rig.untilHandled(items, "A catches up by itself");
      check(
        "each arrives with its key",
        rig.arrivalsOf(items).every(({ key }) => key === A),
      );
      check("the breaker stays closed", ((await rig.breaker(HIGH))?.state ?? "closed") === "closed");
      check("nobody is paged", rig.stack.cloud.mailbox.length === 0);
    },
  },
});
