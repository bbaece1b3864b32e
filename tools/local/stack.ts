import { EventEmitter, setMaxListeners } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { BUNDLES } from "../../infra/bundler/bundle-cache";
import { CODE_DEPLOYMENT, TYPES } from "../plan/arm/kinds";
import { type Node, nodesOf, type SiteInputs } from "../plan/graph";
import type { Plan } from "../plan/plan";
import { Access, DEVELOPER } from "./access";
import { connectionString } from "./amqp/server";
import { type ActionGroupInputs, Cloud } from "./cloud";
import { GridTopic } from "./event-grid/topic";
import { App, type Release } from "./functions/app";
import { pause } from "./functions/listener";
import { Network } from "./functions/network";
import { ScaleController } from "./functions/scale-controller";
import { serveHttp } from "./gateway";
import { Telemetry } from "./insights/telemetry";
import type { HttpOutputs } from "./logic/run";
import { Workflow, type WorkflowInputs } from "./logic/workflow";
import { LOOPBACK } from "./loopback";
import { startEventHubs, startServiceBus } from "./messaging";
import { publishOutputs } from "./operator-view";
import type { Ports } from "./ports";
import { plainScript } from "./scripts";
import { Storage } from "./storage/storage";
import { type Services, Wiring } from "./wiring";

export interface StartOptions {
  /** @default free ones */
  readonly ports?: Ports;
  /** A fixed number for each app, within its `maxInstances`; or `auto`, to scale on backlogs. @default 1 */
  readonly instances?: number | "auto";
  /** How long a stop waits while no running call ends, within the host's 10 s. @default a moment */
  readonly stopPatienceMs?: number;
  /** Turns an app's settings into its environment. @default the settings as they are */
  readonly environment?: (settings: Record<string, string>, app: string) => Record<string, string>;
  /** Other code than the planned zip. */
  readonly code?: (planned: Buffer, app: string) => Uint8Array;
}

interface Events {
  /** All that happens, for a person to read. */
  line: [text: string];
  crash: [app: string];
  state: [app: string, state: "Running" | "Stopped"];
}

export type Addresses = Readonly<
  Record<"serviceBus" | "eventHubs" | "topic" | "hub", string | null> & Record<"storage" | "mailbox", string>
>;

// What a process needs in order to run at all. The rest of the shell's environment would hide a missing setting.
const INHERITED = ["PATH", "HOME", "USERPROFILE", "SystemRoot", "TZ"];
const SCALE_EVERY_MS = 1_000;

/** A plan, running on this machine. It is built from the plan's resources and nothing else. */
export class LocalStack extends EventEmitter<Events> {
  /** By logical name. */
  readonly apps = new Map<string, App>();
  /** Why the latest code could not be planned, and so is not what runs. */
  undeployed: string | undefined;
  readonly #workflows: Workflow[] = [];
  readonly #telemetry = new Telemetry();
  readonly #scaling = new ScaleController();
  readonly #deployed = new Map<string, string>();
  readonly #stopped = new AbortController();
  readonly #cleanUps: (() => unknown)[] = [];
  #running: { services: Services; cloud: Cloud } | undefined;

  constructor(
    readonly plan: Plan,
    private readonly options: StartOptions = {},
  ) {
    super();
    setMaxListeners(0, this.#stopped.signal);
  }

  get services(): Services {
    return this.#started().services;
  }

  get cloud(): Cloud {
    return this.#started().cloud;
  }

  get addresses(): Addresses {
    const { serviceBus, eventHubs, storage, origin } = this.services;
    return {
      serviceBus: serviceBus ? connectionString(serviceBus.server.port, DEVELOPER) : null,
      eventHubs: eventHubs ? connectionString(eventHubs.server.port, DEVELOPER) : null,
      storage: storage.connectionString(storage.dataAccount),
      topic: serviceBus?.entity.name ?? null,
      hub: eventHubs?.entity.name ?? null,
      mailbox: `${origin}/mail`,
    };
  }

  /** Those on which the stand-ins listen. */
  get ports(): number[] {
    const { serviceBus, eventHubs, storage, origin } = this.services;
    const brokers = [serviceBus, eventHubs].flatMap((broker) => broker?.server.port ?? []);
    return [...brokers, ...storage.ports, Number(new URL(origin).port)];
  }

  /** Leaves nothing running if it fails. */
  async start(): Promise<this> {
    try {
      await this.#build();
      await this.deploy(this.plan);
      if (this.options.instances === "auto") this.#startScaling();
      return this;
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** Deploys the rules and roles in `plan`, and the code and app settings that differ. Returns the names of those apps. */
  async deploy(plan: Plan, ending?: "kill" | "stop"): Promise<string[]> {
    this.services.access.deploy(plan);
    this.services.serviceBus?.entity.deploy(plan);
    await publishOutputs(this.services, plan);
    const deployments = nodesOf<{ siteId: string; hash: string }>(plan, CODE_DEPLOYMENT);
    const changed = nodesOf<SiteInputs>(plan, TYPES.site).flatMap((site) => {
      const hash = deployments.find(({ inputs }) => inputs.siteId === site.id)?.inputs.hash;
      const version = JSON.stringify([hash, site.inputs.siteConfig]);
      if (!hash || this.#deployed.get(site.name) === version) return [];
      this.#deployed.set(site.name, version);
      return { site, hash };
    });
    await Promise.all(changed.map(({ site, hash }) => this.#deployApp(site, plan.root, hash, ending)));
    return changed.map(({ site }) => site.name);
  }

  /** Restarts every app, so that each is given its environment anew. */
  redeploy(plan: Plan): Promise<string[]> {
    this.#deployed.clear();
    return this.deploy(plan, "stop");
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    await Promise.all([...this.apps.values()].map((app) => app.shutDown()));
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) await cleanUp();
  }

  async #build(): Promise<void> {
    const { plan } = this;
    const { ports } = this.options;
    const scratch = mkdtempSync(join(tmpdir(), "switchyard-"));
    this.#cleanUps.push(() => rmSync(scratch, { recursive: true, force: true }));
    const access = new Access(plan);
    const storage = await Storage.start(plan, scratch, ports);
    this.#cleanUps.push(() => storage.stop());
    const serviceBus = await startServiceBus(plan, access, ports?.serviceBus);
    this.#cleanUps.push(() => serviceBus?.server.close());
    const eventHubs = await startEventHubs(plan, access, ports?.eventHubs);
    this.#cleanUps.push(() => eventHubs?.server.close());
    const gateway = await serveHttp((method, url, body) => this.#route(method, url, body), ports?.gateway);
    this.#cleanUps.push(() => gateway.close());

    const origin = `http://${LOOPBACK}:${gateway.port}`;
    const grids = nodesOf(plan, TYPES.gridTopic).map(
      (node) => new GridTopic(plan, node, (url, body) => this.#route("POST", url, body)),
    );
    const services = { plan, access, storage, serviceBus, eventHubs, grids, origin };
    const cloud = new Cloud(access, storage, this.apps, ({ subject }) => this.emit("line", `[mail] ${subject}`));
    this.#running = { services, cloud };

    for (const node of nodesOf<WorkflowInputs>(plan, TYPES.workflow)) {
      const onFailure = (errors: string[]): boolean =>
        this.emit("line", `[${node.name}] The run failed. ${errors.join("; ")}`);
      this.#workflows.push(
        new Workflow(node, { origin, onFailure, signal: this.#stopped.signal, http: (request) => cloud.call(request) }),
      );
    }
    const script = plainScript("tools/local/functions/worker.ts", scratch);
    for (const site of nodesOf<SiteInputs>(plan, TYPES.site)) await this.#addApp(site, script, scratch);
  }

  async #addApp({ id, name, inputs }: Node<SiteInputs>, script: string, scratch: string): Promise<void> {
    const app = new App({
      id,
      name,
      script,
      scratch,
      network: new Network().setMaxListeners(0),
      timerLock: { heldUntil: 0 },
      stopPatienceMs: this.options.stopPatienceMs,
      scale: inputs.functionAppConfig.scaleAndConcurrency,
      log: (text) => {
        this.#telemetry.record(text);
        this.emit("line", `[${name}] ${text}`);
      },
      onCrash: () => this.emit("crash", name),
      onState: (state) => {
        this.emit("line", `[${name}] ${state}`);
        this.emit("state", name, state);
      },
    });
    this.apps.set(name, app);
    const { instances = 1 } = this.options;
    if (instances !== "auto") await app.scaleTo(instances);
  }

  #startScaling(): void {
    const { signal } = this.#stopped;
    const scale = async (): Promise<void> => {
      for (; !signal.aborted; await pause(SCALE_EVERY_MS, signal)) await this.#scaling.adjust(Date.now());
    };
    const ended = scale();
    this.#cleanUps.push(() => ended);
  }

  async #deployApp(site: Node<SiteInputs>, root: string, hash: string, ending?: "kill" | "stop"): Promise<void> {
    const wiring = new Wiring(site, this.services);
    const settings = wiring.environment();
    const env = {
      ...Object.fromEntries(INHERITED.map((variable) => [variable, process.env[variable]])),
      // A handler's DefaultAzureCredential then uses the developer's login, and probes for no managed identity.
      AZURE_TOKEN_CREDENTIALS: "dev",
      ...(this.options.environment?.(settings, site.name) ?? settings),
    };
    const zip = readFileSync(join(root, BUNDLES, `${hash}.zip`));
    const sources = JSON.parse(readFileSync(join(root, BUNDLES, `${hash}.json`), "utf8")) as string[];
    const app = this.apps.get(site.name);
    if (!app) return;
    this.#scaling.scalers.set(app, wiring.scalers);
    const release: Release = {
      zip: this.options.code?.(zip, site.name) ?? zip,
      sourceFolders: [...sources.map((source) => dirname(join(root, source))), root],
      env,
      listen: (listener) => wiring.listen(listener),
    };
    await app.deploy(release, ending);
  }

  async #route(method: string, url: URL, body: unknown): Promise<HttpOutputs> {
    const { access, grids, serviceBus } = this.services;
    const principal = url.searchParams.get("sig") ?? undefined;
    if (url.pathname === "/mail") return { statusCode: 200, body: this.cloud.mailbox };
    if (url.pathname === "/problems") return { statusCode: 200, body: this.#codeProblems() };
    const grid = grids.find(({ path }) => path === url.pathname);
    if (grid) return { statusCode: access.allows(principal, "grid/send", grid.id) ? grid.publish(body) : 401 };
    const read = (answer: () => HttpOutputs): HttpOutputs =>
      access.allows(principal, "read", url.pathname) ? answer() : { statusCode: 403, body: "AuthorizationFailed" };
    if (serviceBus && url.pathname.startsWith(`${serviceBus.entity.id}/subscriptions`)) {
      const topic = serviceBus.entity;
      const subscription = /([^/]+)\/rules$/.exec(url.pathname)?.[1];
      return read(() => ({
        statusCode: 200,
        body: subscription ? topic.describeRules(subscription) : topic.describeSubscriptions(),
      }));
    }
    const group = nodesOf<ActionGroupInputs>(this.plan, TYPES.actionGroup).find(({ id }) => id === url.pathname);
    if (group) return read(() => this.cloud.actionGroup(group.inputs, url.searchParams.get("api-version")));
    if (url.pathname.endsWith("/query")) return read(() => this.#telemetry.answer((body as { query: string }).query));
    if (url.pathname.includes("/containers/")) return this.cloud.container(method, url.pathname, principal, body);
    const workflow = this.#workflows.find((each) => each.url.pathname === url.pathname);
    return workflow ? workflow.trigger(method, url, body) : this.cloud.site(method, url.pathname, principal);
  }

  #codeProblems(): { text: string; app?: string }[] {
    const unloaded = `The last change was not loaded, so the code before it still runs. ${this.undeployed}`;
    const broken = [...this.apps].flatMap(([app, { failure }]) =>
      failure ? [{ app, text: `${failure}. Fix the error that \`switchyard dev\` printed, and save.` }] : [],
    );
    return [...(this.undeployed ? [{ text: unloaded }] : []), ...broken];
  }

  #started(): { services: Services; cloud: Cloud } {
    if (!this.#running) throw new Error("The local stack has not been started.");
    return this.#running;
  }
}
