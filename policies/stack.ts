import { isComponent, TYPES } from "../infra/facts/types";
import { type Resource, textAt } from "./resource";

export interface Declared extends Resource {
  /** By input, the URNs that its value comes from. */
  readonly propertyDependencies: Readonly<Record<string, readonly string[]>>;
}

/** For each type, the input that names it and the type that it is under. */
const NAME_INPUTS: Readonly<Record<string, { readonly input: string; readonly under?: string }>> = {
  [TYPES.resourceGroup]: { input: "resourceGroupName" },
  [TYPES.account]: { input: "accountName" },
  [TYPES.blobService]: { input: "blobServicesName", under: TYPES.account },
  [TYPES.container]: { input: "containerName", under: TYPES.account },
  [TYPES.serviceBus]: { input: "namespaceName" },
  [TYPES.topic]: { input: "topicName", under: TYPES.serviceBus },
  [TYPES.subscription]: { input: "subscriptionName", under: TYPES.topic },
  [TYPES.rule]: { input: "ruleName", under: TYPES.subscription },
  [TYPES.eventHubs]: { input: "namespaceName" },
  [TYPES.hub]: { input: "eventHubName", under: TYPES.eventHubs },
  [TYPES.consumerGroup]: { input: "consumerGroupName", under: TYPES.hub },
};

/** In lower case. Undefined if it is not known yet. */
export function azureNameOf(resource: Resource): string | undefined {
  return textAt(resource, NAME_INPUTS[resource.type]?.input ?? "name") ?? textAt(resource, "name");
}

/** Whether it is one of Switchyard's components or below one. The engine puts every ancestor's type in a URN. */
export function isSwitchyards({ urn }: Pick<Resource, "urn">): boolean {
  return (urn.split("::")[2] ?? "").split("$").some(isComponent);
}

/** What the policies see of a stack. The user's action groups are in it, since they count as notifying and break no rule. */
export function inScope<Each extends Pick<Resource, "type">>(
  all: readonly Each[],
  isOurs: (each: Each) => boolean,
): Each[] {
  return all.filter((each) => isOurs(each) || each.type === TYPES.actionGroup);
}

/** Relates resources by where their inputs come from, which is known in a first preview too, or else by name and id. */
export class Stack {
  readonly #byUrn: ReadonlyMap<string, Declared>;
  readonly #byId: ReadonlyMap<string | undefined, Declared>;

  constructor(readonly resources: readonly Declared[]) {
    this.#byUrn = new Map(resources.map((resource) => [resource.urn, resource]));
    this.#byId = new Map(resources.map((resource) => [textAt(resource, "id") ?? resource.urn, resource]));
  }

  all(...types: string[]): Resource[] {
    return this.resources.filter(({ type }) => types.includes(type));
  }

  /** The resources whose outputs go into one input, or into any. */
  sources({ urn }: Resource, input?: string): Resource[] {
    const dependencies = this.#byUrn.get(urn)?.propertyDependencies ?? {};
    const urns = input ? (dependencies[input] ?? []) : Object.values(dependencies).flat();
    return urns.flatMap((each) => this.#byUrn.get(each) ?? []);
  }

  withId(id: string | undefined): Resource | undefined {
    return this.#byId.get(id?.toLowerCase());
  }

  /** The resource whose id is at `path`. While that is unknown, it may also be the id of something inside this one. */
  target(resource: Resource, path: string): Resource | undefined {
    const id = textAt(resource, path);
    const [only, another] = this.sources(resource, path.split(".")[0]);
    const source = another ? undefined : only;
    if (!id) return source;
    return this.withId(id) ?? (source && id.endsWith(`/${azureNameOf(source) ?? ""}`) ? source : undefined);
  }

  /** The namespace, topic, hub, subscription or account that it is in, if that is in this stack. */
  parent(resource: Resource): Resource | undefined {
    const under = NAME_INPUTS[resource.type]?.under ?? "";
    const source = this.sources(resource, NAME_INPUTS[under]?.input ?? "-").find(({ type }) => type === under);
    return source ?? this.all(under).find((candidate) => this.#isNamedBy(candidate, resource));
  }

  children(parent: Resource, type: string): Resource[] {
    return this.all(type).filter((each) => this.parent(each) === parent);
  }

  #isNamedBy(candidate: Resource, child: Resource): boolean {
    const { input = "", under = "" } = NAME_INPUTS[candidate.type] ?? {};
    const name = textAt(child, input);
    if (!name || name !== azureNameOf(candidate)) return false;
    const above = NAME_INPUTS[under]?.input;
    if (!above) return true;
    const [ours, theirs] = [child, candidate].map((each) => textAt(each, above) ?? this.sources(each, above)[0]);
    return ours === theirs;
  }
}
