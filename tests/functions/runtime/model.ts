/** The runtime under a model of the host, the brokers and the workflows, through random faults. */
import assert from "node:assert/strict";
import fc from "fast-check";
import { PermanentError } from "../../../functions";
import { KEYS, NEVER, refused, World } from "./world";

const BATCH = 5;
const LANES = 3;
const BAD = ["corrupt", "broken", "deadly"];

const nature = fc.oneof(
  { arbitrary: fc.constant("fine"), weight: 12 },
  { arbitrary: fc.constantFrom("flaky", "throttled", ...BAD), weight: 2 },
);
const fault = fc.record({
  kind: fc.constantFrom("outage", "storage", "worker", "instance", "deploy", "rebalance"),
  afterMs: fc.oneof(fc.integer({ min: 0, max: 400 }), fc.integer({ min: 0, max: 20_000 })),
  lastsMs: fc.integer({ min: 10, max: 60_000 }),
  which: fc.nat(1),
});

export const guarantees = fc.asyncProperty(
  fc.constantFrom("queue", "stream", "by key", "in bulk", "in bulk, returning failures"),
  fc.array(nature, { minLength: 10, maxLength: 60, size: "max" }),
  fc.array(fault, { maxLength: 8 }),
  (source, natures, faults) => new Simulation(source, natures).run(faults),
);

class Simulation {
  arrivals = [];
  calls = new Map();
  killedUnder = new Map();
  instances = [];
  turn = 0;
  outages = 0;
  storageFaults = 0;
  disruptions = 0;

  constructor(source, natures) {
    const mode = { order: source === "by key" ? "key" : "partition", bulk: source.startsWith("in bulk") };
    this.world = new World({ ...mode, timeoutMs: 2_000, breaker: { stalledForMs: 8_000, resumeAfterMs: 2_000 } });
    this.source = source;
    this.natures = natures;
    this.queue = natures.map((_, n) => ({ n, deliveries: 0, locked: false }));
  }

  async run(faults) {
    const { world } = this;
    let faulting = true;
    this.start();
    void this.workflows();
    void this.inject(faults).then(() => (faulting = false));
    await world.advance(4 * 3_600_000, () => !faulting && this.drained());
    assert.ok(this.drained(), "it never finished");

    const poisoned = new Map(world.poisoned.map((record) => [this.numberOf(record), record]));
    const firsts = [...new Set(this.arrivals)];
    this.natures.forEach((nature, n) => {
      assert.ok(firsts.includes(n) || poisoned.has(n), `${n} is lost`);
      // Two outside kills under an item that runs alone cannot be told from its own.
      const excused = BAD.includes(nature) || (poisoned.get(n)?.reason === "crash" && this.killedUnder.get(n) >= 2);
      assert.ok(excused || !poisoned.has(n), `${n} (${nature}) is poisoned: ${poisoned.get(n)?.reason}`);
    });
    assert.ok(this.arrivals.length - firsts.length <= this.disruptions * BATCH * LANES, "too many duplicates");
    // A handler that returns a failure has itself let later events past it.
    const lanes = { queue: 0, "by key": LANES * KEYS, "in bulk, returning failures": 0 }[this.source] ?? LANES;
    for (let lane = 0; lane < lanes; lane++) {
      const order = firsts.filter((n) => n % lanes === lane);
      assert.deepEqual(
        order,
        order.toSorted((a, b) => a - b),
      );
    }
  }

  numberOf({ id }) {
    const [partition, sequenceNumber] = id.split("-").map(Number);
    return this.source === "queue" ? Number(id.slice(1)) : sequenceNumber * LANES + partition;
  }

  handler = async (input, _context, process) => {
    const items = [input].flat();
    const numbers = items.map((item) => this.numberOf(item));
    const note = () =>
      numbers.forEach((n) =>
        this.killedUnder.set(n, (this.killedUnder.get(n) ?? 0) + Number(process.killedFromOutside === true)),
      );
    process.onDeath.push(note);
    await this.world.sleep(40 + (numbers[0] % 4) * 7 * (this.source === "by key"));
    if (!process.alive) return NEVER;
    // Its mark is cleared a moment later.
    this.world.after(10, () => process.onDeath.splice(process.onDeath.indexOf(note), 1));
    if (numbers.some((n) => this.natures[n] === "deadly")) return (process.kill(), NEVER);
    const failed = items
      .map((event) => ({ event, error: this.errorOf(this.numberOf(event)) }))
      .filter(({ error }) => error);
    if (failed.length > 0 && this.source !== "in bulk, returning failures") throw failed[0].error;
    this.arrivals.push(...numbers.filter((n) => !failed.some(({ event }) => this.numberOf(event) === n)));
    return failed;
  };

  errorOf(n) {
    const nature = this.natures[n];
    if (nature === "corrupt") return new PermanentError("corrupt");
    if (this.outages > 0) return refused();
    const call = this.calls.set(n, (this.calls.get(n) ?? 0) + 1).get(n);
    if (nature === "broken" || (nature === "flaky" && call <= 2)) return new Error(nature);
    if (nature === "throttled" && call <= 4) return Object.assign(new Error("busy"), { status: 429 });
  }

  drained() {
    if (this.source === "queue") return this.queue.length === 0;
    return Array.from({ length: LANES }).every(
      (_, lane) => (this.world.checkpoints.get(String(lane)) ?? -1) === this.lastOf(lane),
    );
  }

  lastOf(lane) {
    return Math.floor((this.natures.length - 1 - lane) / LANES);
  }

  async inject(faults) {
    const { world } = this;
    const endings = [];
    for (const { kind, afterMs, lastsMs, which } of faults) {
      await world.sleep(afterMs);
      const instance = this.instances[which];
      if (kind === "outage") endings.push((this.outages++, world.sleep(lastsMs).then(() => this.outages--)));
      else if (kind === "storage")
        endings.push(
          (this.storageFaults++,
          (world.storageDown = true),
          world.sleep(lastsMs).then(() => (world.storageDown = --this.storageFaults > 0))),
        );
      else if (kind === "rebalance") this.assign(this.turn + 1);
      else if (instance && kind === "deploy") this.deploy();
      else if (instance) {
        instance.process.killedFromOutside = true;
        instance.running = kind === "worker";
        instance.process.kill();
        this.instances = this.instances.filter(({ running }) => running);
        this.start();
      }
    }
    await Promise.all(endings);
  }

  async workflows() {
    const { world } = this;
    for (;;) {
      await world.sleep(500);
      if (world.row?.state !== "open") continue;
      this.stop();
      await world.sleep(Date.parse(world.row.resumeAt) - world.now);
      // When only bad items are left to try, it takes a person.
      await world.halfOpen(world.row.trips > 6 ? "person" : "timer");
      this.start();
    }
  }

  start() {
    while (this.instances.length < 2) {
      const instance = { running: true };
      const spawn = () => {
        instance.process = this.world.process(this.handler);
        instance.process.onDeath.push(() => (this.disruptions++, instance.running && spawn()));
      };
      spawn();
      this.instances.push(instance);
      for (let slot = 0; this.source === "queue" && slot < BATCH; slot++) void this.receive(instance);
    }
    this.assign(this.turn);
  }

  deploy() {
    this.stop();
    this.start();
  }

  stop() {
    for (const instance of this.instances.splice(0)) {
      instance.running = false;
      instance.process.killedFromOutside = true;
      void instance.process.interrupt().then(instance.process.kill);
    }
  }

  /** Resolves to whether the invocation succeeded; a worker's death fails it. */
  invoke(instance, call) {
    const { process } = instance;
    return new Promise((resolve) => {
      process.onDeath.push(() => resolve(false));
      void call(process).settled.then((state) => resolve(!state.startsWith("threw")));
    });
  }

  async receive(instance) {
    while (instance.running && this.queue.length > 0) {
      const message = this.queue.find(({ locked }) => !locked);
      if (message) {
        message.locked = true;
        if (await this.invoke(instance, (process) => process.message(message.n, ++message.deliveries)))
          this.queue.splice(this.queue.indexOf(message), 1);
        message.locked = false;
      }
      await this.world.sleep(message ? 5 : 500);
    }
  }

  assign(turn) {
    if (turn !== this.turn) this.disruptions++;
    this.turn = turn;
    this.owners ??= [];
    for (let lane = 0; this.source !== "queue" && lane < LANES; lane++) {
      const instance = this.instances[(lane + turn) % 2];
      if (this.owners[lane]?.instance !== instance) void this.pump((this.owners[lane] = { instance }), lane);
    }
  }

  // Like the real host, a former owner goes on retrying its batch, and then checkpoints it.
  async pump(owner, lane) {
    const [{ world }, { instance }, id] = [this, owner, String(lane)];
    for (let first = (world.checkpoints.get(id) ?? -1) + 1; instance?.running && this.owners[lane] === owner;) {
      const last = Math.min(first + BATCH - 1 - (this.turn % 2), this.lastOf(lane));
      if (first > last) {
        // A former owner's late checkpoint is overwritten by the next batch; these streams have no next batch.
        world.checkpoints.set(id, first - 1);
        await world.sleep(1_000);
        continue;
      }
      for (
        let retry = 0;
        instance.running && !(await this.invoke(instance, (process) => process.batch(first, last, retry, id)));
        retry++
      )
        await world.sleep(1_000);
      if (instance.running) world.checkpoints.set(id, last);
      first = last + 1;
    }
  }
}
