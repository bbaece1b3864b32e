import * as storage from "@pulumi/azure-native/storage";
import * as pulumi from "@pulumi/pulumi";
import type { RoleName } from "../facts/roles";
import type { GroupScope } from "./group-scope";
import type { Access, Connection, RoleScope } from "./grants";
import type { PrivateNetwork } from "./network";

/** A container, table or queue. */
export interface Store extends RoleScope {
  readonly id: pulumi.Output<string>;
  readonly name: pulumi.Output<string>;
  readonly url: pulumi.Output<string>;
  /** The role that reads and writes it. */
  readonly writer: RoleName;
}

export type StoreOptions = pulumi.CustomResourceOptions & { readonly parent: pulumi.Resource };

const RECOVERY_DAYS = 7;

const WRITERS = {
  blob: "Storage Blob Data Contributor",
  table: "Storage Table Data Contributor",
  queue: "Storage Queue Data Contributor",
} as const;

type Service = keyof typeof WRITERS;

export function accessTo(store: Store, role = store.writer): Access {
  return { role, target: store };
}

export function connectionTo(store: Store, role = store.writer): Connection {
  return { address: { endpoint: store.url }, access: [accessTo(store, role)] };
}

/** A storage account that only identities can open. */
export class Account implements RoleScope {
  readonly resource: storage.StorageAccount;
  readonly id: pulumi.Output<string>;
  readonly #path: { resourceGroupName: pulumi.Output<string>; accountName: pulumi.Output<string> };

  constructor(
    readonly key: string,
    label: string,
    /** What the apps use of it. In a private network these get endpoints; with none, it stays on the internet. */
    services: readonly Service[],
    scope: GroupScope & { readonly network: PrivateNetwork | undefined },
    parent: pulumi.Resource,
  ) {
    const network = services.length > 0 ? scope.network : undefined;
    this.resource = new storage.StorageAccount(
      key,
      {
        ...scope.placement,
        accountName: scope.nameFor("storage", label),
        kind: "StorageV2",
        sku: { name: scope.zoneRedundant ? "Standard_ZRS" : "Standard_LRS" },
        allowSharedKeyAccess: false,
        allowBlobPublicAccess: false,
        defaultToOAuthAuthentication: true,
        enableHttpsTrafficOnly: true,
        minimumTlsVersion: "TLS1_2",
        ...(network && { publicNetworkAccess: "Disabled", networkRuleSet: { defaultAction: "Deny", bypass: "None" } }),
      },
      { ...scope.protection(), parent },
    );
    this.id = this.resource.id;
    for (const service of services) network?.connect(this, service, parent);
    this.#path = { resourceGroupName: scope.placement.resourceGroupName, accountName: this.resource.name };
  }

  /** Keeps deleted blobs for a week. Not for checkpoints, where it slows the host down. */
  keepDeletedBlobs(): void {
    const policy = { enabled: true, days: RECOVERY_DAYS };
    new storage.BlobServiceProperties(
      this.key,
      {
        ...this.#path,
        blobServicesName: "default",
        deleteRetentionPolicy: policy,
        containerDeleteRetentionPolicy: policy,
      },
      { parent: this.resource },
    );
  }

  container(key: string, containerName: string, opts: StoreOptions): Store {
    const args = { ...this.#path, containerName, publicAccess: "None" } as const;
    return this.#store(key, "blob", new storage.BlobContainer(key, args, opts));
  }

  table(key: string, tableName: string, opts: StoreOptions): Store {
    return this.#store(key, "table", new storage.Table(key, { ...this.#path, tableName }, opts));
  }

  queue(key: string, queueName: string, opts: StoreOptions): Store {
    return this.#store(key, "queue", new storage.Queue(key, { ...this.#path, queueName }, opts));
  }

  serviceUrl(service: Service): pulumi.Output<string> {
    return this.resource.primaryEndpoints.apply((endpoints) => endpoints[service].replace(/\/$/, ""));
  }

  #store(key: string, service: Service, { id, name }: Pick<Store, "id" | "name">): Store {
    return { key, id, name, url: pulumi.interpolate`${this.serviceUrl(service)}/${name}`, writer: WRITERS[service] };
  }
}
