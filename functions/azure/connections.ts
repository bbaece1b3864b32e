import type { AccessToken, TokenCredential } from "@azure/core-auth";
import {
  bearerTokenAuthenticationPolicy,
  createDefaultHttpClient,
  createHttpHeaders,
  createPipelineFromOptions,
  createPipelineRequest,
  type HttpClient,
  type Pipeline,
  type PipelinePolicy,
} from "@azure/core-rest-pipeline";
import { TableClient } from "@azure/data-tables";
import { ContainerClient } from "@azure/storage-blob";
import { CONNECTIONS } from "../contract/settings";
import type { Publish } from "../runtime/ports";
import { withoutSpans } from "../runtime/trace";
import { bounded } from "./requests";

/** Calls one address, signed in, and resolves to the JSON of its answer, if there is any. */
export type Endpoint = (init?: { method: "POST" | "PATCH"; json: unknown }) => Promise<unknown>;

export const SCOPES = {
  eventGrid: "https://eventgrid.azure.net/.default",
  management: "https://management.azure.com/.default",
} as const;

// The runtime retries and holds by itself; the SDKs' defaults would hide an outage from it for a minute.
const TRIES = 2;
const RETRY_DELAY_MS = 200;
const RETRIES = { maxRetries: TRIES - 1, retryDelayInMs: RETRY_DELAY_MS };
const NO_SPANS: PipelinePolicy = { name: "noSpans", sendRequest: (request, next) => withoutSpans(() => next(request)) };
const TOKEN_MARGIN_MS = 5 * 60_000;

/** A connection string or a signed URL, or a plain address with its credential. */
export interface Resolved {
  readonly address: string;
  readonly credential?: TokenCredential;
}

export type Resolve = (name: string, part: "endpoint" | "fullyQualifiedNamespace" | "scope") => Resolved;

function trim(pipeline: Pipeline): void {
  // Nothing here sends a form, and looking for one loads all of fetch: a tenth of a cold start.
  pipeline.removePolicy({ name: "formDataPolicy" });
  pipeline.addPolicy(NO_SPANS);
}

/** The SDK shows its pipeline, which the clients of the blobs share, only to a subclass. */
class Container extends ContainerClient {
  constructor(address: string, credential: TokenCredential | undefined) {
    super(address, credential, { retryOptions: { maxTries: TRIES, retryDelayInMs: RETRY_DELAY_MS } });
    trim(this.storageClientContext.pipeline);
  }
}

/** Builds the clients. Those of the brokers are built from `namespace`, so that an app that needs none loads none. */
export class Connections {
  constructor(
    readonly resolve: Resolve,
    private readonly http: HttpClient = createDefaultHttpClient(),
  ) {}

  table(name: string): TableClient {
    const { address, credential } = this.resolve(name, "endpoint");
    const url = new URL(address);
    const table = url.pathname.slice(url.pathname.lastIndexOf("/") + 1);
    url.pathname = url.pathname.slice(0, -table.length - 1);
    const options = {
      allowInsecureConnection: url.protocol === "http:",
      retryOptions: RETRIES,
    };
    const client = credential
      ? new TableClient(url.origin, table, credential, options)
      : new TableClient(url.href, table, options);
    trim(client.pipeline);
    return client;
  }

  container(name: string): ContainerClient {
    const { address, credential } = this.resolve(name, "endpoint");
    return new Container(address, credential);
  }

  namespace(name: string): Resolved {
    return this.resolve(name, "fullyQualifiedNamespace");
  }

  endpoint(name: string, scope: string, apiVersion: string): Endpoint {
    const { address, credential } = this.resolve(name, "endpoint");
    const url = new URL(address);
    url.searchParams.set("api-version", apiVersion);
    const pipeline = createPipelineFromOptions({ retryOptions: RETRIES });
    trim(pipeline);
    if (credential)
      pipeline.addPolicy(bearerTokenAuthenticationPolicy({ credential, scopes: scope }), { phase: "Sign" });
    return async (init) => {
      const request = createPipelineRequest({
        url: url.href,
        allowInsecureConnection: url.protocol === "http:",
        headers: createHttpHeaders({ "Content-Type": "application/json" }),
        ...bounded(),
        ...(init && { method: init.method, body: JSON.stringify(init.json) }),
      });
      const { status, bodyAsText: text } = await pipeline.sendRequest(this.http, request);
      if (status >= 300)
        throw Object.assign(new Error(`${name} answered ${status}: ${text ?? ""}`), { statusCode: status });
      return text ? (JSON.parse(text) as unknown) : undefined;
    };
  }
}

/** The client of an Event Grid topic. */
export function publisher(connections: Connections, name: string = CONNECTIONS.eventGrid): Publish {
  const topic = connections.endpoint(name, SCOPES.eventGrid, "2018-01-01");
  return async (event) => {
    await topic({ method: "POST", json: [event] });
  };
}

/** The token for a connection whose address is a scope or, with no credential, the token itself. */
export function tokenSource({ address, credential }: Resolved): () => Promise<string> {
  if (!credential) return () => Promise.resolve(address);
  // The credential has a cache too, but a look in it is measurable beside a quick call.
  let known: AccessToken | null = null;
  let asking: Promise<AccessToken | null> | undefined;
  return async () => {
    if (!known || known.expiresOnTimestamp - Date.now() < TOKEN_MARGIN_MS)
      known = await (asking ??= credential.getToken(address, bounded()).finally(() => (asking = undefined)));
    if (!known) throw new Error(`there is no token for ${address}`);
    return known.token;
  };
}
