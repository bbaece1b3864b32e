import { SITES_API_VERSION } from "../../../functions/contract/breaker";
import { accepted, type Reply, request, type Session } from "./requests";

export interface Site {
  readonly name: string;
  readonly properties: {
    readonly state: string;
    readonly hostNameSslStates: readonly { name: string; hostType: string }[];
    readonly functionAppConfig: {
      readonly deployment: {
        readonly storage: {
          readonly value: string;
          readonly authentication: { readonly userAssignedIdentityResourceId: string };
        };
      };
    };
  };
}

/**
 * Keeps an app running for the length of a deployment, which a stopped one refuses. No item runs because of that: the
 * runtime reads its breaker and its window itself. The watcher may stop such an app again meanwhile.
 */
export class RunningApp {
  /** How often it has been found stopped. */
  starts = 0;

  constructor(
    private readonly session: Session,
    private readonly siteId: string,
  ) {}

  call(path: string, method?: "POST"): Promise<Reply> {
    const url = new URL(`${this.siteId}${path}?api-version=${SITES_API_VERSION}`, this.session.arm);
    return request(this.session, url, { method });
  }

  async ensureRunning(): Promise<Site> {
    const site = JSON.parse(accepted(await this.call(""), "Reading the app")) as Site;
    if (site.properties.state === "Running") return site;
    if (this.starts++ === 0)
      this.session.log(`${site.name} is stopped. Starting it for the deployment; its breaker and window still apply.`);
    accepted(await this.call("/start", "POST"), "Starting the app");
    return site;
  }

  /** If its breaker has closed meanwhile, the watcher starts it again. */
  async restore(): Promise<void> {
    if (this.starts === 0) return;
    const { status, text } = await this.call("/stop", "POST");
    if (status < 200 || status >= 300)
      this.session.log(`The app could not be stopped again, which is left to its watcher: ${status} ${text}`);
  }
}
