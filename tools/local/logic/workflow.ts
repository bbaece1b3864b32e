import { callbackUrl, LOGIC_ORIGIN } from "../../plan/arm/arm";
import type { Node } from "../../plan/graph";
import { checkDefinition, type Definition } from "./definition";
import { type HttpInputs, type HttpOutputs, Run, type RunOptions } from "./run";

export interface WorkflowInputs {
  readonly definition: Definition;
  readonly parameters: Readonly<Record<string, { readonly value: unknown }>>;
  readonly identity?: { readonly userAssignedIdentities: readonly string[] };
}

export interface WorkflowPorts extends Pick<RunOptions, "http" | "signal"> {
  /** Where workflows are served on this machine. */
  readonly origin: string;
  readonly onFailure: (errors: string[]) => void;
}

/** A deployed workflow with a Request trigger. */
export class Workflow {
  /** Its signed URL on Azure. */
  readonly url: URL;
  readonly #parameters: Record<string, unknown>;

  constructor(
    private readonly node: Node<WorkflowInputs>,
    private readonly ports: WorkflowPorts,
  ) {
    const local = (value: unknown): unknown =>
      typeof value === "string" ? value.replace(LOGIC_ORIGIN, ports.origin) : value;
    this.url = new URL(callbackUrl(node.id));
    this.#parameters = Object.fromEntries(
      Object.entries(node.inputs.parameters).map(([name, { value }]) => [name, local(value)]),
    );
    try {
      checkDefinition(node.inputs.definition, this.#parameters);
    } catch (error) {
      throw new Error(`The workflow ${node.name} is invalid: ${(error as Error).message}.`, { cause: error });
    }
  }

  trigger(method: string, url: URL, body: unknown): Promise<HttpOutputs> {
    const { definition } = this.node.inputs;
    if (url.searchParams.get("sig") !== this.url.searchParams.get("sig"))
      return Promise.resolve({ statusCode: 401, body: "AuthorizationFailed" });
    if (Object.values(definition.triggers)[0]?.inputs.method !== method)
      return Promise.resolve({ statusCode: 400, body: "TriggerRequestMethodNotValid" });

    return new Promise((respond) => {
      if (!JSON.stringify(definition).includes('"type":"Response"')) respond({ statusCode: 202 });
      const trigger = { body, queries: Object.fromEntries(url.searchParams) };
      const run = new Run({
        definition,
        parameters: this.#parameters,
        trigger,
        respond,
        signal: this.ports.signal,
        http: (inputs) => this.#http(inputs),
      });
      void run.start().then((status) => {
        respond({ statusCode: 502, body: "NoResponse" });
        const errors = [...run.results].flatMap(([name, { error }]) => (error ? [`${name}: ${error}`] : []));
        if (status === "Failed" && !this.ports.signal.aborted) this.ports.onFailure(errors);
      });
    });
  }

  #http(inputs: HttpInputs): Promise<HttpOutputs> {
    const identity = inputs.authentication?.identity;
    if (identity && !this.node.inputs.identity?.userAssignedIdentities.includes(identity))
      throw new Error(`The workflow does not have the identity ${identity}.`);
    return this.ports.http(inputs);
  }
}
