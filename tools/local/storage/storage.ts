import { randomBytes } from "node:crypto";
import { AzureNamedKeyCredential, generateTableSas, TableClient } from "@azure/data-tables";
import {
  ContainerClient,
  ContainerSASPermissions,
  generateBlobSASQueryParameters,
  StorageSharedKeyCredential,
} from "@azure/storage-blob";
import {
  generateQueueSASQueryParameters,
  QueueClient,
  QueueSASPermissions,
  StorageSharedKeyCredential as QueueCredential,
} from "@azure/storage-queue";
import { OUTCOMES_TABLE } from "../../../functions/contract/outcome";
import { TYPES } from "../../plan/arm/kinds";
import { nodesOf } from "../../plan/graph";
import type { Plan } from "../../plan/plan";
import type { Access } from "../access";
import { LOOPBACK } from "../loopback";
import { type Azurite, type Service, SERVICES, startAzurite } from "./azurite";

export interface Store {
  readonly id: string;
  readonly service: Service;
  readonly account: string;
  readonly name: string;
  /** Its address on Azure. */
  readonly url: string;
}

const STORE_TYPES = { blob: TYPES.container, queue: TYPES.queue, table: TYPES.table };
const YEAR_MS = 365 * 86_400_000;

/** A plan's storage accounts, on Azurite. */
export class Storage {
  private constructor(
    readonly stores: readonly Store[],
    private readonly key: string,
    private readonly azurite: Azurite,
  ) {}

  static async start(plan: Plan, scratch: string, ports?: Azurite["ports"]): Promise<Storage> {
    const stores = SERVICES.flatMap((service) =>
      nodesOf<{ accountName: string }>(plan, STORE_TYPES[service]).map(
        ({ id, azureName: name, inputs: { accountName: account } }) => ({
          id,
          service,
          account,
          name,
          url: `https://${account}.${service}.core.windows.net/${name}`,
        }),
      ),
    );
    // Fixed ports are for a connection string that stays the same, and the key is part of it.
    const key = (ports ? Buffer.from("switchyard-local") : randomBytes(32)).toString("base64");
    const accounts = nodesOf(plan, TYPES.account).map(({ azureName }) => azureName);
    const storage = new Storage(stores, key, await startAzurite(accounts, key, scratch, ports));
    await Promise.all(stores.map((store) => storage.#create(store)));
    return storage;
  }

  get ports(): number[] {
    return Object.values(this.azurite.ports);
  }

  /** The account for a foundation's data. If the queue and the stream have one each, it is the one with the results. */
  get dataAccount(): string {
    const store = (prefix: string): Store | undefined => this.stores.find(({ name }) => name.startsWith(prefix));
    return (store(OUTCOMES_TABLE) ?? store("poison-"))?.account ?? "";
  }

  find(url: string): Store {
    const store = this.stores.find((each) => each.url === url);
    if (!store) throw new Error(`The stack has no container, queue or table at ${url}.`);
    return store;
  }

  connectionString(account: string): string {
    const endpoints = SERVICES.map(
      (service) => `${service.charAt(0).toUpperCase()}${service.slice(1)}Endpoint=${this.#origin(service)}/${account}`,
    );
    return ["DefaultEndpointsProtocol=http", `AccountName=${account}`, `AccountKey=${this.key}`, ...endpoints].join(
      ";",
    );
  }

  container({ account, name }: Pick<Store, "account" | "name">): ContainerClient {
    return new ContainerClient(this.connectionString(account), name);
  }

  queue({ account, name }: Store): QueueClient {
    return new QueueClient(this.connectionString(account), name);
  }

  table({ account, name }: Store): TableClient {
    return TableClient.fromConnectionString(this.connectionString(account), name, { allowInsecureConnection: true });
  }

  /** A URL that can do to one container, table or queue what the principal's roles allow; undefined if that is nothing. */
  signedUrl({ id, service, account, name }: Store, principal: string | undefined, access: Access): string | undefined {
    if (!access.allows(principal, service === "queue" ? "queue/add" : `${service}/read`, id)) return undefined;
    const write = access.allows(principal, `${service}/write`, id);
    const expiresOn = new Date(Date.now() + YEAR_MS);
    const signature =
      service === "table"
        ? generateTableSas(name, new AzureNamedKeyCredential(account, this.key), {
            expiresOn,
            permissions: { query: true, add: write, update: write, delete: write },
          })
        : service === "queue"
          ? generateQueueSASQueryParameters(
              { queueName: name, expiresOn, permissions: QueueSASPermissions.parse("a") },
              new QueueCredential(account, this.key),
            )
          : generateBlobSASQueryParameters(
              { containerName: name, expiresOn, permissions: ContainerSASPermissions.parse(write ? "racwdl" : "rl") },
              new StorageSharedKeyCredential(account, this.key),
            );
    return `${this.#origin(service)}/${account}/${name}?${signature.toString()}`;
  }

  stop(): Promise<void> {
    return this.azurite.stop();
  }

  #origin(service: Service): string {
    return `http://${LOOPBACK}:${this.azurite.ports[service]}`;
  }

  #create(store: Store): Promise<unknown> {
    if (store.service === "table") return this.table(store).createTable();
    return store.service === "blob" ? this.container(store).create() : this.queue(store).create();
  }
}
