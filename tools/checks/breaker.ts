import { setTimeout } from "node:timers/promises";
import { NOTICE_PARTITION, noticeKey } from "../../functions/contract/breaker";
import { readBreaker, rowOf } from "../../functions/runtime/breaker/state";
import { closeBreaker, openBreaker } from "../operate/breaker";
import { waitFor } from "../operate/pace";
import type { Workload } from "../operate/workloads";
import { foundationOf } from "../plan/components";
import { whyIdle } from "./canary";
import { type Check, checked, skipped, type Subject } from "./check";

// A workflow gives a notice's claim back if the sending fails, so a claim that lasts this long means that it was sent.
const SENDING_MS = 5_000;
const NOT_STOPPED = "Event Grid did not start the workflow, or its role has not spread yet: see its run history.";
const NOT_SENT = {
  mail: "Has an Exchange admin run the commands in the output mailboxGrant? They can take two hours to work.",
  webhook: "The URL was refused: is it still valid?",
};

/** Opens a breaker, and brings its app back as a person would. It ends closed, whatever fails. */
export async function breakerChecks({ target, patienceMs }: Subject, workload: Workload): Promise<Check[]> {
  const stops = `An open breaker stops ${workload.key}`;
  const idle = await whyIdle(target, workload);
  if (idle) return [skipped(stops, idle)];
  const table = target.table(workload);
  const becomes = (state: string): Promise<unknown> =>
    waitFor(patienceMs, async () => (await target.site(workload)).state === state);

  const { incident, token } = rowOf(await openBreaker(target, workload, "a test by switchyard verify"));
  try {
    const checks = [checked(stops, !(await becomes("Stopped")) && NOT_STOPPED)];
    for (const channel of foundationOf(target.outputs, workload.key).channels) {
      const claimed = (): Promise<unknown> => table.get(NOTICE_PARTITION, noticeKey(incident, "opened", channel));
      const isSent = (await waitFor(patienceMs, claimed)) && (await setTimeout(SENDING_MS).then(claimed));
      checks.push(checked(`The ${channel} notice is sent`, !isSent && NOT_SENT[channel]));
    }

    const page = await fetch(`${target.restartPage(workload)}&t=${token}`);
    const form = / action="([^"]*)"/.exec(await page.text())?.[1]?.replaceAll("&amp;", "&");
    const policy = page.headers.get("Content-Security-Policy") ?? "";
    const isBlocked = /form-action/.test(policy) || (/sandbox/.test(policy) && !/allow-forms/.test(policy));
    const pageFault =
      (!form && `It answered ${page.status}, with no form.`) ||
      (isBlocked && `Azure adds the policy "${policy}", which blocks the button: use \`switchyard breaker close\`.`) ||
      ((await readBreaker(table)).kind !== "stopped" && "The breaker changed: someone else may be at work.");
    const status = form ? (await fetch(form, { method: "POST" })).status : 0;
    const hasStarted = status === 200 && (await becomes("Running"));
    return [
      ...checks,
      checked("The link shows a page that a browser may submit, and changes nothing", pageFault, "restartPage"),
      checked(
        "Its button starts the app",
        !hasStarted && `It answered ${status}: see the workflow's run history.`,
        "restartPage",
      ),
    ];
  } finally {
    await closeBreaker(target, workload);
  }
}
