import { DNS_ZONES } from "../../infra/config/network";

const PLATFORM = "/subscriptions/other/resourceGroups/platform/providers";

/** Things that a user has before the stack. */
export const THEIRS = {
  hub: `${PLATFORM}/Microsoft.EventHub/namespaces/Sales-Events/eventhubs/orders`,
  principal: "11111111-2222-3333-4444-555555555555",
  network: {
    appSubnet: `${PLATFORM}/Microsoft.Network/virtualNetworks/spoke/subnets/apps`,
    endpointSubnet: `${PLATFORM}/Microsoft.Network/virtualNetworks/spoke/subnets/endpoints`,
    dnsZones: Object.values(DNS_ZONES).map((zone) => `${PLATFORM}/Microsoft.Network/privateDnsZones/${zone}`),
  },
};
