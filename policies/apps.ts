/** What a function app reads from, and with which roles, as far as its settings and their sources show. */
import { TYPES } from "../infra/facts/types";
import { TICKETS } from "../functions/contract/routing";
import { type PoolSettings, SETTINGS } from "../functions/contract/settings";
import { at, listAt, type Props, type Resource, textAt } from "./resource";
import { azureNameOf, type Stack } from "./stack";

export const APP_SETTINGS = "azure-native:web:WebAppApplicationSettings";

export interface Trigger {
  readonly kind: "subscription" | "group";
  /** As in "orders/billing". */
  readonly path: string;
  /** The same for two triggers that read the same thing; undefined if its namespace is not known. */
  readonly key: Resource | string | undefined;
  /** The subscription, or the group's hub, if it is in this stack. */
  readonly scope?: Resource | undefined;
  /** Its namespace is in this stack, and has no such thing. */
  readonly missing: boolean;
}

const LEVELS = {
  subscription: [TYPES.serviceBus, TYPES.topic, TYPES.subscription],
  group: [TYPES.eventHubs, TYPES.hub, TYPES.consumerGroup],
} as const;

/** The settings in a site or in a `WebAppApplicationSettings`. A value may be unknown. */
export function settingsIn(resource: Resource): [name: string, value: unknown][] {
  const map = at(resource, "properties");
  if (resource.type === APP_SETTINGS) return typeof map === "object" ? Object.entries(map ?? {}) : [];
  return listAt(resource, "siteConfig.appSettings").flatMap((each) => {
    const name = at(each, "name");
    return typeof name === "string" ? [[name, at(each, "value")] as const] : [];
  });
}

/** What Switchyard tells the runtime in this site, if it is one of ours and that is known. */
export function runtimeSettingsOf(site: Resource): Partial<PoolSettings> | undefined {
  const json = settingsIn(site).find(([name]) => name === SETTINGS)?.[1];
  return typeof json === "string" ? (JSON.parse(json) as PoolSettings) : undefined;
}

/** The site and its `WebAppApplicationSettings`. */
export function configurationOf(site: Resource, stack: Stack): Resource[] {
  const isOurs = (each: Resource): boolean =>
    stack.sources(each, "name").includes(site) || (textAt(each, "name") ?? "") === azureNameOf(site);
  return [site, ...stack.all(APP_SETTINGS).filter(isOurs)];
}

/** A trigger is in an app's code, so it is known by the settings that name it: Switchyard's, or ones like `TopicName`. */
export function triggersOf(site: Resource, stack: Stack): Trigger[] {
  const configuration = configurationOf(site, stack);
  const settings = configuration.flatMap(settingsIn);
  const valuesOf = (name: RegExp): string[] =>
    settings.flatMap(([key, value]) => (name.test(key) && typeof value === "string" ? [value] : []));
  const [own] = valuesOf(new RegExp(`^${SETTINGS}$`)).map((json) => JSON.parse(json) as Props);
  const named = own
    ? { subscription: [own.topic, own.scheduling ? TICKETS : own.subscription], group: [own.hub, own.group] }
    : {
        subscription: [/topic_?(name)?$/i, /subscription_?(name)?$/i].map((name) => valuesOf(name)[0]),
        group: [/hub_?(name)?$/i, /consumer_?group_?(name)?$/i].map((name) => valuesOf(name)[0]),
      };
  const namespaces = valuesOf(/__fullyQualifiedNamespace$/i).map((host) => host.toLowerCase().split(".")[0] ?? "");

  return (["subscription", "group"] as const).flatMap((kind) => {
    const entities = configuration
      .flatMap((each) => stack.sources(each))
      .filter(({ type }) => type === LEVELS[kind][2]);
    if (entities.length > 0) return [...new Set(entities)].map((entity) => triggerOn(kind, entity, stack));
    const [outer, inner] = named[kind];
    if (typeof outer !== "string" || typeof inner !== "string") return [];
    return [resolve(kind, namespaces, [outer.toLowerCase(), inner.toLowerCase()], stack)];
  });
}

function triggerOn(kind: Trigger["kind"], entity: Resource, stack: Stack): Trigger {
  const scope = kind === "group" ? stack.parent(entity) : entity;
  return { kind, path: azureNameOf(entity) ?? entity.name, key: entity, scope, missing: false };
}

function resolve(kind: Trigger["kind"], namespaces: string[], [outer, inner]: [string, string], stack: Stack): Trigger {
  const [namespaceType, outerType, innerType] = LEVELS[kind];
  const path = `${outer}/${inner}`;
  const ours = stack.all(namespaceType).filter((each) => namespaces.includes(azureNameOf(each) ?? ""));
  const parents = ours.flatMap((namespace) => stack.children(namespace, outerType));
  const parent = parents.find((each) => azureNameOf(each) === outer);
  const siblings = parent ? stack.children(parent, innerType) : [];
  const entity = siblings.find((each) => azureNameOf(each) === inner);
  if (entity) return { ...triggerOn(kind, entity, stack), path };

  const builtIn = kind === "group" && inner === "$default" && parent;
  const allKnown = ours.length === namespaces.length && [...parents, ...siblings].every(azureNameOf);
  const missing = ours.length > 0 && allKnown && !builtIn;
  const key = namespaces.length > 0 ? `${namespaces.join()}/${path}` : undefined;
  return { kind, path, key, scope: builtIn || undefined, missing };
}

/** Undefined if it has an identity that this stack cannot see, whose roles may then be anywhere. */
export function grantsOf(site: Resource, stack: Stack): Resource[] | undefined {
  const listed = at(site, "identity.userAssignedIdentities");
  const ids: unknown[] = Array.isArray(listed) ? listed : [];
  const identities = new Set([
    ...ids.flatMap((id) => (typeof id === "string" ? (stack.withId(id) ?? []) : [])),
    ...stack.sources(site, "identity"),
  ]);
  if (!textAt(site, "identity.type") || identities.size < ids.length) return undefined;
  const principals = [site, ...identities];
  return stack
    .all(TYPES.roleAssignment)
    .filter(
      (grant) =>
        stack.sources(grant, "principalId").some((source) => principals.includes(source)) ||
        principals.some((principal) => (textAt(principal, "principalId") ?? "") === textAt(grant, "principalId")),
    );
}

/** Undefined if it is not known yet. */
export function roleOf(grant: Resource): string | undefined {
  return textAt(grant, "roleDefinitionId")?.slice(-36);
}
