import { revealed } from "../../tools/plan/secrets";
import { pathInputs } from "../../tools/plan/arm/arm";
import { KINDS } from "../../tools/plan/arm/kinds";

const BESIDE_PROPERTIES = ["sku", "kind", "identity", "tags", "location"];
// Where Pulumi's name for a property is not Azure's.
const RENAMED = {
  enableHttpsTrafficOnly: "supportsHttpsTrafficOnly",
  networkRuleSet: "networkAcls",
};

/** A plan in the shape of an ARM template, for scanners that read those. It is not for deploying. */
export function templateOf({ resources }) {
  const declared = resources.filter(({ type, external }) => type in KINDS && !external);
  return {
    $schema: "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#",
    contentVersion: "1.0.0.0",
    resources: declared.map(({ type, id, inputs }) => {
      const [provider = "", ...path] = id.split("/providers/").at(-1)?.split("/") ?? [];
      const entries = Object.entries(revealed(inputs));
      const properties = entries.filter(([key]) => ![...BESIDE_PROPERTIES, ...pathInputs(type)].includes(key));
      return {
        type: [provider, ...path.filter((_part, index) => index % 2 === 0)].join("/"),
        apiVersion: "2024-01-01",
        name: path.filter((_part, index) => index % 2 === 1).join("/"),
        ...Object.fromEntries(entries.filter(([key]) => BESIDE_PROPERTIES.includes(key))),
        properties: Object.fromEntries(properties.map(([key, value]) => [RENAMED[key] ?? key, value])),
      };
    }),
  };
}
