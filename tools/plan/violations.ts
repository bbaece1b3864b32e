import { judge } from "../../policies/judge";
import type { Violation } from "../../policies/policy";
import { inScope, Stack } from "../../policies/stack";
import { waiversIn } from "../../policies/waivers";
import type { Plan } from "./plan";
import { revealed } from "./secrets";
import { programConfig, type StackFile } from "./stack-file";

/** The policy pack's verdict on Switchyard's part of a plan, in which no value is unknown. */
export function violationsOf({ resources }: Plan, file: StackFile): Violation[] {
  const declared = inScope(resources, ({ theirs }) => !theirs)
    .filter(({ external }) => !external)
    .map((resource) => ({
      ...resource,
      props: { ...resource.outputs, id: resource.id, ...revealed(resource.inputs) },
    }));
  return judge(new Stack(declared), waiversIn(programConfig(file).values));
}
