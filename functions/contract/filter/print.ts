import type { Expression, Filter } from "./syntax";

const PLAIN_NAME = /^(?!(and|or|not|is|in|null|like|escape|exists|true|false|sys|user|p|property|newid)$)[a-z]\w*$/i;

/** Azure does not state the precedence of its operators, so every nested operation is bracketed. */
export function printFilter(filter: Filter): string {
  switch (filter.kind) {
    case "and":
    case "or":
      if (filter.operands.length === 0) return filter.kind === "and" ? "1 = 1" : "1 = 0";
      return filter.operands
        .map((operand) => ("operands" in operand ? `(${printFilter(operand)})` : printFilter(operand)))
        .join(` ${filter.kind.toUpperCase()} `);
    case "not":
      return printNegation(filter.operand);
    case "null":
      return `${printExpression(filter.property)} IS NULL`;
    case "exists":
      return `EXISTS(${printExpression(filter.property)})`;
    case "compare":
      return `${printExpression(filter.left)} ${filter.operator} ${printExpression(filter.right)}`;
    case "in":
      return printMembership(filter, "=", "IN");
    case "like":
      return `${printExpression(filter.left)} LIKE ${quote(filter.pattern)}${filter.escape ? ` ESCAPE ${quote(filter.escape)}` : ""}`;
  }
}

function printNegation(operand: Filter): string {
  if (operand.kind === "in") return printMembership(operand, "<>", "NOT IN");
  if (operand.kind === "null") return `${printExpression(operand.property)} IS NOT NULL`;
  return `(NOT (${printFilter(operand)}))`;
}

function printMembership({ left, values }: Filter & { kind: "in" }, single: string, several: string): string {
  const list = values.map(printExpression).join(",");
  return `${printExpression(left)} ${values.length === 1 ? `${single} ${list}` : `${several} (${list})`}`;
}

function printExpression(expression: Expression): string {
  switch (expression.kind) {
    case "property": {
      const { scope, name } = expression;
      return (scope === "sys" ? "sys." : "") + (PLAIN_NAME.test(name) ? name : `[${name.replaceAll("]", "]]")}]`);
    }
    case "constant":
      if (typeof expression.value === "string") return quote(expression.value);
      return expression.text ?? String(expression.value).toUpperCase();
    case "arithmetic":
      return `(${printExpression(expression.left)} ${expression.operator} ${printExpression(expression.right)})`;
  }
}

function quote(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}
