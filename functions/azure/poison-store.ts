import { buffer } from "node:stream/consumers";
import type { ContainerClient } from "@azure/storage-blob";
import { type PoisonRecord, recordName } from "../contract/poison";
import type { PoisonSink } from "../runtime/ports";
import { bounded, unless } from "./requests";

export interface StoredRecord {
  readonly name: string;
  readonly etag: string | undefined;
  readonly record: PoisonRecord;
}

/** One app's poison container. Nothing in it expires. */
export class PoisonStore implements PoisonSink {
  constructor(private readonly container: ContainerClient) {}

  async put(record: PoisonRecord): Promise<void> {
    const content = Buffer.from(JSON.stringify(record));
    const { name, message } = record.error;
    // Enough to list and group records without opening them. Metadata must be ASCII.
    const error = encodeURIComponent(`${name}: ${message}`.slice(0, 200).toWellFormed());
    await this.container.getBlockBlobClient(recordName(record)).upload(content, content.length, {
      blobHTTPHeaders: { blobContentType: "application/json" },
      metadata: { version: String(record.version), reason: record.reason, error },
      ...bounded(),
    });
  }

  async get(name: string): Promise<StoredRecord | undefined> {
    const blob = await unless(["BlobNotFound"], this.container.getBlobClient(name).download(0, undefined, bounded()));
    if (!blob?.readableStreamBody) return undefined;
    return {
      name,
      etag: blob.etag,
      record: JSON.parse((await buffer(blob.readableStreamBody)).toString()) as PoisonRecord,
    };
  }

  /** Oldest item first. Strays are in a folder, and so not among them. */
  async *names(): AsyncGenerator<string> {
    for await (const entry of this.container.listBlobsByHierarchy("/")) if (entry.kind === "blob") yield entry.name;
  }

  async hasRecords(): Promise<boolean> {
    return !(await this.names().next()).done;
  }

  /** Leaves a record that was written again since it was read: its item has failed once more. */
  async remove({ name, etag }: StoredRecord): Promise<void> {
    await unless(
      ["BlobNotFound", "ConditionNotMet"],
      this.container.getBlobClient(name).delete({ conditions: { ifMatch: etag }, ...bounded() }),
    );
  }
}
