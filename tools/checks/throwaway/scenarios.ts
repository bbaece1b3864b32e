/** Short stories on the throwaway stack. Each counts from the outside, with the drills' ledger. */
import { dirname } from "node:path/posix";
import { SERVICE_BUS_API_VERSION } from "../../../functions/azure/resource-manager";
import { SITES_API_VERSION } from "../../../functions/contract/breaker";
import { closeBreaker, openBreaker } from "../../operate/breaker";
import { waitFor } from "../../operate/pace";
import { type Check, checked, skipped } from "../check";
import type { Request } from "./handler";
import type { Session } from "./session";

const CONTENT_TYPE = "application/vnd.first-run+json";
// Longer than `pulumi up` takes to replace an app's code, and shorter than a scenario waits.
const LONG_JOB_MS = 5 * 60_000;
/** When the jobs end that a stop meets, in seconds. The long one is first, so it has begun once any other has ended. */
const ENDINGS = [60, ...Array.from({ length: 19 }, (_, index) => 5 + index)];
// The host gives 10 s. We ask for less, since the last job to end before the stop may have ended a second or two earlier.
const GRACE_SECONDS = 8;

/** The platform runs the scaler out of sight, but with the app's identity. So the handler makes the scaler's requests. */
export async function scaler(session: Session): Promise<Check[]> {
  const reads = session.host.scalerReads(session.target.queue, session.tier("high"));
  const [report] = await session.untilHandled(await session.messages("high", [{ reads }]));
  const refusal = report?.statuses.find((status) => status !== 200);
  const fault = `Service Bus answered ${refusal}, so tiers scale in small steps. Add Azure Service Bus Data Owner on the topic under roles.`;
  return [checked("An app's identity may read what its scaler reads", refusal !== undefined && fault, "scaler")];
}

export async function accessKeys({ target, host }: Session): Promise<Check[]> {
  const check = "Service Bus takes no key";
  if (host.isLocal) return [skipped(check, "Only Azure can say.")];
  const namespace = await target.manage(dirname(dirname(target.queue.topicId)), SERVICE_BUS_API_VERSION);
  const { disableLocalAuth } = (namespace as { properties: { disableLocalAuth?: boolean } }).properties;
  return [checked(check, !disableLocalAuth && `Its disableLocalAuth is ${disableLocalAuth}.`)];
}

export async function redrive(session: Session): Promise<Check[]> {
  const options = { contentType: CONTENT_TYPE };
  const poison = await session.messages("high", [{ fails: "until-redriven" }], options);
  await session.until("one is poisoned", async () => (await session.poisoned(poison))[0]);
  const sent = [
    ...poison,
    ...(await session.messages("high", Array<Request>(60).fill({ fails: "at-first" }), options)),
  ];
  const parking = session.target.parking(session.tier("high"));
  await session.until("some are retrying", async () => (await parking.count(1)).retrying);
  await Promise.all([1, 2].map(() => session.command("poison", "redrive", "--app", "high", "--yes")));
  const holds = (await session.untilHandled(sent)).every(({ contentType }) => contentType === CONTENT_TYPE);
  const check = "Two redrives that race the watcher keep each content type, and run nothing twice";
  return [await session.judge(check, sent, { holds, maxRepeated: 0 })];
}

export async function flood(session: Session): Promise<Check[]> {
  const many = await session.messages("high", Array<Request>(600).fill({ workMs: 1_000 }), { key: "flood" });
  const sent = [...many, ...(await session.messages("high", [{}], { key: "quiet" }))];
  const place = (await session.untilHandled(sent)).findIndex(({ ref }) => ref === sent.at(-1)?.ref);
  const detail = `${place} of the ${many.length} that were sent before it ran first.`;
  return [
    await session.judge("One key's flood does not hold up another key", sent, {
      holds: place < 0.75 * many.length,
      detail,
    }),
  ];
}

/**
 * An open breaker starts nothing, so each job that ends before it is closed again was running when the stop came. Their
 * number is how many seconds the app went on, whatever the clocks say.
 */
export async function stop(session: Session): Promise<Check[]> {
  const { target } = session;
  const low = session.tier("low");
  // This starts an instance, if there is none.
  await session.untilHandled(await session.messages("low", [{}]));
  const now = Date.now();
  const sent = await session.messages(
    "low",
    ENDINGS.map((seconds) => ({ workUntil: now + 1_000 * seconds })),
  );
  const before = (await session.untilHandled(sent, 1)).length;
  const hasLongJobEnded = async (): Promise<boolean> => (await session.reportsOf(sent.slice(0, 1))).length > 0;
  let wentOn: boolean | undefined;
  let seconds: number;
  try {
    // The app is stopped directly. The workflow would do it later, and that delay would be counted as the host's grace.
    const stopping = target.manage(`${low.appId}/stop`, SITES_API_VERSION, {});
    await Promise.all([stopping, openBreaker(target, low, "a first run")]);
    wentOn = await waitFor(now + 1_000 * (Math.max(...ENDINGS) + 10) - Date.now(), hasLongJobEnded);
    seconds = (await session.reportsOf(sent)).length - before;
  } finally {
    await closeBreaker(target, low);
  }
  await session.untilHandled(sent);

  const spared = `A stop lets running calls go on for ${GRACE_SECONDS} s, and repeats none that finish in that time`;
  if (before + GRACE_SECONDS >= sent.length) return [skipped(spared, "Too many jobs had ended before the stop.")];
  const judgement = { holds: seconds >= GRACE_SECONDS, detail: `They went on for ${seconds} s.`, maxRepeated: 0 };
  const fault = "A job ended most of a minute after the stop. A stopped app would be billed.";
  return [
    checked("A stop cuts off a long job", wentOn && fault, "stop"),
    { ...(await session.judge(spared, sent.slice(1, 1 + before + GRACE_SECONDS), judgement)), assumption: "grace" },
  ];
}

export async function deployment(session: Session): Promise<Check[]> {
  const job = await session.messages("low", [{ workMs: LONG_JOB_MS, inRelease: 1 }]);
  // A tier starts its messages in order, so the long job has started once a later message has run.
  await session.untilHandled(await session.messages("low", [{}]));
  session.project.nextRelease();
  await session.host.deploy();
  const [report] = await session.untilHandled(job);
  const detail = report?.release === 1 ? "The old code finished it." : "It was cut off, and the new code ran it.";
  return [await session.judge("A deployment during a long job loses nothing", job, { detail })];
}

export async function order(session: Session): Promise<Check[]> {
  const duringOutage = Array<Request>(15).fill({ outageUntil: Date.now() + 10_000 });
  const sent = await session.events("a", [{}, {}, { fails: "until-redriven" }, {}, {}, ...duringOutage]);
  await session.untilHandled(sent, sent.length - 1);
  const check = "Events keep their order past one that is poisoned, and through an outage, which poisons none";
  return [await session.judge(check, sent, { poisoned: 1 })];
}

export async function stalledPartition(session: Session): Promise<Check[]> {
  const sent = await session.events("c", [{ outageUntil: Number.MAX_SAFE_INTEGER }, {}]);
  const words = await session.until("status names it", async () => {
    const status = JSON.stringify(await session.command("status"));
    return /switchyard (breaker skip \S+ --partition \d+)/.exec(status)?.[1];
  });
  await session.command(...words.split(" "));
  await session.untilHandled(sent, 1);
  const check = "A partition that cannot advance is named in status, and its command frees it";
  return [await session.judge(check, sent, { poisoned: 1 })];
}
