import fc from "fast-check";
import { guarantees } from "./model";

test("under random faults nothing is lost, reordered, wrongly set aside or often repeated", async () => {
  await fc.assert(guarantees, { seed: 1, numRuns: 800, endOnFailure: true });
});
