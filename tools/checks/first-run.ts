/** A first run from end to end: deploy, check, and leave nothing behind, whatever happened. */
import { type Assumption, type Check, checked, failuresIn } from "./check";
import { runChecks, type RunOptions } from "./list";
import { Session } from "./throwaway/session";
import { locate } from "../operate/locate";
import { waitFor } from "../operate/pace";
import { consumersOf } from "../operate/workloads";
import type { Host } from "./throwaway/hosts";
import type { Project } from "./throwaway/project";

// Azure says that a new role may take ten minutes, and has been seen to take longer.
const ROLES_SPREAD_MS = 15 * 60_000;
const CANARY_MS = 90_000;
const ENDS = "The run comes to its end";

type Note = (check: Check) => void;
type Work = (note: Note) => Promise<void>;

/** Whatever fails is noted. An interruption leaves no time for a destroy, so the stack is then only abandoned. */
export async function deployed(host: Host, note: Note, interrupted: Promise<void>, work: Work): Promise<void> {
  // After an interruption nothing more is noted: what fails because the stack is taken away says nothing of Azure.
  let isOver = false;
  const noteUntilOver: Note = (check) => isOver || note(check);
  const whole = async (): Promise<void> => {
    if (await step("The stack is deployed", noteUntilOver, () => host.deploy(), "workflows"))
      await work(noteUntilOver).catch((error: unknown) => noteUntilOver(checked(ENDS, (error as Error).message)));
    if (!isOver) await step("The stack is destroyed", noteUntilOver, () => host.destroy());
  };
  await Promise.race([whole(), interrupted.then(() => noteUntilOver(checked(ENDS, "It was interrupted.")))]);
  isOver = true;
  await abandon(host, note);
}

export async function abandon(host: Host, note: Note): Promise<void> {
  await step("Nothing is left behind", note, () => host.abandon());
}

/** Waits until the new roles work, and then runs the whole list of checks. */
export async function exercise(project: Project, host: Host, { explain, note }: RunOptions): Promise<void> {
  const target = await locate({ config: project.stackFile, local: host.isLocal }, { secrets: true });
  const subject = { target, plan: await project.plan(), patienceMs: CANARY_MS };
  const passes = async (): Promise<boolean> => failuresIn(await runChecks(subject, { explain })).length === 0;
  const session = new Session(target, project, host);
  try {
    if (!host.isLocal) await waitFor(ROLES_SPREAD_MS, passes);
    await runChecks(subject, { explain, note, session, appToStop: consumersOf(target.outputs)[0] });
  } finally {
    await target.close();
  }
}

async function step(
  check: string,
  note: Note,
  work: () => Promise<unknown>,
  assumption?: Assumption,
): Promise<boolean> {
  const outcome = await work().then(
    (detail): Check => ({ check, result: "ok", assumption, ...(typeof detail === "string" && { detail }) }),
    (error: unknown) => checked(check, (error as Error).message, assumption),
  );
  note(outcome);
  return outcome.result === "ok";
}
