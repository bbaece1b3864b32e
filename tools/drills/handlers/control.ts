/** What a team would write without Switchyard: the library's defaults, and a handler that throws when it fails. */
import { app } from "@azure/functions";
import {
  CONNECTIONS,
  type ConsumerSettings,
  SETTINGS,
  type DedicatedSettings,
} from "../../../functions/contract/settings";
import { post } from "../rig/payload";

async function handle(item: unknown): Promise<void> {
  if (typeof item !== "object") throw new Error("not a JSON object");
  await post(item);
}

// Read only for the names of the entities.
const names = JSON.parse(String(process.env[SETTINGS])) as DedicatedSettings | ConsumerSettings;

if ("hub" in names) {
  app.eventHub("main", {
    connection: CONNECTIONS.eventHubs,
    eventHubName: names.hub,
    consumerGroup: names.group,
    cardinality: "many",
    async handler(events) {
      for (const event of events as unknown[]) await handle(event);
    },
  });
} else {
  app.serviceBusTopic("main", {
    connection: CONNECTIONS.serviceBus,
    topicName: names.topic,
    subscriptionName: names.subscription,
    handler: handle,
  });
}
