import * as pulumi from "@pulumi/pulumi";
import { TYPES } from "../facts/types";
import { isMap, nearest } from "../config/fields";

interface Modules {
  applicationinsights: typeof import("@pulumi/azure-native/applicationinsights");
  authorization: typeof import("@pulumi/azure-native/authorization");
  eventgrid: typeof import("@pulumi/azure-native/eventgrid");
  eventhub: typeof import("@pulumi/azure-native/eventhub");
  logic: typeof import("@pulumi/azure-native/logic");
  managedidentity: typeof import("@pulumi/azure-native/managedidentity");
  monitor: typeof import("@pulumi/azure-native/monitor");
  network: typeof import("@pulumi/azure-native/network");
  operationalinsights: typeof import("@pulumi/azure-native/operationalinsights");
  privatedns: typeof import("@pulumi/azure-native/privatedns");
  resources: typeof import("@pulumi/azure-native/resources");
  servicebus: typeof import("@pulumi/azure-native/servicebus");
  storage: typeof import("@pulumi/azure-native/storage");
  web: typeof import("@pulumi/azure-native/web");
}

/** The arguments of the class that a type's token names, as in "azure-native:web:WebApp". */
type ArgsOf<Token> = Token extends `azure-native:${infer Module extends keyof Modules}:${infer Class}`
  ? Modules[Module] extends Record<Class, new (name: string, args: infer Args) => unknown>
    ? NonNullable<Args>
    : never
  : never;

type ArgsByKind = { [Kind in keyof typeof TYPES]: ArgsOf<(typeof TYPES)[Kind]> };

type Changes<Value> = Value extends pulumi.OutputInstance<unknown> | Promise<unknown> | readonly unknown[]
  ? Value
  : { readonly [Key in keyof Value]?: Changes<Value[Key]> };

/**
 * By kind of resource, changes to its arguments, or a function of its name in the program that returns them.
 * Maps are merged at every depth, and lists are replaced.
 *
 * @example { eventHubs: { sku: { capacity: 4 } }, site: (name) => (name.endsWith("high") ? { tags: { tier: "1" } } : {}) }
 */
export type Transform = {
  readonly [Kind in keyof typeof TYPES]?:
    Changes<ArgsByKind[Kind]> | ((name: string) => Changes<ArgsByKind[Kind]> | undefined);
};

export interface TransformOptions {
  /** Changes to any of its resources. The policies still judge the result. */
  readonly transform?: Transform;
}

const RETENTION = ["retentionDescription", "messageRetentionInDays"];

/** A component's options, so that every resource under it is changed. */
export function transforming(
  transform: Transform = {},
  opts: pulumi.ComponentResourceOptions = {},
): pulumi.ComponentResourceOptions {
  const byType = new Map(
    Object.entries(transform).map(([kind, changes]): [string, unknown] => {
      if (!(kind in TYPES))
        throw new pulumi.RunError(`transform.${kind} is no kind of resource. ${nearest(kind, Object.keys(TYPES))}`);
      return [TYPES[kind as keyof typeof TYPES], changes];
    }),
  );
  const transformation: pulumi.ResourceTransformation = ({ type, name, props, opts: own }) => {
    const given = byType.get(type);
    const changes = typeof given === "function" ? (given as (name: string) => unknown)(name) : given;
    if (type === TYPES.hub && isMap(changes) && RETENTION.some((key) => key in changes))
      throw new pulumi.RunError(
        "transform.hub changes the retention, which alerts and notices would not know of. Set the stream's retention.",
      );
    return changes ? { props: merged(props, changes) as pulumi.Inputs, opts: own } : undefined;
  };
  return pulumi.mergeOptions(opts, { transformations: [transformation] });
}

function merged(base: unknown, changes: unknown): unknown {
  if (!isMap(changes)) return changes;
  // The SDK has made an output of every argument that has defaults, such as `siteConfig`.
  if (pulumi.Output.isInstance(base)) return base.apply((value) => merged(value, changes));
  const known = isMap(base) ? base : {};
  return {
    ...known,
    ...Object.fromEntries(Object.entries(changes).map(([key, value]) => [key, merged(known[key], value)])),
  };
}
