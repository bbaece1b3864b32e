/** The policies as a CrossGuard pack. */
import {
  PolicyPack,
  type PolicyResource,
  type ReportViolation,
  type StackValidationArgs,
  UnknownValueError,
} from "@pulumi/policy";
import * as pulumi from "@pulumi/pulumi";
import { findingsOf, POLICIES } from "./judge";
import type { Finding } from "./policy";
import { type Props, UNKNOWN } from "./resource";
import { type Declared, inScope, isSwitchyards, Stack } from "./stack";
import { waiversIn } from "./waivers";

const waivers = waiversIn(pulumi.runtime.allConfig());

// A stack policy is shown only outputs, which lack most of what was asked for. So the inputs are kept as they pass.
const inputs = new Map<string, Props>();

/** Reading an unknown value throws, which would end the whole policy with a mere warning. */
function readable(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  const read = (key: string): unknown => {
    try {
      return readable((value as Props)[key]);
    } catch (error) {
      if (error instanceof UnknownValueError) return UNKNOWN;
      throw error;
    }
  };
  const keys = Object.keys(value);
  return Array.isArray(value) ? keys.map(read) : Object.fromEntries(keys.map((key) => [key, read(key)]));
}

function declared({ urn, type, name, props, opts, propertyDependencies }: PolicyResource): Declared {
  return {
    urn,
    type,
    name,
    protect: opts.protect,
    props: { ...(readable(props) as Props), ...inputs.get(urn) },
    propertyDependencies: Object.fromEntries(
      Object.entries(propertyDependencies).map(([key, sources]) => [key, sources.map((source) => source.urn)]),
    ),
  };
}

function tell(findings: readonly Finding[], report: ReportViolation): void {
  for (const { resource, message } of findings) report(`${resource.name} ${message}`, resource.urn || undefined);
}

/** A stack with no component of Switchyard's is judged as a whole: there is no other reason to give it this pack. */
function isPlain(resources: readonly PolicyResource[]): boolean {
  return !resources.some(isSwitchyards);
}

new PolicyPack("switchyard", {
  policies: POLICIES.map((policy) => {
    const about = { name: policy.name, description: policy.reason, enforcementLevel: policy.level };
    const check = (resources: readonly Declared[], report: ReportViolation): void =>
      tell(findingsOf(policy, new Stack(resources), waivers), report);
    if ("stack" in policy)
      return {
        ...about,
        validateStack: ({ resources }, report) =>
          check((isPlain(resources) ? resources : inScope(resources, isSwitchyards)).map(declared), report),
      };
    return {
      ...about,
      // This is asked before the resource is changed, and so also stops `pulumi up --skip-preview`.
      validateResource({ urn, type, name, props, opts }, report) {
        const known = readable(props) as Props;
        inputs.set(urn, known);
        if (isSwitchyards({ urn }))
          check([{ urn, type, name, protect: opts.protect, props: known, propertyDependencies: {} }], report);
      },
      validateStack({ resources }: StackValidationArgs, report: ReportViolation) {
        if (isPlain(resources)) check(resources.map(declared), report);
      },
    };
  }),
});
