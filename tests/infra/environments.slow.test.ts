import { join } from "node:path";
import { roleName } from "../../infra/facts/roles";
import { CODE_DEPLOYMENT, CREATION_TIME, TYPES } from "../../tools/plan/arm/kinds";
import { nodesOf } from "../../tools/plan/graph";
import { planStack } from "../../tools/plan/plan";
import { readStackFile } from "../../tools/plan/stack-file";
import { violationsOf } from "../../tools/plan/violations";
import { expectGolden } from "../helpers/golden";
import { planOf, ROOT } from "../helpers/project";
import { THEIRS } from "../helpers/theirs";

const names = (nodes) => nodes.map(({ name }) => name).sort();
const rolesOf = (plan, principalId) =>
  nodesOf(plan, TYPES.roleAssignment)
    .filter(({ inputs }) => inputs.principalId === principalId)
    .map(
      ({ inputs }) =>
        `${roleName(inputs.roleDefinitionId.slice(-36)) ?? "switch"} ${inputs.scope.split("/").at(-2)} ${inputs.principalType}`,
    )
    .sort();

describe("the prod stack", () => {
  const [PRODUCER, OPERATOR] = ["a", "b"].map((digit) => THEIRS.principal.replace("1", digit));
  let file, plan;
  beforeAll(async () => {
    const shipped = readStackFile(join(ROOT, "Pulumi.prod.yaml"));
    file = {
      ...shipped,
      config: { ...shipped.config, "switchyard:producers": [PRODUCER], "switchyard:operators": OPERATOR.toUpperCase() },
    };
    plan = await planStack(file);
  });

  test("passes every policy", () => expect(violationsOf(plan, file)).toEqual([]));

  test("protects exactly what holds data, under these names", () => {
    const lines = plan.resources
      .filter(({ protect }) => protect)
      .map(({ type, name, outputs }) => `${type}::${name} ${outputs.name ?? ""}`.trim());
    expectGolden("protected.txt", `${lines.sort().join("\n")}\n`);
  });

  test("makes no store or app of a tier or consumer before its guard has passed", () => {
    const owned = plan.resources.filter(
      ({ type, name, protect }) =>
        /^(messages-tier|events-consumer)-/.test(name) && (protect || type === "switchyard:index:FunctionApp"),
    );
    const unguarded = owned.filter(
      ({ dependencies }) => !dependencies.some((urn) => /ChangeGuard::(messages-tiers|events-consumers)$/.test(urn)),
    );
    expect(owned).toHaveLength(11);
    expect(names(unguarded)).toEqual([]);
  });

  test("is Premium, and spread over zones but for its timers", () => {
    for (const type of [TYPES.serviceBus, TYPES.eventHubs])
      expect(nodesOf(plan, type)).toMatchObject([{ inputs: { sku: { name: "Premium" }, zoneRedundant: true } }]);
    expect(new Set(nodesOf(plan, TYPES.account).map(({ inputs }) => inputs.sku.name))).toEqual(
      new Set(["Standard_ZRS"]),
    );
    expect(names(nodesOf(plan, TYPES.plan).filter(({ inputs }) => !inputs.zoneRedundant))).toEqual([
      "events-stream-watcher",
      "messages-queue-watcher",
    ]);
  });

  test("every address in an app's settings is open, or has an endpoint with its name in a linked zone, before the app", () => {
    const sites = nodesOf(plan, TYPES.site);
    const services = [TYPES.account, TYPES.serviceBus, TYPES.eventHubs, TYPES.gridTopic].flatMap((type) =>
      nodesOf(plan, type),
    );
    const reached = new Set();
    for (const site of sites) {
      expect(site.inputs.virtualNetworkSubnetId).toBe(
        nodesOf(plan, TYPES.subnet).find(({ inputs }) => inputs.delegations).id,
      );
      const text = JSON.stringify(site.inputs).replace(/__accountName","value":"(\w+)/, " $1.blob.core.windows.net");
      for (const [, name, domain] of text.matchAll(
        /([a-z0-9-]+)\.(?:region-1\.)?((?:\w+\.core|servicebus)\.windows\.net|eventgrid\.azure\.net)/g,
      )) {
        const service = services.find(({ azureName }) => azureName === name);
        if (service.inputs.publicNetworkAccess !== "Disabled") continue;
        const zone = nodesOf(plan, TYPES.zone).find(({ azureName }) => azureName === `privatelink.${domain}`);
        const [group] = nodesOf(plan, TYPES.endpoint)
          .filter(({ inputs }) => inputs.privateLinkServiceConnections[0].privateLinkServiceId === service.id)
          .flatMap(({ id }) => nodesOf(plan, TYPES.zoneGroup, id))
          .filter(({ inputs }) => inputs.privateDnsZoneConfigs[0].privateDnsZoneId === zone.id);
        expect(site.dependencies).toEqual(
          expect.arrayContaining([group.urn, nodesOf(plan, TYPES.zoneLink, zone.id)[0].urn]),
        );
        reached.add(group.name);
      }
    }
    expect([...reached].sort()).toEqual(names(nodesOf(plan, TYPES.endpoint)));
  });

  test("the workflows and the deployment can reach what they need, and only tables are on the internet", () => {
    const [open, ...others] = nodesOf(plan, TYPES.account).filter(({ inputs }) => !inputs.publicNetworkAccess);
    const tables = nodesOf(plan, TYPES.workflow).flatMap(({ inputs }) => inputs.parameters.table?.value ?? []);
    expect(others).toEqual([]);
    expect(new Set(tables.map((url) => new URL(url).hostname.split(".")[0]))).toEqual(new Set([open.azureName]));
    expect([TYPES.container, TYPES.queue].flatMap((type) => nodesOf(plan, type, open.id))).toEqual([]);
    expect(nodesOf(plan, TYPES.site).filter(({ inputs }) => inputs.publicNetworkAccess)).toEqual([]);
    expect(nodesOf(plan, CODE_DEPLOYMENT)).toHaveLength(5);
  });

  test("a new watcher has half an hour from its first deployment before its silence is an alert", () => {
    const rules = nodesOf(plan, TYPES.queryRule).filter(({ name }) => name.endsWith("-silent"));
    expect(rules).toHaveLength(2);
    for (const { name, inputs, dependencies } of rules) {
      const creationTime = nodesOf(plan, CREATION_TIME).find(({ urn }) => dependencies.includes(urn));
      const code = nodesOf(plan, CODE_DEPLOYMENT).find((each) => `${each.name}-silent` === name);
      expect(creationTime.outputs.time).toEqual("2000-01-01T00:00:00.000Z");
      expect(creationTime.dependencies).toEqual([code.urn]);
      expect(inputs.criteria.allOf[0].query).toMatch(/runs > 0 or now\(\) < datetime\(2000-01-01T00:30:00.000Z\)$/);
    }
  });

  test("producers may send, once every rule exists, and operators may mend", () => {
    expect(rolesOf(plan, PRODUCER)).toEqual([
      "Azure Event Hubs Data Sender eventhubs ServicePrincipal",
      "Azure Service Bus Data Sender topics ServicePrincipal",
    ]);
    const sending = nodesOf(plan, TYPES.roleAssignment).find(
      ({ inputs }) => inputs.principalId === PRODUCER && inputs.scope.includes("/topics/"),
    );
    expect(sending.dependencies).toEqual(expect.arrayContaining(nodesOf(plan, TYPES.rule).map(({ urn }) => urn)));
    expectGolden("operator-roles.txt", `${rolesOf(plan, OPERATOR).join("\n").replaceAll(" undefined", "")}\n`);
  });
});

test("two stacks in one resource group and network share no name", async () => {
  const config = {
    tiers: ["high"],
    stream: { consumers: ["orders"] },
    sku: "premium",
    resourceGroup: "rg-theirs",
    network: THEIRS.network,
    notify: "a@example.com",
    mailFrom: "b@example.com",
  };
  const plans = await Promise.all(["production-eu", "production-us"].map((stack) => planOf(config, {}, stack)));
  const [first, second] = plans.map((plan) => [
    ...plan.resources.filter(({ type }) => type.startsWith("azure-native:")).map(({ id }) => id),
    nodesOf(plan, TYPES.roleDefinition)[0].inputs.roleName,
    /-Name (\S+)/.exec(plan.outputs.mailboxGrant)[1],
  ]);
  expect(first.filter((name) => second.includes(name))).toEqual([]);
  expect([TYPES.resourceGroup, TYPES.network, TYPES.zone].flatMap((type) => nodesOf(plans[0], type))).toEqual([]);
  expect(nodesOf(plans[0], TYPES.zoneGroup)).toHaveLength(8);
});

const TIERS = ["high", { name: "low", promoteAfter: "1m" }, { name: "old", draining: true }];

describe("a stack with dedicated apps, a sender and another team's hub", () => {
  const stream = { existing: THEIRS.hub, retention: "30d", consumers: [{ name: "orders", group: "$Default" }] };
  let plan;
  beforeAll(async () => {
    plan = await planOf({
      tiers: TIERS,
      sender: true,
      stream,
      producers: THEIRS.principal,
      operators: THEIRS.principal,
    });
  });

  test("passes every policy", () => expect(violationsOf(plan, { config: {} })).toEqual([]));

  test("with its group given, nothing is made on that hub, and the owner is told what to grant", () => {
    expect(
      plan.resources.filter(({ id, type }) => id.includes("Microsoft.EventHub") || type.startsWith("pulumi:providers")),
    ).toEqual([]);
    const { ownerGrant, consumers, ...address } = plan.outputs.events;
    expect(address).toMatchObject({
      fullyQualifiedNamespace: "sales-events.servicebus.windows.net",
      hub: "orders",
      hubId: THEIRS.hub,
    });
    expect(ownerGrant.split("\n")).toEqual([
      `az role assignment create --role "Azure Event Hubs Data Receiver" --assignee-principal-type ServicePrincipal --assignee-object-id ${consumers.orders.identity.principalId} --scope "${THEIRS.hub}"`,
      expect.stringContaining(
        nodesOf(plan, TYPES.identity).find(({ name }) => name.endsWith("stream-watcher")).outputs.principalId,
      ),
    ]);
  });
});

test("a stack with a strict pool passes every policy", async () => {
  expect(violationsOf(await planOf({ tiers: TIERS, scheduling: "strict" }), { config: {} })).toEqual([]);
});
