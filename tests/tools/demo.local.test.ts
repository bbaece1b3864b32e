import { cli } from "../helpers/project";

test("the demo tells its whole story, and loses nothing", async () => {
  const { code, stdout, stderr } = await cli("demo", "--json");
  expect(stderr).toMatch(
    /with [1-9]\d* of low still waiting.*not valid JSON.*breaker opens.*Circuit breaker open.*Recovered/s,
  );
  expect(stderr).toMatch(
    /rate of 10\/s ran over [1-9].*delay of 2s ran after ([2-9]|\d\d+)\..*result: \{"price":12\}/s,
  );
  expect(stderr).toMatch(/hooli's is done, with [1-9]\d* of acme.*initech is held.*503.*catches up/s);
  expect([code, JSON.parse(stdout)]).toMatchObject([0, { poisoned: 1, lost: 0, outOfOrder: 0 }]);
});
