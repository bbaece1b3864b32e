/** The child process of `planStack`. */
import * as pulumi from "@pulumi/pulumi";
import type {
  RegisterResourceOutputsRequest,
  RegisterResourceRequest,
  RegisterResourceResponse,
} from "@pulumi/pulumi/proto/resource_pb";
import { Arm, randomString } from "./arm/arm";
import { KINDS, MOMENT, type Properties } from "./arm/kinds";
import type { Evaluation, PlannedResource } from "./plan";
import { revealed } from "./secrets";
import { programConfig, type StackFile } from "./stack-file";

interface Monitor {
  registerResource(
    request: RegisterResourceRequest,
    done: (error: Error | null, response: RegisterResourceResponse) => void,
  ): void;
  registerResourceOutputs(request: RegisterResourceOutputsRequest, done: unknown): void;
}

// Not the real time, so that two plans of one stack are the same.
const LONG_AGO = "2000-01-01T00:00:00.000Z";

function finish(evaluation: Evaluation): void {
  process.send?.(evaluation, () => process.exit());
}

function fail(error: unknown): void {
  const usersFault = pulumi.RunError.isInstance(error);
  finish({ failure: usersFault ? error.message : String((error as Error).stack ?? error), usersFault });
}

async function evaluate(file: StackFile): Promise<void> {
  const arm = new Arm();
  const resources: PlannedResource[] = [];
  let outputs: Properties = {};

  const newResource = ({
    type,
    name,
    id,
    inputs,
  }: pulumi.runtime.MockResourceArgs): { id: string; state: Properties } => {
    if (id) {
      const state = arm.read(type, id);
      resources.push({
        type,
        name,
        urn: `read::${name}`,
        parent: "",
        dependencies: [],
        propertyDependencies: {},
        protect: false,
        id,
        inputs: {},
        outputs: state,
        external: true,
      });
      return { id, state };
    }
    if (type.startsWith("random:"))
      return { id: name, state: randomString(`${file.stack} ${name}`, inputs as Properties) };
    if (type === MOMENT) return { id: name, state: { ...(inputs as Properties), time: file.now ?? LONG_AGO } };
    // A component, or something of the user's own that the model does not know.
    if (!(type in KINDS)) return { id: name, state: inputs as Properties };
    const created = arm.create(type, arm.withDefaults(type, `${file.stack} ${name}`, revealed(inputs as Properties)));
    return { id: created.id, state: created.outputs };
  };
  await pulumi.runtime.setMocks(
    { newResource, call: ({ token, inputs }) => arm.invoke(token, inputs as Properties) },
    file.project?.name ?? "switchyard",
    file.stack,
  );

  // Mocks are told nothing of parents, dependencies or protection, but the monitor is.
  const monitor = pulumi.runtime.getMonitor() as unknown as Monitor;
  const register = monitor.registerResource.bind(monitor);
  monitor.registerResource = (request, done) =>
    register(request, (error, response) => {
      if (error) return finish({ failure: error.message, usersFault: false });
      const { __provider, ...inputs } = request.getObject()?.toJavaScript() ?? {};
      resources.push({
        type: request.getType(),
        name: request.getName(),
        urn: response.getUrn(),
        parent: request.getParent(),
        dependencies: request.getDependenciesList(),
        propertyDependencies: Object.fromEntries(
          [...request.getPropertydependenciesMap().entries()].map(([key, urns]) => [key, urns.getUrnsList()]),
        ),
        protect: request.getProtect() === true,
        id: response.getId(),
        inputs,
        outputs: response.getObject()?.toJavaScript() ?? {},
      });
      done(null, response);
    });
  const registerOutputs = monitor.registerResourceOutputs.bind(monitor);
  monitor.registerResourceOutputs = (request, done) => {
    if (request.getUrn().includes("::pulumi:pulumi:Stack::")) outputs = request.getOutputs()?.toJavaScript() ?? {};
    registerOutputs(request, done);
  };

  const { values, secretKeys } = programConfig(file);
  pulumi.runtime.setAllConfig(values, secretKeys);
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- it must load after the mocks are set
  await pulumi.runtime.runInPulumiStack(() => Promise.resolve(require(file.project?.program ?? "../../infra")));
  await pulumi.runtime.disconnect();

  const planned = resources
    .filter(({ type }) => type !== "pulumi:pulumi:Stack")
    .sort((a, b) => (a.urn < b.urn ? -1 : 1));
  finish({ plan: { stack: file.stack, root: file.root, resources: planned, outputs } });
}

// Pulumi takes a stack trace for every value that it sends, and source maps make that slow.
process.setSourceMapsEnabled(false);
process.on("uncaughtException", fail);
process.on("disconnect", () => process.exit());
process.once("message", (file: StackFile) => void evaluate(file).catch(fail));
