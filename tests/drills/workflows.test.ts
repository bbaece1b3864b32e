/** The breaker's and the window's workflows, run from their deployed definitions. */
import { setTimeout } from "node:timers/promises";
import { ORDERS, ordersWith } from "../../tools/drills/drill";
import { openRestartLink } from "../../tools/drills/rig/rig";
import { testDrills } from "../helpers/drills";

const MANUAL = { stalledFor: "2s", resumeAfter: "manual" };

/** An hour-long window that opens this many hours from now. */
function windowIn(hours) {
  const [from, to] = [hours, hours + 1].map((each) =>
    new Date(Date.now() + each * 3_600_000).toISOString().slice(11, 16),
  );
  return { from, to };
}

function scheduled(paused, opensInHours) {
  const app = { maxInstances: 1, breaker: { failures: 5, stalledFor: "2s", resumeAfter: "manual" } };
  return [
    { name: "high", ...app, paused },
    { name: "night", ...app, window: windowIn(opensInHours) },
  ];
}

testDrills({
  "manual-restart": {
    fault: "two outages, with resumeAfter: manual",
    consumers: ordersWith({ breaker: MANUAL }),
    async run({ rig, check }) {
      const stopped = async () => (await rig.breaker(ORDERS))?.state === "open" && !rig.app(ORDERS).running;
      let oldButton;
      for (const incident of [0, 1]) {
        await rig.traffic.during(async () => {
          await rig.breakDownstream("refusing");
          await rig.untilStopped(ORDERS);
        });
        await rig.downstream.become("up");
        const button = await openRestartLink(await rig.untilOpenMail(incident));
        if (oldButton) check("an old link does nothing", (await oldButton()) === 410 && (await stopped()));
        else check("GET on the link changes nothing", await setTimeout(1_000).then(stopped));
        check(`POST resumes (outage ${incident + 1})`, (await button()) === 200);
        await rig.untilClosed(ORDERS);
        await rig.drained();
        oldButton = button;
      }
    },
  },

  "workflow-fails": {
    fault: "the stop, the mail and the start each fail in turn",
    // With no timed resume, only the watcher can fix these.
    consumers: ordersWith({ breaker: MANUAL }),
    async run({ rig, check }) {
      const { failOnce } = rig.stack.cloud;
      failOnce.add("stop").add("mail").add("start");
      await rig.traffic.during(async () => {
        await rig.breakDownstream("refusing");
        await rig.untilStopped(ORDERS);
      });
      await rig.downstream.become("up");
      const button = await openRestartLink(await rig.untilOpenMail());
      await button();
      await rig.untilClosed(ORDERS);
      check("each failed once", failOnce.size === 0);
      check("the app ends up running", rig.app(ORDERS).running);
    },
  },

  pause: {
    fault: "one tier is paused and another is outside its window, across a breaker's opening and restart",
    tiers: scheduled(true, 3),
    async run({ rig, check, deployTiers }) {
      const night = rig.app("night");
      const staysStopped = async () => !(await setTimeout(2_500).then(() => night.running));
      const kept = await rig.traffic.messages("high", 20);
      await rig.traffic.messages("night", 20);
      await rig.until("the night tier's app stops", () => !night.running);
      check("nothing is handled while paused or outside the window", rig.downstream.arrivals.length === 0);

      await rig.downstream.become("refusing");
      await deployTiers(scheduled(true, -0.5));
      const mail = await rig.until(
        "the window opens, and then the breaker",
        () => rig.mails("Circuit breaker open")[0],
      );
      await rig.downstream.become("up");
      check("an open window does not undo the breaker", await staysStopped());

      await deployTiers(scheduled(true, 3));
      await rig.until(
        "the window shuts",
        async () => (await rig.table("night").get("window", "state"))?.columns.state === "shut",
      );
      const pressed = await (await openRestartLink(mail))();
      check("the restart link does not undo the window", pressed === 200 && !night.running && (await staysStopped()));
      check(
        "the paused tier's messages were never touched",
        rig.arrivalsOf(kept).length === 0 &&
          rig
            .subscription("high")
            .peek(0, 20)
            .every(({ deliveryCount }) => deliveryCount === 0),
      );
      await deployTiers(scheduled(false, -0.5));
    },
  },
});
