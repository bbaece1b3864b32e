import type { ContainerClient } from "@azure/storage-blob";
import { bounded, unless } from "./requests";

export interface PartitionAddress {
  readonly fullyQualifiedNamespace: string;
  readonly hub: string;
  readonly group: string;
  readonly partitionId: string;
}

/** Where the Functions host keeps a checkpoint (azure-sdk-for-net, BlobCheckpointStoreInternal). */
export function checkpointName({ fullyQualifiedNamespace, hub, group, partitionId }: PartitionAddress): string {
  return `${fullyQualifiedNamespace}/${hub}/${group}/checkpoint/${partitionId}`.toLowerCase();
}

export async function readCheckpoint(
  container: ContainerClient,
  address: PartitionAddress,
): Promise<number | undefined> {
  const blob = await unless(
    ["BlobNotFound"],
    container.getBlobClient(checkpointName(address)).getProperties(bounded()),
  );
  const sequenceNumber = blob?.metadata?.sequencenumber;
  return sequenceNumber === undefined ? undefined : Number(sequenceNumber);
}
