import { objections } from "../../infra/changes/objections";

const NOW = Date.UTC(2030, 0, 1);
const layout = (holders, discard = []) => ({
  fixed: [],
  discard,
  holders: holders.map((each) => ({ kind: "tier", markId: "id", ...each })),
});
const [high, low] = [{ name: "high" }, { name: "low", draining: true }];
const marked = (holds, minutesAgo) => async () => ({
  holds,
  checked: new Date(NOW - minutesAgo * 60_000).toISOString(),
});

test.each([
  ["seen empty just now", marked("nothing", 1), []],
  ["seen empty long ago", marked("nothing", 11), [/has not looked at it lately/]],
  ["never seen", async () => ({}), [/has not looked at it lately/]],
  ["seen with work", marked("messages", 1), [/still holds messages.*add low to discard/]],
  ["out of sight", () => Promise.reject(new Error("403")), [/cannot be seen to be empty. 403/]],
])("removing a draining tier that was %s", async (_name, readMark, expected) => {
  expect(await objections(layout([high, low]), layout([high]), readMark, NOW)).toEqual(
    expected.map((each) => expect.stringMatching(each)),
  );
});

test("the last tier takes unrouted with it, which must be asked for too", async () => {
  const removing = (discard) => objections(layout([high]), layout([], discard), marked("messages", 0), NOW);
  expect(await removing(["high"])).toEqual([expect.stringMatching(/add unrouted to discard/)]);
  expect(await removing(["high", "unrouted"])).toEqual([]);
});
