/** Work that is sent by a handler or a schedule, that follows other work, or whose id is remembered. */
import { PermanentError } from "../../../functions";
import { HOUR, SECOND, START } from "../time";
import { answered, startDrill, TIER_MODES } from "./drill";

const HIGH = "high";
const LOW = "low";

/** Calls `listener` with each id that the topic takes, before its sender hears so. It may throw, to refuse them. */
function onSend({ stack }, listener) {
  const { topic } = stack.queue;
  topic.send = async (messages) => {
    for (const { messageId } of messages) listener(messageId);
    await Object.getPrototypeOf(topic).send.call(topic, messages);
  };
}

describe.each(TIER_MODES)("with %s apps", (mode) => {
  test("follow-up: only an attempt that succeeds sends, a refused send is retried alone, and a crash repeats its id", async () => {
    const queue = { tiers: [{ name: HIGH, sendsTo: [LOW], attempts: 2, retryFor: "0s" }, { name: LOW }] };
    const drill = await startDrill({ mode, queue }, ({ ref, sendsTo, fails = 0, tries, context }) => {
      if (sendsTo) context.send(sendsTo, { body: { ref: `${ref}/next` } });
      if (tries <= fails) throw answered(500);
    });
    const ids = [];
    let before = () => undefined;
    onSend(drill, (id) => {
      if (!id.endsWith(":low:1")) return;
      before();
      ids.push(id);
    });
    drill.app.deploy();
    const untilFollowed = async (items) => {
      await drill.untilHandled(items.map(({ ref }) => drill.item({ ref: `${ref}/next` })));
      await drill.untilDrained();
    };

    const [bad, ...good] = await drill.messages(HIGH, 12, (index) => ({ sendsTo: LOW, fails: [99, 1][index] }));
    await untilFollowed(good);
    expect(ids.splice(0).sort()).toEqual(good.map(({ id }) => `${id}:low:1`).sort());

    let refusals = 3;
    before = () => {
      if (refusals-- > 0) throw Object.assign(new Error("The topic is full."), { code: "QuotaExceeded" });
    };
    const refused = await drill.messages(HIGH, 1, { sendsTo: LOW });
    await untilFollowed(refused);
    expect(drill.callsOf(refused)).toHaveLength(1);
    expect(ids.splice(0)).toHaveLength(1);

    before = () => ids.length === 0 && drill.calls.at(-1).process.end();
    const crashed = await drill.messages(HIGH, 1, { sendsTo: LOW });
    await untilFollowed(crashed);
    expect(ids).toEqual(Array(2).fill(`${crashed[0].id}:low:1`));

    const misdirected = await drill.messages(HIGH, 1, { sendsTo: HIGH });
    await drill.finish({ poisoned: [bad, ...misdirected] });
    expect(drill.poison.at(-1).error.message).toContain("sendsTo has only low");
  });

  test("cancel-and-after: twenty sends for two documents, from two producers, run twice", async () => {
    const drill = await startDrill({ mode, queue: { tiers: [{ name: HIGH }], remember: "10m" } });
    const { stack } = drill;
    const producers = [stack.newProducer(), stack.newProducer()];
    for (let n = 0; n < 20; n++) {
      const edit = { id: `edit-${n}`, body: { ref: `edit-${n}` }, replace: `doc-${n % 2}`, after: ["typed"] };
      await stack.awaiting(producers[n % 4 < 2 ? 0 : 1].send(HIGH, edit));
    }
    await drill.messages(HIGH, 1, { ref: "typed" });
    await drill.finish();
    expect(drill.arrivals.map(({ ref }) => ref).sort()).toEqual(["edit-18", "edit-19", "typed"]);
  });

  test("cancel-and-after: a follow-up is told how each id has ended, although the worker and the watcher die", async () => {
    const queue = { tiers: [{ name: HIGH }], remember: "10m" };
    const drill = await startDrill({ mode, queue }, async ({ fails = 0, isBad, rows, tries, item, context, work }) => {
      if (tries <= fails) throw answered(503);
      if (isBad) throw new PermanentError("this handler has a bug");
      for (let row = 1; row <= rows; row++) context.progress({ row });
      if (rows) await work(50 * SECOND);
      return item.after;
    });
    const { stack, producer } = drill;
    const other = stack.newProducer();
    const stateOf = (id) => stack.awaiting(other.state(id));
    const good = await drill.messages(HIGH, 97, (index) => index === 0 && { fails: 4 });
    const bad = await drill.messages(HIGH, 1, { isBad: true });
    const cancelled = [
      { id: "import", body: { ref: "import", rows: 5_000 } },
      { id: "reminder", body: { ref: "reminder" }, delay: "1d" },
    ];
    await stack.awaiting(producer.send(HIGH, cancelled));
    const idsOf = (items) => items.map(({ id }) => id);
    const [summary] = await drill.messages(HIGH, 1, {}, { after: idsOf([...good, ...bad, ...cancelled]) });

    await drill.until("the follow-up is parked", async () => (await stateOf(summary.id)).state === "parked");
    for (const { worker } of drill.app.instances) worker.end();
    stack.watcher.kill(SECOND);
    await drill.until("the import runs again", () => drill.callsOf([{ ref: "import" }]).length > 1);
    await drill.advance("3s");
    expect(await stateOf("import")).toEqual({ state: "running", progress: { row: 5_000 } });
    for (const { id } of cancelled) await stack.awaiting(other.cancel(id));

    await drill.untilHandled([summary]);
    expect(await stack.awaiting(other.result(summary.id))).toEqual({
      done: idsOf(good),
      poisoned: idsOf(bad),
      cancelled: idsOf(cancelled),
      dropped: [],
    });
    await expect(stack.awaiting(producer.result("import"))).rejects.toMatchObject({ reason: "cancelled" });
    await drill.finish({ poisoned: bad });
  });
});

describe("repeated-ids", () => {
  const queue = { tiers: [HIGH, LOW], remember: "10m" };
  const sendAgain = (drill, tier, messages) => drill.stack.awaiting(drill.stack.newProducer().send(tier, messages));

  test("20 ids, each sent three times at once, run once", async () => {
    const drill = await startDrill({ queue }, ({ work }) => work(300));
    const items = await drill.messages(HIGH, 20);
    const copies = items.map(({ id, bytes }) => ({ id, body: bytes }));
    await sendAgain(drill, HIGH, copies);
    await sendAgain(drill, HIGH, copies);
    await drill.finish();
    expect(drill.calls).toHaveLength(20);
  });

  test("an id that is reused for another body, subject or tier is poisoned", async () => {
    const drill = await startDrill({ queue });
    const [first] = await drill.messages(HIGH, 1);
    await drill.untilDrained();
    const other = drill.item();
    await sendAgain(drill, HIGH, { id: first.id, body: other.bytes });
    await sendAgain(drill, HIGH, { id: first.id, body: first.bytes, subject: "another job" });
    await sendAgain(drill, LOW, { id: first.id, body: first.bytes });
    await drill.finish({ poisoned: [other, first, first] });
    expect(drill.poison.map(({ error }) => error.name)).toEqual(Array(3).fill("IdReused"));
  });

  test("a message whose process dies under its claim is handled", async () => {
    const drill = await startDrill({ queue }, ({ work }) => work(30 * SECOND));
    await drill.messages(HIGH, 1);
    const { process } = await drill.until("it has its claim", () => drill.calls[0]);
    process.end();
    await drill.finish();
  });

  test("old outcomes are swept, and the newest is kept", async () => {
    const drill = await startDrill({ queue });
    const stored = () => drill.stack.cloud.outcomes.expiries("00", "ff", "");
    await drill.untilHandled(await drill.messages(HIGH, 3));
    await drill.advance("9m");
    const [newest] = await drill.messages(HIGH, 1);
    await drill.untilDrained();
    expect(await stored()).toHaveLength(4);
    await drill.until("the old rows are swept", async () => (await stored()).length === 1, "9m");
    expect(await drill.stack.awaiting(drill.producer.state(newest.id))).toMatchObject({ state: "done" });
  });
});

describe("schedule", () => {
  const idsSent = (drill) => drill.arrivals.map(({ id }) => id);

  test("a new one makes up for nothing, and after three nights without a watcher only the latest firing is sent", async () => {
    // Nine hours before the start, in Tokyo's time.
    const schedules = [{ name: "nightly", cron: "0 12 * * *", timeZone: "Asia/Tokyo", tier: LOW, body: {} }];
    const drill = await startDrill({ queue: { tiers: [LOW], schedules }, instances: 1 });
    await drill.advance("2m");
    expect(idsSent(drill)).toEqual([]);
    drill.stack.watcher.kill(72 * HOUR);
    await drill.advance(72 * HOUR);
    await drill.advance("2m");
    drill.stack.watcher.kill(0);
    await drill.advance("2m");
    expect(idsSent(drill)).toEqual([`nightly@${new Date(START + 63 * HOUR).toISOString()}`]);
  });

  test("it goes on after a crash and a deployment, and only a firing that is cut off as it is sent repeats its id", async () => {
    const queue = { tiers: [LOW], schedules: [{ name: "often", cron: "* * * * *", tier: LOW, body: {} }] };
    const drill = await startDrill({ queue, instances: 1 });
    const firing = (minute) => `often@2030-01-01T12:0${minute}:00.000Z`;
    let isKilled = false;
    onSend(drill, (id) => {
      if (id !== firing(2) || isKilled) return;
      isKilled = true;
      drill.stack.watcher.kill(SECOND);
    });
    drill.deployQueue(queue);
    await drill.advance("210s");
    drill.deployQueue(queue);
    await drill.advance("2m");
    expect(idsSent(drill)).toEqual([1, 2, 2, 3, 4, 5].map(firing));
  });
});

test("a stall is over once its message is cancelled, though the next try is far off", async () => {
  const drill = await startDrill({ queue: { tiers: [HIGH], remember: "1d" } }, ({ isBad }) => {
    if (isBad) throw answered(500);
  });
  const [message] = await drill.messages(HIGH, 1, { isBad: true });
  await drill.untilNotice("stalled");
  await drill.advance("2h");
  const tries = drill.callsOf([message]).length;
  await drill.until("it has failed again", () => drill.callsOf([message]).length > tries, "2h");
  await drill.advance("5s");

  await drill.stack.awaiting(drill.producer.cancel(message.id));
  await drill.messages(HIGH, 1);
  await drill.advance("5m");
  expect(drill.noticeKinds).toEqual(["stalled", "moving"]);
});
