import * as resources from "@pulumi/azure-native/resources";
import * as web from "@pulumi/azure-native/web";
import * as pulumi from "@pulumi/pulumi";
import * as random from "@pulumi/random";
import { ChangeGuard } from "../changes/guard";
import type { Fixed } from "../changes/violations";
import type { FoundationConfig } from "../config/foundation";
import { azureName, digest, type NameKind, slug, SUFFIX_LENGTH } from "./names";

/** A foundation's resource group, and what every resource in it takes: a name, tags and protection. */
export class GroupScope {
  readonly resourceGroup: { readonly id: pulumi.Output<string>; readonly name: pulumi.Output<string> };
  /** Tells this stack from every other in the tenant. */
  readonly title: pulumi.Output<string>;
  readonly zoneRedundant: boolean;
  readonly publicNetworkAccess: "Enabled" | "Disabled";
  /** Spread into a top-level resource's arguments. */
  readonly placement: { resourceGroupName: pulumi.Output<string>; tags: Record<string, string> };
  readonly #suffix: pulumi.Output<string>;

  constructor(
    readonly key: string,
    readonly config: FoundationConfig,
    /** The `Foundation`, which is the parent of what no queue or stream owns. */
    readonly component: pulumi.Resource,
  ) {
    const child = { parent: component };
    this.zoneRedundant = config.zoneRedundant ?? config.sku === "premium";
    this.publicNetworkAccess = config.network === "public" ? "Enabled" : "Disabled";
    this.#suffix = new random.RandomString(
      `${key}-suffix`,
      { length: SUFFIX_LENGTH, upper: false, special: false },
      // Every name waits for this, and so for the guard.
      { ...child, ...this.protection(), dependsOn: [new ChangeGuard(key, { fixed: this.#fixed() }, component)] },
    ).result;

    const { tags } = config;
    this.title = this.nameFor("resourceGroup", key);
    const group = config.resourceGroup
      ? resources.getResourceGroupOutput({ resourceGroupName: config.resourceGroup }, child)
      : new resources.ResourceGroup(key, { resourceGroupName: this.title, tags }, { ...child, ...this.protection() });
    const trial = this.#declareTrialPlan(group.name);
    this.resourceGroup = { id: group.id, name: pulumi.all([group.name, trial.urn]).apply(([name]) => name) };
    this.placement = { resourceGroupName: this.resourceGroup.name, tags };
  }

  nameFor(kind: NameKind, label: string): pulumi.Output<string> {
    const stack = pulumi.getStack();
    return this.#suffix.apply((suffix) => azureName(kind, stack, label, suffix));
  }

  /** For a resource that holds data. One that is on its way out is never protected, or it could not be removed. */
  protection(leaving = false): { protect?: boolean } {
    return leaving ? { protect: false } : this.config.protect ? { protect: true } : {};
  }

  #fixed(): Fixed[] {
    const { resourceGroup, sku, network } = this.config;
    const location = configuredLocation();
    return [
      { setting: "stack", value: pulumi.getStack() },
      ...(location ? [{ setting: "location", value: location } as const] : []),
      { setting: "resourceGroup", value: resourceGroup?.toLowerCase() ?? "the stack's own" },
      { setting: "sku", value: sku },
      { setting: "zoneRedundant", value: String(this.zoneRedundant) },
      { setting: "network", value: network === "public" ? "public" : "private" },
    ];
  }

  /**
   * An empty plan, which everything else in the group waits for. A region that is closed, or lacks Flex Consumption or
   * its zones, refuses it before anything is made that would tie the stack to those settings.
   */
  #declareTrialPlan(resourceGroupName: pulumi.Input<string>): pulumi.Resource {
    // The settings are in its name, so that a change makes a new plan. Replacing it would also replace all that depends on it.
    const key = `${this.key}-trial-${digest(`${configuredLocation()} ${this.zoneRedundant}`)}`;
    return new web.AppServicePlan(
      key,
      { resourceGroupName, tags: this.config.tags, name: this.nameFor("plan", key), ...flexPlan(this.zoneRedundant) },
      { parent: this.component, deleteBeforeReplace: false },
    );
  }
}

export function flexPlan(
  zoneRedundant: boolean,
): Pick<web.AppServicePlanArgs, "kind" | "reserved" | "sku" | "zoneRedundant"> {
  return {
    kind: "functionapp",
    reserved: true,
    sku: { name: "FC1", tier: "FlexConsumption" },
    ...(zoneRedundant && { zoneRedundant }),
  };
}

function configuredLocation(): string | undefined {
  const location = new pulumi.Config("azure-native").get("location") ?? process.env.ARM_LOCATION;
  return location && slug(location, "");
}
