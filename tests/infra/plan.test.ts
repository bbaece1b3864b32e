import { accept, readQueue } from "../../infra/config/schema";
import { agingWarnings, planQueue } from "../../infra/plan/queue";

const FORWARD = "https://jobs.example.com/";

function tiersIn(pool, tiers) {
  const { discard, ...queue } = accept("The queue", readQueue({ scheduling: "strict", pool, tiers }));
  return planQueue("jobs", queue, "standard").tiers;
}

test.each([
  [{ forward: FORWARD }, { handler: "own.ts" }, { handler: "own.ts", forward: undefined }],
  [{ handler: "pool.ts" }, { forward: FORWARD }, { handler: undefined, forward: { url: FORWARD } }],
  [{ forward: FORWARD }, {}, { handler: undefined, forward: { url: FORWARD } }],
  [{ handler: "pool.ts" }, {}, { handler: "pool.ts", forward: undefined }],
])("in the pool %j, the tier %j runs %j", (pool, tier, code) => {
  expect(tiersIn(pool, [{ name: "a", ...tier }])[0].app.code).toMatchObject(code);
});

test("a pool's tiers take its attempts and sendsTo unless they have their own, and never its rate or its pause", () => {
  const pool = { handler: "pool.ts", attempts: 7, sendsTo: ["b"], rate: "10/s", paused: true };
  expect(tiersIn(pool, ["a", { name: "b", attempts: 2, sendsTo: [] }]).map(({ settings }) => settings)).toMatchObject([
    { attempts: 7, sendsTo: ["b"], rate: undefined, paused: false },
    { attempts: 2, sendsTo: [], rate: undefined, paused: false },
  ]);
});

test.each([
  [{ promoteAfter: "1m", timeout: "3m" }, [expect.stringMatching(/moves messages of low to high, whose timeout is/)]],
  [{ promoteAfter: "1m" }, []],
  [{ timeout: "3m" }, []],
])("under a tier with the default timeout, the tier %j draws the warnings %j", (low, warnings) => {
  expect(agingWarnings(tiersIn({ handler: "pool.ts" }, ["high", { name: "low", ...low }]))).toEqual(warnings);
});
