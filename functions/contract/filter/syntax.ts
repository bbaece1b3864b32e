/** The Service Bus SQL filter language, as a tree. */

export type Scalar = string | number | boolean;

export interface Property {
  readonly kind: "property";
  readonly scope: "user" | "sys";
  readonly name: string;
}

export interface Constant {
  readonly kind: "constant";
  readonly value: Scalar;
  /** A number as it was written: an Int64 can have more digits than `value` holds. */
  readonly text?: string;
}

export type Expression =
  | Property
  | Constant
  | {
      readonly kind: "arithmetic";
      readonly operator: "+" | "-" | "*" | "/" | "%";
      readonly left: Expression;
      readonly right: Expression;
    };

export type Comparator = "=" | "<>" | "<" | "<=" | ">" | ">=";

/** A condition that is UNKNOWN whenever a property in it is missing. */
export type Comparison =
  | { readonly kind: "compare"; readonly operator: Comparator; readonly left: Expression; readonly right: Expression }
  | { readonly kind: "in"; readonly left: Expression; readonly values: readonly Constant[] }
  | { readonly kind: "like"; readonly left: Expression; readonly pattern: string; readonly escape?: string };

export type Filter =
  | Comparison
  | { readonly kind: "null" | "exists"; readonly property: Property }
  | { readonly kind: "not"; readonly operand: Filter }
  | { readonly kind: "and" | "or"; readonly operands: readonly Filter[] };

export const ALWAYS: Filter = { kind: "and", operands: [] };

export function userProperty(name: string): Property {
  return { kind: "property", scope: "user", name };
}

export function isNull(property: Property): Filter {
  return { kind: "null", property };
}

export function not(operand: Filter): Filter {
  return operand.kind === "not" ? operand.operand : { kind: "not", operand };
}

export function oneOf(left: Expression, values: readonly Scalar[]): Filter {
  return { kind: "in", left, values: values.map((value) => ({ kind: "constant", value })) };
}

export function and(...operands: readonly Filter[]): Filter {
  return join("and", operands);
}

export function or(...operands: readonly Filter[]): Filter {
  return join("or", operands);
}

// Flat and without repeats, since Azure allows a filter only 1,024 characters.
function join(kind: "and" | "or", operands: readonly Filter[]): Filter {
  const flat = operands.flatMap((operand) => (operand.kind === kind ? operand.operands : [operand]));
  const distinct = [...new Map(flat.map((operand) => [JSON.stringify(operand), operand])).values()];
  const decisive = distinct.find((operand) => "operands" in operand && operand.operands.length === 0);
  const [first, second] = distinct;
  return decisive ?? (first && !second ? first : { kind, operands: distinct });
}
