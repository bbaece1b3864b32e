import type { z } from "zod";
import { list, mapOr, section } from "./collections";
import { choice, matching, reportTo } from "./fields";

/** The zone that each kind of private endpoint is registered in. */
export const DNS_ZONES = {
  blob: "privatelink.blob.core.windows.net",
  queue: "privatelink.queue.core.windows.net",
  table: "privatelink.table.core.windows.net",
  namespace: "privatelink.servicebus.windows.net",
  topic: "privatelink.eventgrid.azure.net",
} as const;

export type EndpointKind = keyof typeof DNS_ZONES;

const IN_NETWORK = String.raw`^/subscriptions/[^/\s]+/resourceGroups/[^/\s]+/providers/Microsoft\.Network`;

const subnet = matching(
  new RegExp(String.raw`${IN_NETWORK}/virtualNetworks/[^/\s]+/subnets/[^/\s]+$`, "i"),
  "Use the resource id of a subnet.",
);

const zone = matching(
  new RegExp(String.raw`${IN_NETWORK}/privateDnsZones/[^/\s]+$`, "i"),
  "Use the resource id of a private DNS zone.",
);

export function zoneAmong(ids: readonly (string | undefined)[], name: string): string | undefined {
  return ids.find((id) => id?.toLowerCase().endsWith(`/${name}`));
}

const own = section(
  {
    appSubnet: subnet.describe("The resource id of a subnet that is delegated to Microsoft.App/environments."),
    endpointSubnet: subnet.describe("The resource id of the subnet for private endpoints."),
    dnsZones: list(zone, 20).optional().meta({
      tsRequired: true,
      description:
        "The private DNS zones for blobs, queues, tables, Service Bus and Event Grid, or none if an Azure Policy registers endpoints.",
    }),
  },
  { title: "NetworkOptions" },
).transform(({ appSubnet, endpointSubnet, dnsZones }, context) => {
  const report = reportTo(context);
  if (appSubnet.toLowerCase() === endpointSubnet.toLowerCase())
    report(["endpointSubnet"], "is the same as appSubnet, which can hold nothing else. Use another subnet.");
  const missing = Object.values(DNS_ZONES).filter((name) => !zoneAmong(dnsZones ?? [], name));
  if (dnsZones?.length !== 0 && missing.length > 0)
    report(
      ["dnsZones"],
      `lacks ${missing.join(", ")}. List their ids, or use [] if an Azure Policy registers your private endpoints.`,
    );
  return { appSubnet, endpointSubnet, dnsZones: dnsZones ?? [] };
});

export type OwnNetwork = z.output<typeof own>;

export const network = mapOr(choice("public", "private"), own);
