/** Flex Consumption's deployment protocol, as azd and Core Tools speak it. No Pulumi here: the provider loads this bundled. */
import { SITES_API_VERSION } from "../../../functions/contract/breaker";
import { MAIN_FUNCTION } from "../../../functions/contract/settings";
import { accepted, request, type Session, Transient } from "./requests";

interface Site {
  readonly name: string;
  readonly properties: {
    readonly state: string;
    readonly hostNameSslStates: readonly { name: string; hostType: string }[];
  };
}

const STATUS = { cancelled: -1, failed: 3, succeeded: 4, conflict: 5, partial: 6 };
const ROLE_DELAY = /InaccessibleStorageException|BlobUploadFailedException|AuthorizationPermissionMismatch/;
const ROLES_SPREAD_MS = 10 * 60_000;
const DEPLOYMENT_MS = 20 * 60_000;
const START_MS = 5 * 60_000;
const RETRY_MS = 20_000;
const POLL_MS = 2_000;
const MOST_UNKNOWN_POLLS = 10;

/** Puts a zip on an app, and returns once its function is listed. A stopped app stays stopped. */
export async function publish(session: Session, siteId: string, zip: Uint8Array): Promise<void> {
  const siteUrl = (path = ""): URL => new URL(`${siteId}${path}?api-version=${SITES_API_VERSION}`, session.arm);
  const readSite = async (): Promise<Site> =>
    JSON.parse(accepted(await request(session, siteUrl()), "Reading the app")) as Site;

  await persevere(session, ROLES_SPREAD_MS, RETRY_MS, async () => {
    // Not built from the app's name: some hosts carry a hash and a region.
    const host = (await readSite()).properties.hostNameSslStates.find(({ hostType }) => hostType === "Repository");
    if (!host) throw new Error("The app has no deployment host.");
    const scm = `${new URL(session.arm).protocol}//${host.name}`;
    const id = accepted(await request(session, new URL("/api/publish?RemoteBuild=false", scm), zip), "The upload")
      .replaceAll('"', "")
      .trim();
    const whole = await follow(session, new URL(`/api/deployments/${id || "latest"}`, scm));
    // A stopped app cannot sync its triggers, so a partial success is all that it can have.
    if (!whole && (await readSite()).properties.state === "Running")
      throw new Transient("The code was stored, but its triggers were not synced.");
  });

  // A finished deployment does not show that the code loads.
  await persevere(session, START_MS, POLL_MS, async () => {
    // Its breaker is open. Only a running host can list functions, and starting it is not ours to do.
    if ((await readSite()).properties.state !== "Running") return;
    const { status, text } = await request(session, siteUrl("/functions"));
    const listed = status === 200 ? (JSON.parse(text) as { value: { name: string }[] }).value : [];
    if (listed.some(({ name }) => name.endsWith(`/${MAIN_FUNCTION}`))) return;
    throw new Transient(
      "The code was deployed, but its function did not appear. It probably throws as it loads: see the exceptions in Application Insights.",
    );
  });
}

/** False for a partial success. */
async function follow(session: Session, url: URL): Promise<boolean> {
  const deadline = session.now() + DEPLOYMENT_MS;
  for (let unknown = 0; session.now() < deadline; await session.sleep(POLL_MS)) {
    const reply = await request(session, url);
    if (reply.status !== 200 && reply.status !== 202) {
      // The service forgets a deployment when its worker is recycled. Old code would pass the check that follows, so send it again.
      if (++unknown > MOST_UNKNOWN_POLLS)
        throw new Transient(`The deployment's status is unknown: ${reply.status} ${reply.text}`);
      continue;
    }
    const { status, status_text: text = "" } = JSON.parse(reply.text) as { status: number; status_text?: string };
    if (status === STATUS.succeeded || status === STATUS.partial) return status === STATUS.succeeded;
    if (status === STATUS.conflict) throw new Transient("Another deployment of this app is under way.");
    if (status === STATUS.failed || status === STATUS.cancelled) {
      const detail = `${text} ${(await request(session, new URL(`${url.href}/log`))).text}`;
      throw new (ROLE_DELAY.test(detail) ? Transient : Error)(`The deployment failed: ${detail}`);
    }
  }
  throw new Error(`The deployment did not finish in ${DEPLOYMENT_MS / 60_000} minutes.`);
}

async function persevere(session: Session, limitMs: number, everyMs: number, step: () => Promise<void>): Promise<void> {
  for (const deadline = session.now() + limitMs; ; await session.sleep(everyMs)) {
    try {
      return await step();
    } catch (error) {
      if (!(error instanceof Transient)) throw error;
      if (session.now() >= deadline)
        throw new Error(`Gave up after ${limitMs / 60_000} minutes. ${error.message}`, { cause: error });
    }
  }
}
