import type * as pulumi from "@pulumi/pulumi";
import type { Foundation } from "./foundation";

interface Broker {
  readonly sku: { name: "Standard" | "Premium"; tier: "Standard" | "Premium"; capacity?: number };
  readonly disableLocalAuth: boolean;
  readonly minimumTlsVersion: string;
  readonly zoneRedundant?: boolean;
  readonly publicNetworkAccess: string;
}

/** What a Service Bus and an Event Hubs namespace have in common. */
export function brokerArgs({ config, zoneRedundant, publicNetworkAccess }: Foundation): Broker {
  return {
    sku:
      config.sku === "premium"
        ? { name: "Premium", tier: "Premium", capacity: 1 }
        : { name: "Standard", tier: "Standard" },
    disableLocalAuth: true,
    minimumTlsVersion: "1.2",
    ...(zoneRedundant && { zoneRedundant }),
    publicNetworkAccess,
  };
}

export function brokerOptions(foundation: Foundation): pulumi.CustomResourceOptions {
  // Azure sets these by itself.
  return { ...foundation.protection(), ignoreChanges: ["zoneRedundant", "privateEndpointConnections"] };
}
