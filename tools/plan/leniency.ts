/** Where Pulumi's mocks would give a program `undefined` or an error, these changes to its runtime give a placeholder. */
import * as pulumi from "@pulumi/pulumi";
import { Callback } from "@pulumi/pulumi/proto/callback_pb";
import type { Properties } from "./arm/kinds";
import { holdsPlaceholder, isPlainMap, placeholder, plainFormOf } from "./placeholders";

/** In the result of a function, the path of its placeholders. */
export const RESULT_OF = "switchyard:resultOf";

const SERIALIZERS = ["serializeProperties", "serializePropertiesReturnDeps", "serializeResourceProperties"] as const;

/** The SDK leaves these out of its types. */
interface Rpc extends Record<
  (typeof SERIALIZERS)[number],
  (label: string, props: unknown, ...rest: unknown[]) => unknown
> {
  deserializeProperties: (...args: unknown[]) => Properties;
  resolveProperties: (
    resource: unknown,
    resolvers: Properties,
    type: string,
    name: string,
    outputs: Properties,
    ...rest: unknown[]
  ) => void;
  isRpcSecret: (value: unknown) => value is { value: unknown };
}

/* eslint-disable @typescript-eslint/no-require-imports -- an import would be a copy that cannot be changed */
const rpc = require("@pulumi/pulumi/runtime/rpc") as Rpc;
const { getStore } = require("@pulumi/pulumi/runtime/state") as { getStore: () => Properties };
/* eslint-enable @typescript-eslint/no-require-imports */

/** A mock is not told which outputs a resource has, but the SDK knows as it hands them out. */
export function fillOutputs(isUnmodelled: (type: string, name: string) => boolean): void {
  const { resolveProperties, deserializeProperties } = rpc;
  rpc.resolveProperties = (resource, resolvers, type, name, outputs, ...rest) => {
    const fill = (key: string, known: unknown): unknown =>
      rpc.isRpcSecret(known) ? { ...known, value: fill(key, known.value) } : placeholder(`${type} ${name}`, key, known);
    const filled = isUnmodelled(type, name)
      ? Object.fromEntries(Object.keys(resolvers).map((key) => [key, fill(key, outputs[key])]))
      : outputs;
    resolveProperties(resource, resolvers, type, name, filled, ...rest);
  };
  rpc.deserializeProperties = (...args) => {
    const { [RESULT_OF]: path, ...known } = deserializeProperties(...args);
    if (typeof path !== "string") return known;
    return placeholder(path, "returned", Object.keys(known).length > 0 ? known : undefined) as Properties;
  };
}

/** A copy in which each placeholder is in its plain form, also inside an output or a promise. */
export function plain(given: unknown, ancestors: readonly unknown[] = []): unknown {
  const value = plainFormOf(given);
  if (pulumi.Output.isInstance(value)) return value.apply((each) => plain(each));
  if (value instanceof Promise) return value.then((each) => plain(each));
  if (ancestors.includes(value)) return value;
  const inner = (each: unknown): unknown => plain(each, [...ancestors, value]);
  if (Array.isArray(value)) return value.map(inner);
  return isPlainMap(value) ? Object.fromEntries(Object.entries(value).map(([key, each]) => [key, inner(each)])) : value;
}

/** The SDK would leave a placeholder of no known shape out of what it sends. */
export function sendPlaceholders(): void {
  for (const name of SERIALIZERS) {
    const serialize = rpc[name];
    rpc[name] = (label, props, ...rest) => serialize(label, plain(props), ...rest);
  }
}

/** An `apply` that cannot parse or decode a placeholder gives another. A preview would not have called it at all. */
export function forgiveApplies(): void {
  const prototype = (pulumi.Output as unknown as { prototype: { apply: (...args: never[]) => unknown } }).prototype;
  const { apply } = prototype;
  prototype.apply = function (this: unknown, callback: (value: unknown) => unknown, ...rest: unknown[]): unknown {
    const forgiving = (value: unknown): unknown => {
      const forgive = (error: unknown): unknown => {
        // A RunError is forgiven only for a bare placeholder. Otherwise it may be about the program's own text, such as an http://.
        if (!holdsPlaceholder(value, { whole: pulumi.RunError.isInstance(error) })) throw error;
        return placeholder(String(callback), "applied");
      };
      try {
        const result = callback(value);
        return result instanceof Promise ? result.catch(forgive) : result;
      } catch (error) {
        return forgive(error);
      }
    };
    return Reflect.apply(apply, this, [forgiving, ...rest]);
  };
}

/** Only the engine calls `transforms` and hooks. The mocks would refuse a program for having them. */
export function ignoreCallbacks(): void {
  const ignored = (): Promise<Callback> => Promise.resolve(new Callback());
  Object.assign(getStore(), {
    supportsTransforms: true,
    supportsInvokeTransforms: true,
    callbacks: new Proxy({}, { get: () => ignored }),
  });
}

/** For a stack whose config comes partly from an ESC environment, which only Pulumi can open. */
export function fillRequiredConfig(): void {
  const prototype = pulumi.Config.prototype as unknown as Record<
    string,
    (this: pulumi.Config, ...args: unknown[]) => unknown
  >;
  for (const [method, required] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
    if (!/^require(Secret)?(Object)?$/.test(method)) continue;
    prototype[method] = function (key, ...rest) {
      if (`${this.name}:${String(key)}` in pulumi.runtime.allConfig())
        return (required.value as (typeof prototype)[string]).call(this, key, ...rest);
      const standIn = placeholder(this.name, String(key));
      const value = method.endsWith("Object") ? standIn : String(standIn);
      return method.includes("Secret") ? pulumi.secret(value) : value;
    };
  }
}
