/** The least that a consumer can be: the same trigger and the same call, with nothing around it. */
import { app } from "@azure/functions";
import { CONNECTIONS, SETTINGS } from "../../functions/contract/settings";

const { hub, group } = JSON.parse(process.env[SETTINGS]);

app.eventHub("main", {
  connection: CONNECTIONS.eventHubs,
  eventHubName: hub,
  consumerGroup: group,
  cardinality: "many",
  dataType: "binary",
  async handler(bodies) {
    for (const body of bodies) await (await fetch(process.env.DOWNSTREAM_URL, { method: "POST", body })).arrayBuffer();
  },
});
