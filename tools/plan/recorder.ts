/** Mocks are told nothing of parents, dependencies or protection, but the monitor is. */
import * as pulumi from "@pulumi/pulumi";
import { CallResponse } from "@pulumi/pulumi/proto/provider_pb";
import type {
  ReadResourceRequest,
  ReadResourceResponse,
  RegisterResourceOutputsRequest,
  RegisterResourceRequest,
  RegisterResourceResponse,
  ResourceCallRequest,
} from "@pulumi/pulumi/proto/resource_pb";
import { isComponent } from "../../infra/facts/types";
import type { Properties } from "./arm/kinds";
import { RESULT_OF } from "./leniency";
import type { PlannedResource } from "./plan";
import type { Providers } from "./providers";

type Done<Response> = (error: Error | null, response: Response) => void;

interface Struct {
  toJavaScript(): Properties;
}

interface Monitor {
  mocks: pulumi.runtime.Mocks;
  registerResource(request: RegisterResourceRequest, done: Done<RegisterResourceResponse>): void;
  readResource(request: ReadResourceRequest, done: Done<ReadResourceResponse>): void;
  registerResourceOutputs(request: RegisterResourceOutputsRequest, done: unknown): void;
  call(request: ResourceCallRequest, done: Done<CallResponse>): void;
}

export interface Recording {
  /** By URN. */
  readonly resources: Map<string, PlannedResource>;
  /** Those of the stack. */
  outputs: Properties;
}

const STACK = "pulumi:pulumi:Stack";

function contentOf(struct: Struct | undefined): Properties {
  return struct?.toJavaScript() ?? {};
}

/** Makes a protobuf `Struct` with the class of another, since only Pulumi depends on the package that has the class. */
function structLike<Kind>(other: Kind, content: Properties): Kind {
  return ((other as object).constructor as unknown as { fromJavaScript(content: Properties): Kind }).fromJavaScript(
    content,
  );
}

/** Has `providers` answer the mock monitor, and records what the program registers with it. */
export function record(providers: Providers, onRefusal: (error: Error) => void): Recording {
  const recording: Recording = { resources: new Map(), outputs: {} };
  const { resources } = recording;
  const monitor = pulumi.runtime.getMonitor() as unknown as Monitor;
  const isOurs = (urn: string): boolean => resources.has(urn) && !resources.get(urn)?.theirs;
  // The monitor asks its mocks before any other request can arrive, so they can be swapped for each one.
  const answerAs = (whose: "ours" | "theirs"): void => {
    monitor.mocks = { newResource: (args) => providers[whose](args), call: (args) => providers.call(args) };
  };

  const register = monitor.registerResource.bind(monitor);
  monitor.registerResource = (request, done) => {
    const type = request.getType();
    const name = request.getName();
    const parent = request.getParent();
    const { __provider, ...inputs } = contentOf(request.getObject());
    const ours = isComponent(type) || (isOurs(parent) && providers.couldBeOurs(type, inputs));
    answerAs(ours ? "ours" : "theirs");
    register(request, (error, response) => {
      if (error) return onRefusal(error);
      const urn = response.getUrn();
      if (type !== STACK)
        resources.set(urn, {
          type,
          name,
          urn,
          parent,
          dependencies: request.getDependenciesList(),
          propertyDependencies: Object.fromEntries(
            [...request.getPropertydependenciesMap().entries()].map(([key, urns]) => [key, urns.getUrnsList()]),
          ),
          protect: request.getProtect() === true,
          ...(!ours && { theirs: true }),
          id: response.getId(),
          inputs,
          outputs: contentOf(response.getObject()),
        });
      done(null, response);
    });
  };

  const read = monitor.readResource.bind(monitor);
  monitor.readResource = (request, done) => {
    const type = request.getType();
    const name = request.getName();
    const parent = request.getParent();
    const ours = isOurs(parent) && type.startsWith("azure-native:");
    answerAs(ours ? "ours" : "theirs");
    read(request, (error, response) => {
      if (error) return onRefusal(error);
      resources.set(response.getUrn(), {
        type,
        name,
        urn: response.getUrn(),
        parent,
        dependencies: [],
        propertyDependencies: {},
        protect: false,
        external: true,
        ...(!ours && { theirs: true }),
        id: request.getId(),
        inputs: {},
        outputs: contentOf(response.getProperties()),
      });
      done(null, response);
    });
  };

  const registerOutputs = monitor.registerResourceOutputs.bind(monitor);
  monitor.registerResourceOutputs = (request, done) => {
    const urn = request.getUrn();
    const outputs = contentOf(request.getOutputs());
    const component = resources.get(urn);
    if (component) resources.set(urn, { ...component, outputs });
    else recording.outputs = outputs;
    registerOutputs(request, done);
  };

  // A resource's own methods, which the mock monitor lacks.
  monitor.call = (request, done) =>
    done(null, new CallResponse().setReturn(structLike(request.getArgs(), { [RESULT_OF]: request.getTok() })));
  return recording;
}
