/** Someone else's Pulumi program, which uses the components. */
import { RandomString } from "@pulumi/random";
import { EventStream, Foundation, PriorityQueue } from "../../infra/components";

const { result } = new RandomString("theirs", { length: 4 });
const roles = [{ role: "Reader", scope: result.apply((name) => `/subscriptions/other/resourceGroups/${name}`) }];
new PriorityQueue("alone", { tiers: [{ name: "express", env: { NAME: result }, roles }] });

const foundation = new Foundation("shared", { tags: { team: "orders" } });
new PriorityQueue("orders", { foundation, tiers: ["express"] });
new EventStream("orders", { foundation, consumers: ["express"] });
