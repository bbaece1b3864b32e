/** A queue under an outage and under floods. These judge by order and counts, never by how long something took. */
import { PRIORITY, priorityOf, RESERVED } from "../../functions/contract/routing";
import { MAIN_FUNCTION } from "../../functions/contract/settings";
import type { Drill } from "./drill";
import type { Sent } from "./rig/ledger";
import type { Fault } from "./rig/payload";
import { openRestartLink } from "./rig/rig";
import { POOL } from "./rig/traffic";

const HIGH = "high";
const KEY_A = 'Zoë & "Sons"/#1 100%';
const FLOOD = 500;

const CONCURRENCY = 2;
// Both are below what the local stack allows, so only the tier's own limit can hold it back.
const LIMITS = { high: 3, low: 2 };
// Enough to call for 10 instances.
const BACKLOG = 10 * CONCURRENCY;
// Low handles this many more once both are at their limits, so that the scaler has more turns to go too far.
const MESSAGES_AT_FULL_SCALE = 30;

/** A tier's messages, and the most instances and open calls that it was seen to have. */
interface Observed {
  readonly name: keyof typeof LIMITS;
  readonly refs: Set<string>;
  instances: number;
  atOnce: number;
}

export const QUEUE_DRILLS = {
  "queue-outage": {
    fault: "1,000 messages wait through more than 10 open and half-open cycles",
    // Restarted by hand. Timed trials double in size, so they would park all the messages in fewer than 10 cycles.
    tiers: [{ name: "high", breaker: { failures: 1, stalledFor: "1s", resumeAfter: "manual" } }],
    hasControl: true,
    async run({ rig, control, check }) {
      await rig.downstream.become("refusing");
      await rig.traffic.messages("high", 1000);
      if (control) return rig.drained();
      // Each stop costs the messages in hand a delivery, and Azure's default allows them 10.
      const pastAzuresLimit = (): boolean =>
        rig
          .subscription("high")
          .peek(0, 100)
          .some(({ deliveryCount }) => deliveryCount > 10);
      let cycles = 0;
      for (let last = false; !last; cycles++) {
        const button = await openRestartLink(await rig.untilOpenMail(cycles));
        await rig.untilStopped("high");
        last = cycles >= 10 && (pastAzuresLimit() || cycles >= 20);
        if (last) check("a message has been delivered more than 10 times", pastAzuresLimit());
        if (last) await rig.downstream.become("up");
        await button();
      }
      const { html } = await rig.untilOpenMail();
      check("the mail names the command for a run of bad messages", html.includes("--while-failing"));
    },
  },

  flood: {
    fault: "5,000 low messages are queued in a strict pool, then high ones trickle in",
    scheduling: "strict",
    // On a busy machine the SDK can close a slow link, whose messages then wait out their locks.
    tiers: ["high", "low"].map((name) => ({ name, lockDuration: "10s" })),
    async run({ rig, check }) {
      const { arrivals } = rig.downstream;
      const work = (): Fault => ({ workMs: [20] });
      const apps = [rig.app("queue-watcher"), rig.app(POOL)];
      for (const app of apps) await app.setRunning(false);
      const low = await rig.traffic.messages("low", 5000, work);
      await Promise.all(apps.map((app) => app.setRunning(true)));
      const overtaken: number[] = [];
      for (let count = 0; count < 10; count++) {
        const high = await rig.traffic.messages("high", 1, work);
        const sentAfter = arrivals.length;
        await rig.untilHandled(high);
        overtaken.push(arrivals.findIndex(({ ref }) => ref === high[0]?.ref) - sentAfter);
      }
      // The bound allows for the low messages that both instances have in hand, and for a few rounds more.
      check("no high message waits for more than 200 low ones", Math.max(...overtaken) <= 200);
      check("the last of them still had a backlog to overtake", rig.arrivalsOf(low).length < low.length);
    },
  },

  "noisy-key": {
    fault: `one key sends a list of ${FLOOD}, with Standard's credits running out as on Azure, and then another sends one`,
    tiers: [{ name: HIGH, concurrency: 4, lockDuration: "10s", breaker: { stalledFor: "16s" } }],
    runsInPool: true,
    async run({ rig, check }) {
      const sendForB = (): Promise<Sent[]> =>
        rig.traffic.messages(HIGH, 1, undefined, { [PRIORITY]: priorityOf(HIGH), [RESERVED.key]: "B" });
      const credits = rig.stack.services.serviceBus?.entity.credits;
      if (!credits) throw new Error("This stack has no tiers.");
      await rig.untilHandled(await sendForB());

      credits.enforced = true;
      const list = Array.from({ length: FLOOD }, (_, index) => ({ ref: `flood-${index}`, fault: { workMs: [250] } }));
      const items = await rig.traffic.produce(HIGH, list, { key: KEY_A });
      const quiet = await sendForB();
      check("A's long list leaves credits for every other sender and receiver", credits.refusals === 0);

      await rig.untilHandled(quiet, "B's message is handled");
      // Without keys, B's message would run last, and only the few of A's that ran beside it would be left.
      check("B's message overtakes A's flood", FLOOD - rig.arrivalsOf(items).length > FLOOD / 10);
      await rig.untilHandled(items, "A's flood is handled too");
    },
  },

  "scale-out": {
    fault: "one flood fills two tiers, whose apps may have 3 instances and 2",
    scales: true,
    tiers: Object.entries(LIMITS).map(([name, maxInstances]) => ({ name, maxInstances, concurrency: CONCURRENCY })),
    async run({ rig, check }) {
      const { began, arrivals } = rig.downstream;
      const tierOf = (name: keyof typeof LIMITS): Observed => ({ name, refs: new Set(), instances: 0, atOnce: 0 });
      const high = tierOf("high");
      const low = tierOf("low");
      const handled = ({ name }: Observed): number => arrivals.filter(({ app }) => app === name).length;
      const floodUntil = (what: string, holds: () => boolean): Promise<unknown> =>
        rig.until(what, async () => {
          for (const tier of [high, low]) {
            const room = BACKLOG - rig.subscription(tier.name).size;
            for (const { ref } of await rig.traffic.messages(tier.name, room, () => ({ workMs: [300] })))
              tier.refs.add(ref);
            tier.instances = Math.max(tier.instances, rig.app(tier.name).instancesOf(MAIN_FUNCTION).length);
            tier.atOnce = Math.max(tier.atOnce, began.filter((ref) => tier.refs.has(ref)).length - handled(tier));
          }
          return holds();
        });

      await floodUntil("both tiers fill all their instances", () =>
        [high, low].every(({ name, atOnce }) => atOnce >= LIMITS[name] * CONCURRENCY),
      );
      const highBefore = handled(high);
      const lowBefore = handled(low);
      await floodUntil("the flood goes on", () => handled(low) >= lowBefore + MESSAGES_AT_FULL_SCALE);

      check("high gets more instances than low", high.instances > low.instances);
      check("and so handles more messages", handled(high) - highBefore > handled(low) - lowBefore);
      for (const { name, instances, atOnce } of [high, low]) {
        const limit = LIMITS[name];
        check(
          `${name} never has more than ${limit} instances, or ${limit * CONCURRENCY} calls to the downstream at once`,
          instances <= limit && atOnce <= limit * CONCURRENCY,
        );
      }
    },
  },
} satisfies Record<string, Drill>;
