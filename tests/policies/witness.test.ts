import fc from "fast-check";
import { evaluateFilter } from "../../functions/contract/filter/evaluate";
import { complement } from "../../functions/contract/filter/negate";
import { parseFilter } from "../../functions/contract/filter/parse";
import { and, or } from "../../functions/contract/filter/syntax";
import { matchCondition, routesOf } from "../../functions/contract/routes";
import { witnessOf } from "../../policies/witness";
import { anyFilter } from "../functions/contract/generators";

test.each([
  "A > 1 AND A < 2",
  "Name LIKE 'eu-%' AND NOT EXISTS(B)",
  "NOT (A = 'x' OR sys.Label <> 'y')",
  "A = B + 1 AND B = 1",
])("finds a message for %s", (sql) =>
  expect(evaluateFilter(parseFilter(sql), witnessOf(parseFilter(sql)))).toBe("true"),
);

test("Switchyard's own routes never overlap, and leave nothing out, draining or not", () => {
  const anyTiers = fc.array(fc.record({ condition: anyFilter, draining: fc.boolean() }), {
    minLength: 1,
    maxLength: 3,
  });
  fc.assert(
    fc.property(anyTiers, (tiers) => {
      const filters = routesOf(tiers.map((tier, index) => ({ ...tier, name: `t${index}` }))).map(
        ({ filter }) => filter,
      );
      expect(witnessOf(complement(or(...filters)))).toBeUndefined();
      expect(
        filters
          .slice(1)
          .map((filter) => witnessOf(and(filters[0], filter)))
          .filter(Boolean),
      ).toEqual([]);
    }),
    { seed: 5, numRuns: 60 },
  );
});

test("a gap behind twenty properties is found", () => {
  const conditions = Array.from({ length: 20 }, (_, index) => matchCondition({ [`P${index}`]: ["a", "b"] }));
  const filter = and(complement(or(...conditions)), parseFilter("P19 IS NOT NULL"));
  expect(witnessOf(filter).user).toEqual({ P19: "other" });
});
