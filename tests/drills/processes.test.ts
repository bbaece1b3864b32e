/** How real processes end: by a dependency, by an uncaught exception, by a stop and by a deployment. */
import { setTimeout } from "node:timers/promises";
import { ORDERS, ordersWith } from "../../tools/drills/drill";
import { openRestartLink } from "../../tools/drills/rig/rig";
import { testDrills } from "../helpers/drills";

const HIGH = "high";
// An item outlasts a process's life, and a suspect's wait does too.
const DOOMED = { maxInstances: 1, breaker: { stalledFor: "4s", resumeAfter: "manual" } };
const outlasting = () => ({ workMs: [600] });
const LONG_JOBS = { name: HIGH, lockDuration: "5s", attempts: 1 };

/** Spares the drill the wait for the locks that `kill` leaves behind. */
async function expiringLocks({ stack }, kill) {
  const subscriptions = stack.services.serviceBus?.entity.subscriptions ?? [];
  const locks = subscriptions.flatMap((subscription) =>
    subscription.lockTokens.map((token) => ({ subscription, token })),
  );
  await kill();
  for (const { subscription, token } of locks) subscription.abandon(token);
}

const ORDERLY_STOP = {
  fault: "a breaker's trip stops a busy tier, and then an operator does, while one job is too long to wait for",
  tiers: [{ name: "high", breaker: { stalledFor: "4s", resumeAfter: "manual" } }],
  async run({ rig, check }) {
    await rig.downstream.become("refusing");
    await rig.traffic.messages("high", 300);
    await rig.untilStopped("high");
    const stored = new Set((await rig.retrying()).map(({ id }) => id));
    const waiting = rig.subscription("high").peek(0, Infinity);
    check("some messages are stored, and some wait", stored.size > 0 && waiting.length > 0);
    check("none is both", !waiting.some(({ message }) => stored.has(String(message.message_id))));

    await rig.downstream.become("up");
    const button = await openRestartLink(await rig.untilOpenMail());
    await button();
    await rig.drained();
    const [long] = await rig.traffic.messages("high", 1, () => ({ workMs: [55_000, 10] }));
    await rig.traffic.messages("high", 100, () => ({ workMs: [300] }));
    await rig.until("many jobs have begun", () => rig.downstream.began.length > 40);
    await rig.app("high").setRunning(false);
    await rig.app("high").setRunning(true);
    await rig.drained();
    const repeated = rig.downstream.began.filter((ref, index, all) => all.indexOf(ref) < index);
    check("only the long job runs again", repeated.join() === long?.ref);
  },
};

testDrills({
  "orderly-stop": ORDERLY_STOP,

  "deadly-dependency": {
    fault: "a dependency ends every process a moment after its start: a tier's by throwing, a consumer's by exiting",
    tiers: [{ name: "high", ...DOOMED, lockDuration: "5s", env: { DIES_BY: "error" } }],
    consumers: ordersWith({ ...DOOMED, env: { DIES_BY: "exit" } }),
    async run({ rig, check, deployFix }) {
      await Promise.all([rig.traffic.messages("high", 8, outlasting), rig.traffic.events(8, outlasting)]);
      await Promise.all(["high", ORDERS].map((name) => rig.untilStopped(name)));
      await rig.until("both mails arrive", () => rig.mails("Circuit breaker open").length === 2);
      const mails = rig.mails("Circuit breaker open");
      const says = (name, crash) =>
        mails.some(({ subject, html }) => subject.includes(rig.app(name).options.name) && html.includes(crash));
      check("the tier's mail has the error's place", says("high", "handlers/handler.ts:"));
      check("the consumer's mail has the exit code", says(ORDERS, "exited with code 7"));
      await deployFix();
      for (const mail of mails) await (await openRestartLink(mail))();
    },
  },

  "dying-process": {
    fault: "one message after another makes a timer throw, while the others succeed",
    tiers: [{ name: HIGH, maxInstances: 1, lockDuration: "10s", breaker: { stalledFor: "2s" } }],
    async run({ rig, check, expectPoisoned, stops }) {
      await rig.app(HIGH).scaleTo(1);
      const crashes = { count: 0 };
      rig.stack.on("crash", () => crashes.count++);
      const careless = [];
      while (careless.length < 5) {
        await rig.untilHandled(await rig.traffic.messages(HIGH, 1));
        careless.push(...(await rig.traffic.messages(HIGH, 1, () => ({ handler: "throw-later" }))));
        await rig.until("its process ends", () => crashes.count >= careless.length);
      }
      const { html } = await rig.until("a notice is sent", () => rig.mails("Warning")[0]);
      check("it has the cause", html.includes("5 processes have died") && html.includes("could not write"));
      check("it has no body", !html.includes("throw-later"));
      check("the app never stops", stops() === 0);
      expectPoisoned(careless);
    },
  },

  "long-job": {
    fault: "a message outlasts its lock, and four deployments of code or settings kill it",
    tiers: [LONG_JOBS],
    async run({ rig, check, deployFix, deployTiers }) {
      // None of these reaches the bundle, as a timeout would through host.json.
      const changes = [{ maxInstances: 9 }, { retryFor: "1h" }, { retryFor: "2h" }];
      const deployments = [deployFix, ...changes.map((change) => () => deployTiers([{ ...LONG_JOBS, ...change }]))];
      await rig.traffic.messages("high", 1, () => ({ workMs: [...deployments.map(() => 55_000), 500] }));
      await rig.until("the job starts", () => rig.downstream.began.length > 0);
      await setTimeout(6_000);
      check("its lock held", rig.downstream.began.length === 1);
      for (const [index, deploy] of deployments.entries()) {
        await expiringLocks(rig, deploy);
        await rig.until("the job starts again", () => rig.downstream.began.length > index + 1);
      }
      const { overlapped, attempt } = await rig.until("the job is done", () => rig.downstream.arrivals[0]);
      check("it never runs twice at once", !overlapped && rig.downstream.began.length === deployments.length + 1);
      check("no attempt is spent", attempt === 1);
    },
  },
});

// A pool holds its locks through the SDK, and so has to give them back itself.
testDrills({ "orderly-stop in a pool": ORDERLY_STOP }, "pool");
