import fc from "fast-check";
import { parseFilter } from "../../../functions/contract/filter/parse";

const ATOMS = [
  "Plan = 'pro'",
  "plan IN ('pro', 'team')",
  "Plan NOT LIKE 't%'",
  "Plan IS NULL",
  "EXISTS(Paid)",
  "Paid = TRUE",
  "Size > 1",
  "Size + Weight <= 3",
  "Size NOT IN (1, 2)",
  "Priority = 'T0'",
];

const { text } = fc.letrec((tie) => ({
  text: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(...ATOMS),
    tie("text").map((inner) => `NOT (${inner})`),
    fc
      .tuple(tie("text"), fc.constantFrom("AND", "OR"), tie("text"))
      .map(([a, operator, b]) => `(${a}) ${operator} (${b})`),
  ),
}));

export const anyFilter = text.map(parseFilter);

export const anyProperties = fc.record(
  {
    Priority: fc.constantFrom("T0", "t1", "T2", "other", "", null),
    PLAN: fc.constantFrom("pro", "team", "free", null),
    Paid: fc.boolean(),
    Size: fc.integer({ min: 0, max: 3 }),
    Weight: fc.integer({ min: 0, max: 3 }),
  },
  { requiredKeys: [] },
);
