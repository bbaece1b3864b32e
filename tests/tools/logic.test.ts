import { mailBody, noticeOf, webhookBody, webhookFormat } from "../../infra/breaker/workflows/notice-text";
import { pageActions } from "../../infra/breaker/workflows/restart";
import { checkDefinition } from "../../tools/local/logic/definition";
import { PURE_FUNCTIONS, resolve } from "../../tools/local/logic/expressions";
import { Run } from "../../tools/local/logic/run";

test.each([
  ["a@b.com", "a@b.com"],
  ["@@home", "@home"],
  ["x @@{y}", "x @{y}"],
  ["@equals(1, 1)", true],
  ["@{equals(1, 1)}", "true"],
  ["<@{concat('it''s', null?['x'])}>", "<it's>"],
])("%s is %p", (source, value) => {
  expect(resolve(source, PURE_FUNCTIONS)).toBe(value);
});

test("if() evaluates both of its branches", () => {
  expect(() => resolve("@if(true, 1, null['x'])", PURE_FUNCTIONS)).toThrow("no property");
});

test.each([
  [{ A: { type: "Teleport" } }, /unknown type/],
  [{ A: { type: "Compose", inputs: "@digest('x')" } }, /unknown function digest/],
  [{ A: { type: "Compose", inputs: "@parameters('x')" } }, /undeclared parameter/],
  [{ A: { type: "Compose", runAfter: { B: ["Succeeded"] } } }, /not beside it/],
  [{ A: { type: "Compose" }, B: { type: "Compose", inputs: "@body('A')" } }, /does not run before it/],
  [{ A: { type: "Scope", actions: { A: { type: "Compose" } } } }, /two actions/],
])("refuses %j", (actions, message) => {
  expect(() => checkDefinition({ parameters: {}, actions }, {})).toThrow(message);
});

test.each([
  [["Succeeded"], "Failed"],
  [["Failed"], "Succeeded"],
])("after a failure, an action that runs on %j leaves the run %s", async (statuses, status) => {
  const actions = { A: { type: "Compose", inputs: "@null['x']" }, B: { type: "Compose", runAfter: { A: statuses } } };
  expect(await new Run({ definition: { actions }, signal: new AbortController().signal }).start()).toBe(status);
});

describe("users' text stays text", () => {
  const HOSTILE = `<script>"&"</script> @{utcNow()} <!channel> [x](y)`;
  const row = {
    reason: "why",
    errors: HOSTILE,
    token: "t0",
    openedAt: "2030-01-01T10:20:30.000Z",
    resumeAt: "",
    keptUntil: "2030-01-08T10:15:00.000Z",
  };
  const functions = {
    ...PURE_FUNCTIONS,
    body: () => ({ value: [row] }),
    parameters: (name) =>
      ({
        app: "orders",
        stack: "dev",
        page: "https://page.invalid/?sig=1",
        restart: "https://restart.invalid/?sig=2",
        recipients: [],
      })[name],
    triggerOutputs: () => ({ queries: { t: HOSTILE } }),
  };
  const notice = noticeOf("opened", "Read");

  test("in the mail, which says which app, why, the errors, and until when events are kept", () => {
    const { content } = resolve(mailBody(notice), functions).message.body;
    expect(content).toContain("&lt;script&gt;&quot;&amp;&quot;&lt;/script&gt; @{utcNow()}");
    expect(content).toMatch(
      /orders in dev.*2030-01-01 10:20 UTC: why.*until about 2030-01-08 10:15 UTC.*until someone restarts it.*sig=1&amp;t=t0/,
    );
  });

  test("in Slack and in Teams", () => {
    expect(resolve(webhookBody("slack", notice), functions).text).toContain("&lt;!channel&gt;");
    expect(resolve(webhookBody("teams", notice), functions).attachments[0].content.body.at(-1).inlines).toMatchObject([
      { type: "TextRun", text: HOSTILE },
    ]);
    expect(
      ["https://hooks.slack.com/x", "https://a.b.environment.api.powerplatform.com:443/x"].map(webhookFormat),
    ).toEqual(["slack", "teams"]);
  });

  test("on the restart page", () => {
    expect(resolve(pageActions(), functions).Show_form.inputs.body).toContain(
      `sig=2&amp;t=${encodeURIComponent(HOSTILE)}"`,
    );
  });
});
