import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { EventHubProducerClient } from "@azure/event-hubs";
import { ServiceBusClient } from "@azure/service-bus";
import { DEVELOPER } from "../../tools/local/access";
import { raiseBeacon } from "../../tools/local/beacon";
import { operatorView } from "../../tools/local/operator-view";
import { LocalStack } from "../../tools/local/stack";
import { outputsOf } from "../../tools/plan/graph";
import { planStack } from "../../tools/plan/plan";
import { readStackFile } from "../../tools/plan/stack-file";
import { cli, eventually, ROOT, stackFile } from "../helpers/project";

const FILES = { "handler.ts": "export default () => {};" };
const CONFIG = {
  tiers: ["high", "low"],
  handler: "handler.ts",
  stream: { consumers: [{ name: "orders", handler: "handler.ts" }] },
  protect: true,
  notify: ["oncall@example.com"],
};

test("the new apps keep a backlog behind a breaker that 0.2.0 opened, and handle it once that is closed", async () => {
  const row = JSON.parse(readFileSync(join(ROOT, "tests/golden/breaker-v1.json"), "utf8")).rows["breaker/state"];
  const path = stackFile(CONFIG, FILES);
  const stack = new LocalStack(await planStack(readStackFile(path)));
  const run = (...args) => cli(...args, "--local", "--config", path);
  const deploy = stack.deploy.bind(stack);
  stack.deploy = async (plan) => {
    const { storage } = stack.services;
    const { messages, events } = outputsOf(plan);
    for (const { state } of [messages.tiers.high, events.consumers.orders])
      await storage.table(storage.find(state)).createEntity({ partitionKey: "breaker", rowKey: "state", ...row });
    const bus = new ServiceBusClient(stack.addresses.serviceBus);
    const hub = new EventHubProducerClient(stack.addresses.eventHubs, stack.addresses.hub);
    const backlog = Array.from({ length: 20 }, (_, n) => ({ body: n, applicationProperties: { Priority: "High" } }));
    await bus.createSender(stack.addresses.topic).sendMessages(backlog);
    await hub.sendBatch(backlog);
    await Promise.all([bus.close(), hub.close()]);
    return deploy(plan);
  };
  const waiting = async () => {
    const { tiers, consumers } = JSON.parse((await run("status", "--json")).stdout);
    return [tiers[0].backlog, consumers[0].backlog];
  };

  await stack.start();
  try {
    raiseBeacon(path, operatorView(stack.services, DEVELOPER));
    // The apps run, as they do for a while in a deployment, and get time to take their items.
    await setTimeout(5_000);
    expect(await waiting()).toEqual([20, 20]);
    expect((await run("status")).stdout).toContain(row.reason);

    for (const name of ["high", "orders"]) expect(await run("breaker", "close", name)).toMatchObject({ code: 0 });
    await eventually(async () => (await waiting()).every((count) => count === 0));
    expect(JSON.parse((await run("status", "--json")).stdout).problems).toEqual([]);
  } finally {
    await stack.stop();
  }
});
