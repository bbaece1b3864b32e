import { TYPES } from "../../infra/facts/types";
import { roleName } from "../../infra/facts/roles";
import { APP_SETTINGS, configurationOf, roleOf, settingsIn } from "../apps";
import { eachOf, type Policy } from "../policy";
import { at, listAt, type Resource, textAt, UNKNOWN } from "../resource";
import type { Stack } from "../stack";

const KEY =
  /\b(AccountKey|SharedAccessKey|SharedAccessSignature|AccessKey|Password|Pwd)\s*=|[?&]sig=|:\/\/[^/@\s:]*:[^/@\s]+@/i;
// These are connection strings by definition, even while their value is unknown.
const KEYED_SETTING = /^(AzureWebJobsStorage|AzureWebJobsDashboard|WEBSITE_CONTENTAZUREFILECONNECTIONSTRING)$/i;

const OVERPOWERED: Readonly<Record<string, string>> = {
  "8e3af657-a8ff-443c-a75c-2fe8c4bcb635": "Owner",
  "b24988ac-6180-42a0-ab88-20f7382dd24c": "Contributor",
  "18d7d88d-d35e-4fb5-a5c3-7773c20a72d9": "User Access Administrator",
  "f58310d9-a9f6-439a-9e8d-f62e7b41a168": "Role Based Access Control Administrator",
  "090c5cfd-751d-490a-894a-3ce6f1109419": "Azure Service Bus Data Owner",
  "f526a384-b230-433a-b45c-95f59c4a2dec": "Azure Event Hubs Data Owner",
};

const CLOSABLE: readonly string[] = [TYPES.serviceBus, TYPES.eventHubs, TYPES.gridTopic, TYPES.account];

const WIDE_SCOPES = {
  subscription: /^\/(subscriptions\/[^/]+|providers\/microsoft\.management\/.*)?\/?$/,
  "resource group": /^\/subscriptions\/[^/]+\/resourcegroups\/[^/]+\/?$/,
  namespace: /\/microsoft\.(servicebus|eventhub)\/namespaces\/[^/]+$/,
  "storage account": /\/microsoft\.storage\/storageaccounts\/[^/]+$/,
};

function tooWide(grant: Resource, stack: Stack): string | undefined {
  const guid = roleOf(grant) ?? "";
  const overpowered = OVERPOWERED[guid];
  if (overpowered) return `grants ${overpowered}, which can change what it is on. Use a sender, receiver or data role.`;

  const id = textAt(grant, "scope");
  const [scope] = Object.entries(WIDE_SCOPES).find(([, pattern]) => id && pattern.test(id)) ?? [];
  const role = roleName(guid);
  // Reader opens no data, and a role that is not known here may have no narrower scope.
  if (!id || !scope || !role || role === "Reader") return undefined;
  if (scope === "storage account" && stack.all(TYPES.site).some((site) => mayHostIn(site, id, stack))) return undefined;
  return `grants ${role} on a whole ${scope}. Scope it to the topic, subscription, hub, container, table or queue in use.`;
}

/** The Functions host needs the whole of its own account. */
function mayHostIn(site: Resource, accountId: string, stack: Stack): boolean {
  const name = accountId.slice(accountId.lastIndexOf("/") + 1);
  return configurationOf(site, stack).some(
    (each) =>
      at(each, "siteConfig.appSettings") === UNKNOWN ||
      settingsIn(each).some(
        ([key, value]) =>
          /^AzureWebJobsStorage__(accountName|blobServiceUri)$/i.test(key) &&
          (typeof value !== "string" || value.toLowerCase().replace("https://", "").split(".")[0] === name),
      ),
  );
}

export const ACCESS_POLICIES: readonly Policy[] = [
  {
    name: "no-keys-in-settings",
    level: "mandatory",
    reason: "Whoever can read an app's settings would have the key, and nobody rotates it.",
    resource(resource) {
      if (resource.type !== TYPES.site && resource.type !== APP_SETTINGS) return [];
      const connectionStrings = listAt(resource, "siteConfig.connectionStrings").map(
        (each) => [String(at(each, "name")), at(each, "connectionString")] as const,
      );
      return [...settingsIn(resource), ...connectionStrings]
        .filter(([name, value]) => (typeof value === "string" ? KEY.test(value) : KEYED_SETTING.test(name)))
        .map(([name]) => `has a key or a password in ${name}. Use the app's identity, or a Key Vault reference.`);
    },
  },
  {
    name: "narrow-roles",
    level: "mandatory",
    reason: "One compromised app should open only its own work.",
    stack: eachOf(TYPES.roleAssignment, tooWide),
  },
  {
    name: "private-means-closed",
    level: "mandatory",
    reason: "A private endpoint adds a way in, and closes none.",
    stack(stack) {
      const targets = stack
        .all(TYPES.endpoint)
        .flatMap((endpoint) => stack.target(endpoint, "privateLinkServiceConnections.0.privateLinkServiceId") ?? []);
      return [...new Set(targets)]
        .filter(({ type }) => CLOSABLE.includes(type))
        .filter((target) => !["Disabled", UNKNOWN].includes(at(target, "publicNetworkAccess") as string))
        .filter((target) => !["Deny", UNKNOWN].includes(at(target, "networkRuleSet.defaultAction") as string))
        .map((resource) => ({
          resource,
          message: 'has a private endpoint, but is open to the internet too. Set publicNetworkAccess to "Disabled".',
        }));
    },
  },
];
