import fc from "fast-check";
import { azureName, childName, tableName } from "../../infra/foundation/names";
import { KINDS, TYPES } from "../../tools/plan/arm/kinds";

const anyStack = fc.stringMatching(/^[A-Za-z0-9_.-]{1,100}$/);
// Alike in all but their ends or their hyphens, which is where a shortened name would collide.
const anyName = fc
  .tuple(fc.constantFrom("", "a-very-long-shared-start"), fc.stringMatching(/^[ab0](-?[ab0]){0,2}$/))
  .map((parts) => parts.join(""));

test("any stack and any two names give valid, distinct Azure names", () => {
  fc.assert(
    fc.property(anyStack, anyName, anyName, (stack, one, other) => {
      fc.pre(one !== other);
      const namesOf = (name) => {
        const label = `events-consumer-${name}`;
        const top = [
          "resourceGroup",
          "workspace",
          "insights",
          "serviceBus",
          "eventHubs",
          "identity",
          "plan",
          "site",
          "workflow",
          "actionGroup",
        ];
        return [
          ...top.map((kind) => [TYPES[kind], azureName(kind, stack, label, "0a1b2c3d")]),
          [TYPES.account, azureName("storage", stack, label, "0a1b2c3d")],
          [TYPES.gridTopic, azureName("eventGrid", stack, label, "0a1b2c3d")],
          [TYPES.container, childName("poison", label)],
          [TYPES.table, tableName("state", label)],
        ];
      };
      const others = namesOf(other);
      namesOf(one).forEach(([type, name], index) => {
        expect(name).toMatch(KINDS[type].name);
        expect(name).not.toBe(others[index][1]);
      });
    }),
    { seed: 5, numRuns: 300 },
  );
});
