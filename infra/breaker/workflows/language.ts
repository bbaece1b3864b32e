/** The few pieces of the Workflow Definition Language that the breaker's workflows are written in. */
import type * as pulumi from "@pulumi/pulumi";

export type Action = Readonly<Record<string, unknown>>;
export type Actions = Readonly<Record<string, Action>>;

/** Values reach a workflow as parameters, so that no text of a user's is ever read as an expression. */
export type Parameters = Readonly<
  Record<string, { readonly type: "String" | "SecureString" | "Array"; readonly value: pulumi.Input<unknown> }>
>;

export const TRIGGER = "request";

const SCHEMA =
  "https://schema.management.azure.com/providers/Microsoft.Logic/schemas/2016-06-01/workflowdefinition.json#";

/** Keeps an action's data out of the run history, which anyone with Reader can open. */
export function hidden(...properties: ("inputs" | "outputs")[]): Action {
  return { runtimeConfiguration: { secureData: { properties } } };
}

export function definition(method: "GET" | "POST", parameters: Parameters, actions: Actions): object {
  return {
    $schema: SCHEMA,
    contentVersion: "1.0.0.0",
    parameters: Object.fromEntries(Object.entries(parameters).map(([name, { type }]) => [name, { type }])),
    // A trigger takes one method, whatever the designer's label says.
    triggers: { [TRIGGER]: { type: "Request", kind: "Http", inputs: { method }, ...hidden("outputs") } },
    actions,
  };
}

export function after(name: string, action: Action): Action {
  return { ...action, runAfter: { [name]: ["Succeeded"] } };
}

export function afterEvenIfFailed(name: string, action: Action): Action {
  return { ...action, runAfter: { [name]: ["Succeeded", "Failed", "TimedOut"] } };
}

export function when(condition: string, actions: Actions, otherwise?: Actions): Action {
  return { type: "If", expression: `@${condition}`, actions, ...(otherwise && { else: { actions: otherwise } }) };
}

export function compose(inputs: unknown): Action {
  return { type: "Compose", inputs, ...hidden("inputs") };
}

export function signedIn(identity: pulumi.Input<string>, audience: string, inputs: object): Action {
  return {
    type: "Http",
    inputs: { ...inputs, authentication: { type: "ManagedServiceIdentity", identity, audience } },
    ...hidden("inputs", "outputs"),
  };
}

export function literal(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

/** The language has no escaping function. Slack wants the first three escaped, and HTML all four. */
export function escaped(expression: string, characters = '&<>"'): string {
  const entities = Object.entries({ "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" });
  return entities
    .filter(([character]) => characters.includes(character))
    .reduce((inner, [character, entity]) => `replace(${inner}, '${character}', '${entity}')`, expression);
}
