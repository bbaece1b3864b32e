import { type Expression, parseString, PURE_FUNCTIONS } from "./expressions";

export type Status = "Succeeded" | "Failed" | "Skipped" | "TimedOut";
export type Actions = Readonly<Record<string, Action>>;

export interface Action {
  readonly type: string;
  readonly runAfter?: Readonly<Record<string, readonly Status[]>>;
  readonly inputs?: unknown;
  readonly expression?: string;
  readonly actions?: Actions;
  readonly else?: { readonly actions: Actions };
}

export interface Definition {
  readonly parameters: Readonly<Record<string, unknown>>;
  readonly triggers: Readonly<Record<string, { readonly inputs: { readonly method: string } }>>;
  readonly actions: Actions;
}

const ACTION_TYPES = ["Http", "If", "Scope", "Compose", "Wait", "Response"];
const RUN_FUNCTIONS = ["parameters", "triggerBody", "triggerOutputs", "body", "actions"];

// learn.microsoft.com/azure/logic-apps/logic-apps-limits-and-config
const LIMITS = { depth: 8, name: 80, expression: 8_192 };

/** An action and all those inside it, by name. */
export function namesIn(actions: Actions = {}): string[] {
  return Object.entries(actions).flatMap(([name, action]) => [
    name,
    ...namesIn(action.actions),
    ...namesIn(action.else?.actions),
  ]);
}

/** Refuses what Logic Apps refuses to save, and anything that the interpreter does not implement. */
export function checkDefinition(definition: Definition, values: Readonly<Record<string, unknown>>): void {
  const names = namesIn(definition.actions);
  const repeated = names.find((name, index) => names.indexOf(name) < index);
  if (repeated) throw new Error(`two actions are named ${repeated}`);
  const [declared, given] = [definition.parameters, values].map((each) => Object.keys(each).sort().join());
  if (declared !== given) throw new Error("its parameters and their values do not match");

  const checkActions = (actions: Actions, visible: readonly string[], depth: number): void => {
    for (const [name, action] of Object.entries(actions)) {
      if (!ACTION_TYPES.includes(action.type)) throw new Error(`${name} has the unknown type ${action.type}`);
      if (depth > LIMITS.depth || name.length > LIMITS.name)
        throw new Error(`${name} is nested too deeply, or its name is too long`);
      const earlier = [...visible, ...predecessors(name, actions)];
      for (const source of stringsIn([action.inputs, action.expression])) {
        if (source.length > LIMITS.expression) throw new Error(`${name} has an expression that is too long`);
        for (const { name: called, args } of callsIn(parseString(source))) {
          const subject = args[0]?.kind === "literal" ? String(args[0].value) : "";
          if (!(called in PURE_FUNCTIONS) && !RUN_FUNCTIONS.includes(called))
            throw new Error(`${name} calls the unknown function ${called}`);
          if (called === "parameters" && !(subject in values))
            throw new Error(`${name} uses the undeclared parameter ${subject}`);
          if (["body", "actions"].includes(called) && !earlier.includes(subject))
            throw new Error(`${name} uses ${subject}, which does not run before it`);
        }
      }
      for (const inner of [action.actions, action.else?.actions]) checkActions(inner ?? {}, earlier, depth + 1);
    }
  };
  checkActions(definition.actions, [], 1);
}

function predecessors(name: string, siblings: Actions): string[] {
  return Object.keys(siblings[name]?.runAfter ?? {}).flatMap((before) => {
    const action = siblings[before];
    if (!action) throw new Error(`${name} runs after ${before}, which is not beside it`);
    return [...namesIn({ [before]: action }), ...predecessors(before, siblings)];
  });
}

function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}

function callsIn(expression: Expression): (Expression & { kind: "call" })[] {
  if (expression.kind === "call") return [expression, ...expression.args.flatMap(callsIn)];
  if (expression.kind === "index") return [expression.target, expression.key].flatMap(callsIn);
  return expression.kind === "template" ? expression.parts.flatMap(callsIn) : [];
}
