/** One Pulumi operation on the real program, through the Automation API, which needs no language host. A process each, so that the program loads afresh. */
import { LocalWorkspace } from "@pulumi/pulumi/automation";

async function main([workDir, stackName, operation, options]) {
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  const program = async () => require("../../infra");
  const stack = await LocalWorkspace.selectStack({ projectName: "switchyard", stackName, program }, { workDir });
  const steps = [];
  // The provider of dynamic resources is handed the whole config, so it is "updated" with every change to it.
  const onEvent = ({ resourcePreEvent: event }) =>
    event &&
    event.metadata.op !== "same" &&
    !event.metadata.type.startsWith("pulumi:providers:") &&
    steps.push({ op: event.metadata.op, type: event.metadata.type, name: event.metadata.urn.split("::").at(-1) });
  const error = await stack[operation]({ onEvent, ...JSON.parse(options) }).then(
    () => undefined,
    (thrown) => /Diagnostics:.*?(?=Resources:)/s.exec(thrown.message)?.[0] ?? thrown.message,
  );
  process.send({ steps, error }, () => process.exit());
}

void main(process.argv.slice(2));
