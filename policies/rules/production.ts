/** What a production stack needs. A stack that protects any resource is taken to be one. */
import { TYPES } from "../../infra/facts/types";
import { eachOf, type Policy } from "../policy";
import { at, type Resource, textAt, UNKNOWN } from "../resource";
import { azureNameOf, type Stack } from "../stack";

const ALERTS = [TYPES.queryRule, TYPES.metricAlert, "azure-native:monitor:ActivityLogAlert"];

function isFilled(value: unknown): boolean {
  return value === UNKNOWN || (Array.isArray(value) && value.length > 0);
}

function notifies(resource: Resource, stack: Stack): boolean {
  if (resource.type === TYPES.workflow) return at(resource, "definition.parameters.webhook") !== undefined;
  if (resource.type === TYPES.actionGroup)
    return Object.entries(resource.props).some(([key, value]) => key.endsWith("Receivers") && isFilled(value));
  // Through an action group of another stack's.
  const actions = at(resource, resource.type === TYPES.metricAlert ? "actions" : "actions.actionGroups");
  return ALERTS.includes(resource.type) && isFilled(actions) && stack.all(TYPES.actionGroup).length === 0;
}

export const PRODUCTION_POLICIES: readonly Policy[] = [
  {
    name: "protected-stack-notifies",
    level: "mandatory",
    reason: "An open breaker or a growing backlog that nobody hears of ends in lost work.",
    stack(stack) {
      const [resource] = stack.all(TYPES.serviceBus, TYPES.eventHubs, TYPES.account).filter(({ protect }) => protect);
      if (!resource || stack.resources.some((each) => notifies(each, stack))) return [];
      const message = "is protected, but its stack tells nobody of trouble. Set notify, alertWebhook or actionGroups.";
      return [{ resource, message }];
    },
  },
  {
    name: "protected-is-zone-redundant",
    level: "advisory",
    reason: "What is worth protecting from a typo is worth protecting from the loss of one data centre.",
    resource(resource) {
      const sku = textAt(resource, "sku.name");
      const local = resource.protect && resource.type === TYPES.account && sku && !sku.endsWith("zrs");
      return local ? ["is kept in one zone. In a new stack set zoneRedundant, or use the SKU Standard_ZRS."] : [];
    },
  },
  {
    name: "deleted-blobs-kept",
    level: "advisory",
    reason: "Without soft delete, a wrong command cannot be undone.",
    stack: eachOf(TYPES.account, (account, stack) => {
      // The Functions host's own blobs change all the time, and are better without soft delete.
      const isHosts = (container: Resource): boolean => azureNameOf(container)?.startsWith("azure-webjobs") ?? false;
      if (stack.children(account, TYPES.container).every(isHosts)) return undefined;
      const keeps = (service: Resource): unknown =>
        at(service, "deleteRetentionPolicy.enabled") && at(service, "containerDeleteRetentionPolicy.enabled");
      if (stack.children(account, TYPES.blobService).some(keeps)) return undefined;
      return "forgets deleted blobs at once. Enable deleteRetentionPolicy and containerDeleteRetentionPolicy in its BlobServiceProperties.";
    }),
  },
  {
    name: "premium-bus-audited",
    level: "advisory",
    reason: "Premium can record who connects, but only if it is told where.",
    stack: eachOf(TYPES.serviceBus, (namespace, stack) => {
      if (textAt(namespace, "sku.name") !== "premium") return undefined;
      const isAudited = stack.all(TYPES.diagnostics).some((each) => stack.target(each, "resourceUri") === namespace);
      return isAudited ? undefined : "keeps no audit log. Add a DiagnosticSetting for RuntimeAuditLogs.";
    }),
  },
];
