import { LOGIC_ORIGIN } from "../plan/arm/arm";
import { outputsOf } from "../plan/graph";
import { connectionString } from "./amqp/server";
import type { OperatorView } from "./beacon";
import type { Services } from "./wiring";

export function operatorView(services: Services, principal: string): OperatorView {
  const { plan, access, storage, serviceBus, eventHubs, grid, origin } = services;
  const outputs = outputsOf(plan);
  const addresses = [
    ...storage.stores.map((store) => [store.url, storage.signedUrl(store, principal, access)]),
    ...[serviceBus, eventHubs].map((each) => [each?.host, each && connectionString(each.server.port, principal)]),
    ...Object.values(outputs.restartPages).map((page) => [page, page.replace(LOGIC_ORIGIN, origin)]),
    [grid.endpoint, `${origin}/api/events?sig=${principal}`],
  ];
  return {
    outputs,
    addresses: Object.fromEntries(addresses.filter(([, local]) => local)) as Record<string, string>,
    arm: `${origin}?sig=${principal}`,
  };
}
