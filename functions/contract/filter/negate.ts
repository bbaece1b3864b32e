import { and, type Expression, type Filter, isNull, not, or, type Property } from "./syntax";

/**
 * The filter that delivers exactly the messages that `filter` does not. A plain NOT would lose every message that
 * lacks a property, because NOT UNKNOWN is UNKNOWN.
 */
export function complement(filter: Filter): Filter {
  return isNot(true, filter);
}

function isNot(outcome: boolean, filter: Filter): Filter {
  switch (filter.kind) {
    case "and":
    case "or": {
      const needsAll = (filter.kind === "and") === outcome;
      return (needsAll ? or : and)(...filter.operands.map((operand) => isNot(outcome, operand)));
    }
    case "not":
      return isNot(!outcome, filter.operand);
    case "null":
    case "exists":
      return outcome ? not(filter) : filter;
    case "compare":
    case "in":
    case "like":
      return or(...propertiesIn(filter).map(isNull), outcome ? not(filter) : filter);
  }
}

/** Every property that a filter reads. */
export function propertiesIn(filter: Filter): Property[] {
  if ("operands" in filter) return filter.operands.flatMap(propertiesIn);
  if ("operand" in filter) return propertiesIn(filter.operand);
  if ("property" in filter) return [filter.property];
  return (filter.kind === "compare" ? [filter.left, filter.right] : [filter.left]).flatMap(propertiesOf);
}

function propertiesOf(expression: Expression): Property[] {
  if (expression.kind === "arithmetic") return [expression.left, expression.right].flatMap(propertiesOf);
  return expression.kind === "property" ? [expression] : [];
}
