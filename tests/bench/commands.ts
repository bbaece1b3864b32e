/** The operator's commands, on a local stack. */
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { stringify } from "yaml";
import { DEVELOPER } from "../../tools/local/access";
import { operatorView } from "../../tools/local/operator-view";
import { singleBody } from "../../tools/operate/bodies";
import { find } from "../../tools/operate/find/find";
import { localTarget } from "../../tools/operate/locate";
import { act } from "../../tools/operate/poison/actions";
import { groupsOf } from "../../tools/operate/poison/reading";
import { sendItems } from "../../tools/operate/send";
import { tiersOf } from "../../tools/operate/workloads";
import { CLI, roundRobin, row, withCommand, withProject, withStack } from "./harness";
import { retryingRecord } from "./records";

const RETRYING = 20_000;
const BASELINE_RETRYING = 2_000;
const NAMED = 500;
const FILES = { "handler.js": "export default () => {};" };

/** Resolves to their refs. */
async function fill(store, count) {
  const put = async (n) => store.put(await retryingRecord(n, Date.now() + 86_400_000));
  await Readable.from(Array(count).keys()).forEach(put, { concurrency: 16 });
  return Readable.from(store.list())
    .map(({ name }) => `high:retrying:${name}`)
    .toArray();
}

/** For each message, with the count that the command makes first. */
async function timeToDrop(target, criteria, expected) {
  const began = performance.now();
  const { done } = await act(target, "drop", { ...criteria, counted: await groupsOf(target, criteria) });
  if (done !== expected) throw new Error(`${done} of ${expected} were dropped.`);
  return (performance.now() - began) / done;
}

function dropAmong(count) {
  return withStack({ handler: "handler.js", tiers: ["high"] }, FILES, {}, async (stack) => {
    const target = localTarget(operatorView(stack.services, DEVELOPER));
    try {
      const all = await fill(target.parking(tiersOf(target.outputs)[0]), count);
      const refs = all.filter((_, index) => index % (count / NAMED) === 0);
      return [await timeToDrop(target, { refs }, NAMED), await timeToDrop(target, {}, count - NAMED)];
    } finally {
      await target.close();
    }
  });
}

export async function dropAtScale() {
  const small = await dropAmong(BASELINE_RETRYING);
  const large = await dropAmong(RETRYING);
  return [row("drop-some", "ms each", large[0], small[0]), row("drop-all", "ms each", large[1], small[1])];
}

/** For a poisoned message and for an id that was never sent, with `remember`. */
function findAmong(count) {
  const files = {
    "handler.js": 'export default () => { throw Object.assign(new Error(), { name: "PermanentError" }); };',
  };
  return withStack({ handler: "handler.js", remember: "1h", tiers: ["high"] }, files, {}, async (stack) => {
    const target = localTarget(operatorView(stack.services, DEVELOPER));
    try {
      await fill(target.parking(tiersOf(target.outputs)[0]), count);
      await sendItems(target, "high", singleBody("{}"), { count: 1, id: "order-7" });
      while ((await target.outcomes.get("order-7"))?.state !== "poisoned") await setTimeout(100);
      const timeToFind = async () => {
        const began = performance.now();
        const found = await find(target, "order-7");
        await find(target, "never");
        if (!found.ref) throw new Error(`Its record was not found: ${found.summary}`);
        return performance.now() - began;
      };
      return (await roundRobin(5, [timeToFind]))[0];
    } finally {
      await target.close();
    }
  });
}

export async function findAtScale() {
  const small = await findAmong(BASELINE_RETRYING);
  const large = await findAmong(11_000);
  return [row("find-growth", "ms", large, small)];
}

export function commandTimes() {
  const keys = {
    handler: "handler.js",
    tiers: ["high", "low"],
    stream: { consumers: [{ name: "orders", handler: "handler.js" }] },
  };
  return withProject(keys, FILES, ({ root, config }) => {
    const path = join(root, "Pulumi.bench.yaml");
    writeFileSync(path, stringify({ config }));
    const timeOf = (args) => async () => {
      const began = performance.now();
      await promisify(execFile)(process.execPath, [CLI, ...args, "--local", "--config", path]);
      return performance.now() - began;
    };
    return withCommand(["dev", "--config", path], {}, async () => {
      const [send, status, find] = await roundRobin(
        5,
        [["send", "high", "{}"], ["status"], ["find", "order-7"]].map(timeOf),
      );
      return [row("status-time", "ms", status, send), row("find-time", "ms", find, send)];
    });
  });
}
