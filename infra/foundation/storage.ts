import * as storage from "@pulumi/azure-native/storage";
import * as pulumi from "@pulumi/pulumi";
import type { Foundation } from "./foundation";
import type { Target } from "./grants";

/** A container, table or queue. */
export interface Store extends Target {
  readonly id: pulumi.Output<string>;
  readonly name: pulumi.Output<string>;
  readonly url: pulumi.Output<string>;
}

const RECOVERY_DAYS = 7;

/** A storage account that only identities can open. */
export class Account implements Target {
  readonly resource: storage.StorageAccount;
  readonly id: pulumi.Output<string>;
  readonly #place: { resourceGroupName: pulumi.Output<string>; accountName: pulumi.Output<string> };

  constructor(
    readonly key: string,
    label: string,
    foundation: Pick<Foundation, "placement" | "nameFor">,
    parent: pulumi.Resource,
  ) {
    this.resource = new storage.StorageAccount(
      key,
      {
        ...foundation.placement,
        accountName: foundation.nameFor("storage", label),
        kind: "StorageV2",
        sku: { name: "Standard_LRS" },
        allowSharedKeyAccess: false,
        allowBlobPublicAccess: false,
        defaultToOAuthAuthentication: true,
        enableHttpsTrafficOnly: true,
        minimumTlsVersion: "TLS1_2",
      },
      { parent },
    );
    this.id = this.resource.id;
    this.#place = { resourceGroupName: foundation.placement.resourceGroupName, accountName: this.resource.name };
  }

  /** Keeps deleted blobs for a week. Not for checkpoints, where it slows the host down. */
  keepDeletedBlobs(): this {
    const policy = { enabled: true, days: RECOVERY_DAYS };
    new storage.BlobServiceProperties(
      this.key,
      {
        ...this.#place,
        blobServicesName: "default",
        deleteRetentionPolicy: policy,
        containerDeleteRetentionPolicy: policy,
      },
      { parent: this.resource },
    );
    return this;
  }

  container(key: string, containerName: string, parent: pulumi.Resource): Store {
    return this.#store(
      key,
      "blob",
      new storage.BlobContainer(key, { ...this.#place, containerName, publicAccess: "None" }, { parent }),
    );
  }

  table(key: string, tableName: string, parent: pulumi.Resource): Store {
    return this.#store(key, "table", new storage.Table(key, { ...this.#place, tableName }, { parent }));
  }

  queue(key: string, queueName: string, parent: pulumi.Resource): Store {
    return this.#store(key, "queue", new storage.Queue(key, { ...this.#place, queueName }, { parent }));
  }

  serviceUrl(service: "blob" | "table" | "queue"): pulumi.Output<string> {
    return this.resource.primaryEndpoints.apply((endpoints) => endpoints[service].replace(/\/$/, ""));
  }

  #store(key: string, service: "blob" | "table" | "queue", { id, name }: Pick<Store, "id" | "name">): Store {
    return { key, id, name, url: pulumi.interpolate`${this.serviceUrl(service)}/${name}` };
  }
}
