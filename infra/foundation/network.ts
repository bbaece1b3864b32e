import * as network from "@pulumi/azure-native/network";
import * as privatedns from "@pulumi/azure-native/privatedns";
import type * as pulumi from "@pulumi/pulumi";
import { DNS_ZONES, type EndpointKind, type OwnNetwork, zoneAmong } from "../config/network";
import type { GroupScope } from "./group-scope";
import type { RoleScope } from "./grants";
import { SubnetRelease } from "./teardown";

// Flex wants at least a /26 when apps share a subnet.
const RANGES = { network: "10.240.0.0/22", apps: "10.240.0.0/23", endpoints: "10.240.2.0/26" };

/** The subnets that the apps and the private endpoints are in, and the zones that name the endpoints. */
export class PrivateNetwork {
  readonly appSubnet: pulumi.Input<string>;
  /**
   * What the next app waits for. It cannot reach even its code until the endpoints and their DNS names exist. And only one
   * app at a time can join or leave a subnet, so it waits for every earlier app, which keeps the order if one is removed.
   */
  readonly beforeNextApp: pulumi.Resource[] = [];
  readonly #endpoints: pulumi.Resource[] = [];
  readonly #endpointSubnet: pulumi.Input<string>;
  readonly #zoneFor: (kind: EndpointKind) => pulumi.Input<string> | undefined;

  constructor(
    private readonly scope: GroupScope,
    given: OwnNetwork | "private",
  ) {
    if (given !== "private") {
      this.appSubnet = given.appSubnet;
      this.#endpointSubnet = given.endpointSubnet;
      this.#zoneFor = (kind) => zoneAmong(given.dnsZones, DNS_ZONES[kind]);
      return;
    }
    const { key, placement } = scope;
    const vnet = new network.VirtualNetwork(
      key,
      {
        ...placement,
        virtualNetworkName: scope.nameFor("network", key),
        addressSpace: { addressPrefixes: [RANGES.network] },
      },
      // A refresh copies the subnets into its inputs.
      { parent: scope.component, ignoreChanges: ["subnets"] },
    );
    const path = { resourceGroupName: placement.resourceGroupName, virtualNetworkName: vnet.name };
    const apps = new network.Subnet(
      `${key}-apps`,
      {
        ...path,
        subnetName: "apps",
        addressPrefix: RANGES.apps,
        delegations: [{ name: "flex", serviceName: "Microsoft.App/environments" }],
      },
      { parent: vnet },
    );
    const endpoints = new network.Subnet(
      `${key}-endpoints`,
      { ...path, subnetName: "endpoints", addressPrefix: RANGES.endpoints },
      // Azure makes one change to a network at a time.
      { parent: vnet, dependsOn: [apps] },
    );
    this.appSubnet = apps.id;
    this.#endpointSubnet = endpoints.id;
    this.beforeNextApp.push(new SubnetRelease(`${key}-apps`, apps.id, apps));
    const zones = new Map<EndpointKind, pulumi.Output<string>>();
    this.#zoneFor = (kind) => zones.get(kind) ?? zones.set(kind, this.#declareZone(kind, vnet)).get(kind);
  }

  connect({ key: target, id }: RoleScope, kind: EndpointKind, parent: pulumi.Resource): void {
    const { placement } = this.scope;
    const key = `${target}-${kind}`;
    const endpoint = new network.PrivateEndpoint(
      key,
      {
        ...placement,
        privateEndpointName: this.scope.nameFor("endpoint", key),
        subnet: { id: this.#endpointSubnet },
        privateLinkServiceConnections: [{ name: kind, privateLinkServiceId: id, groupIds: [kind] }],
      },
      // Azure cannot move one to another subnet, and fails those that it makes together on one subnet or account.
      { parent, replaceOnChanges: ["subnet"], deleteBeforeReplace: true, dependsOn: [...this.#endpoints] },
    );
    this.#endpoints.push(endpoint);
    this.beforeNextApp.push(endpoint);
    const privateDnsZoneId = this.#zoneFor(kind);
    if (!privateDnsZoneId) return;
    this.beforeNextApp.push(
      new network.PrivateDnsZoneGroup(
        key,
        {
          resourceGroupName: placement.resourceGroupName,
          privateEndpointName: endpoint.name,
          privateDnsZoneGroupName: "default",
          privateDnsZoneConfigs: [{ name: kind, privateDnsZoneId }],
        },
        { parent: endpoint, replaceWith: [endpoint] },
      ),
    );
  }

  #declareZone(kind: EndpointKind, vnet: network.VirtualNetwork): pulumi.Output<string> {
    const key = `${this.scope.key}-${kind}`;
    const path = { ...this.scope.placement, location: "global" };
    const zone = new privatedns.PrivateZone(key, { ...path, privateZoneName: DNS_ZONES[kind] }, { parent: vnet });
    this.beforeNextApp.push(
      new privatedns.VirtualNetworkLink(
        key,
        {
          ...path,
          privateZoneName: zone.name,
          virtualNetworkLinkName: vnet.name,
          virtualNetwork: { id: vnet.id },
          registrationEnabled: false,
          // Otherwise the zone hides every account and namespace that has a private endpoint in some other network.
          resolutionPolicy: "NxDomainRedirect",
        },
        { parent: zone },
      ),
    );
    return zone.id;
  }
}
