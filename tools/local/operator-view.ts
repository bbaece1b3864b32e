import { LOCAL_OUTPUTS } from "../../functions/contract/routing";
import { LOGIC_ORIGIN } from "../plan/arm/arm";
import { foundationsOf } from "../plan/components";
import { outputsOf } from "../plan/graph";
import type { Plan } from "../plan/plan";
import { DEVELOPER } from "./access";
import { connectionString } from "./amqp/server";
import type { OperatorView } from "./beacon";
import type { Services } from "./wiring";

export function operatorView(services: Services, principal: string): OperatorView {
  const { plan, access, storage, serviceBus, eventHubs, grids, origin } = services;
  const outputs = outputsOf(plan);
  const pages = [outputs.messages, outputs.events].flatMap((each) =>
    Object.values(each?.foundation.restartPages ?? {}),
  );
  const addresses = [
    ...storage.stores.map((store) => [store.url, storage.signedUrl(store, principal, access)]),
    ...[serviceBus, eventHubs].map((each) => [each?.host, each && connectionString(each.server.port, principal)]),
    ...pages.map((page) => [page, page.replace(LOGIC_ORIGIN, origin)]),
    ...grids.map(({ endpoint, path }) => [endpoint, `${origin}${path}?sig=${principal}`]),
  ];
  return {
    outputs,
    addresses: Object.fromEntries(addresses.filter(([, local]) => local)) as Record<string, string>,
    arm: `${origin}?sig=${principal}`,
  };
}

/** Gives a `QueueOperator` what it would have from `pulumi stack output`, with the stores' local addresses. */
export async function publishOutputs({ storage, access }: Services, plan: Plan): Promise<void> {
  const { messages } = outputsOf(plan);
  if (!messages) return;
  const local = new Map(storage.stores.map((store) => [store.url, storage.signedUrl(store, DEVELOPER, access)]));
  const json = JSON.stringify(messages, (_name, value: unknown) => local.get(value as string) ?? value);
  const container = storage.container({ account: storage.dataAccount, name: LOCAL_OUTPUTS.container });
  await container.createIfNotExists();
  await container.getBlockBlobClient(LOCAL_OUTPUTS.blob).upload(json, Buffer.byteLength(json));
}

/** Whom the commands act as: an operator of the whole stack if it has one, so that a missing role fails here too. */
export function operatorOf(plan: Plan): string {
  const foundations = foundationsOf(outputsOf(plan));
  return (
    foundations[0]?.operators.find((id) => foundations.every(({ operators }) => operators.includes(id))) ?? DEVELOPER
  );
}
