/** Plays a queue's scenario, and keeps all that its producers, its handler and its operator could see. */
import { pauseKey, resumeKey, parkedOfKey } from "../../functions/runtime/store/key-status";
import { IDEAL, Process } from "../../tools/testing/process";
import { isDuring } from "./downstream";
import { Run } from "./run";
import { MINUTE, SECOND, START } from "./time";

// With its properties, it only just fits Standard's limit.
const LARGE = "x".repeat(256 * 1024 - 330);
const QUIET_KEYS = 7;

export class QueueRun extends Run {
  byId = new Map();
  /** As `{ tier, key, from, to }`. */
  pauses = [];
  /** As `{ tier, key, limits, from, to }`: it was asked for at `from`, and stored by `to`. */
  limitChanges = [];

  /** How long the work that is left could take at worst, and then half an hour. */
  get patienceMs() {
    const workMs = this.items.reduce((sum, { ms }) => sum + Math.max(ms, 500), 0);
    return 30 * MINUTE + workMs;
  }

  /** Long enough for the messages of a key that stays down to reach their `retryFor`. */
  get lingerMs() {
    const { queue, troubles } = this.scenario;
    const staysDown = troubles.some(({ how, forMs }) => how === "down" && forMs === Infinity);
    return staysDown && queue.tiers.some(({ retryFor }) => retryFor) ? 20 * MINUTE : 0;
  }

  troublesOf({ source, isQuiet, keyRank }) {
    const name = isQuiet ? "quiet" : source?.name;
    return this.scenario.troubles.filter(
      (each) => each.kind === "outage" || (each.kind === "keys" && each.of === name && keyRank < each.share),
    );
  }

  async handle(message, context, process) {
    const item =
      this.byId.get(message.id) ?? this.#add({ id: message.id, tier: message.tier, ms: 5, isUnplanned: true });
    const [error] = await this.downstream.call([item], [message], context, process);
    if (error) throw error;
    if (item.nature?.kind !== "parent" || message.tier !== item.tier) return;
    const [id] = context.send(item.tier, { body: {} });
    if (!this.byId.has(id)) this.#add({ id, tier: item.tier, key: message.key, ms: 5, parent: item });
  }

  /** Quiet keys go on sending until the end. */
  async trickle() {
    for (let n = 0; ; n++) {
      await this.stack.sleep(9 * SECOND + 2 * SECOND * this.random());
      if (this.isOver) return;
      for (const { name: tier } of this.scenario.queue.tiers) {
        const item = this.#add({
          id: `quiet-${tier}-${n}`,
          tier,
          key: `quiet-${n % QUIET_KEYS}`,
          ms: 20,
          isQuiet: true,
          keyRank: (n % QUIET_KEYS) / QUIET_KEYS,
        });
        void this.#send(this.stack.producer, [item]);
      }
    }
  }

  async sendAll(source) {
    const { stack } = this;
    const { count, everyMs, options } = source;
    const producer = stack.newProducer({ free: everyMs === 0, extra: { timeToLive: options.ttlMs } });
    // All of its numbers are drawn now, so that no other source's timing changes them.
    const drawn = Array.from({ length: count }, (_, n) => this.#draw(source, n));
    await stack.sleep(source.at);
    const sends = [];
    for (const some of everyMs === 0 ? [drawn] : drawn.map((each) => [each])) {
      const items = some.map((each) => this.#add(each));
      sends.push(
        this.#send(producer, items).then(() => Promise.all(items.map((item) => this.#followUp(item, producer)))),
      );
      await stack.sleep(everyMs);
    }
    await Promise.all(sends);
  }

  async operate(trouble) {
    const { stack } = this;
    const source = this.scenario.traffic.find(({ name }) => name === trouble.of);
    if (trouble.kind === "redrive") return this.#redrive();
    if (!source) return;
    const { parking } = stack.storesOf(source.tier);
    if (trouble.kind === "drop") return this.#drop(source, parking);
    if (trouble.kind === "limit") return this.#limit(source, trouble.limits);
    const keys = trouble.how === "paused" ? keysOf(source).filter(({ keyRank }) => keyRank < trouble.share) : [];
    const pauses = keys.map(({ key }) => ({ tier: source.tier, key, from: this.now, to: Infinity }));
    this.pauses.push(...pauses);
    for (const { key } of this.scenario.isKeyless ? [] : pauses) await pauseKey(parking, key, stack.now);
    if (trouble.forMs === Infinity) return;
    await stack.sleep(trouble.forMs);
    for (const pause of pauses) {
      pause.to = this.now;
      await resumeKey(parking, pause.key, stack.now);
    }
  }

  /** Why it may still be waiting at this time, if there is a reason that no time will end. */
  reasonToWait(item) {
    // What a handler sends has its key, and so waits with the rest of that key's messages.
    const trouble = this.troublesOf(item.parent ?? item).find((each) => isDuring(each, this.now));
    if (trouble) return trouble.how;
    if (this.pauses.some(({ tier, key, to }) => tier === item.tier && key === item.key && to > this.now))
      return "paused";
    if (["broken", "unreachable"].includes(item.nature?.kind)) return item.nature.kind;
    // docs/priorities.md: a promoted message runs under the timeout of the tier above.
    if (item.calls.some(({ tier, result }) => tier !== item.tier && result === "timeout")) return "promoted";
    return (
      item.after?.some(
        (member) => this.reasonToWait(member) || member.ttlMs || !member.isAccepted || member.droppedAt,
      ) && "after"
    );
  }

  async isSettled() {
    const places = await this.#places();
    const isWaiting = (item) => places.get(item.id)?.some(({ place }) => place === "tier" || place === "parked");
    const isOld = (item) => this.now - item.sentAt > 30 * SECOND;
    const breakers = await Promise.all(this.stack.apps.map((app) => app.breaker()));
    if (breakers.some(({ kind }) => kind === "open" || kind === "trial")) return false;
    return !this.items.some((item) => isWaiting(item) && (item.source || isOld(item)) && !this.reasonToWait(item));
  }

  /** Notes why messages are waiting. */
  async look() {
    for (const { name } of this.scenario.queue.tiers) {
      const { parking } = this.stack.storesOf(name);
      let left = 5;
      for await (const item of parking.list()) {
        const { record } = await parking.get(item.name);
        this.count(`waits ${item.state === "retrying" ? "to be retried" : record.error.name}`);
        if (item.stage.kind !== "waiting") this.count(`waits ${item.stage.kind}`);
        if (--left === 0) break;
      }
    }
  }

  /** What an operator finds at the end. */
  async inspect() {
    const { stack } = this;
    this.isOver = true;
    this.endedAt = this.now;
    this.places = await this.#places();
    if (!this.scenario.queue.remember) return;
    // With no process between, so that no time passes.
    const results = stack.queue.resultsIn(new Process("inspector", stack.cloud.clock, IDEAL));
    for (const item of this.items) item.state = (await results.state(item.id)).state;
  }

  #add(fields) {
    const item = { ...fields, calls: [], sentAt: this.now, order: this.items.length };
    if (this.scenario.isKeyless) item.key = undefined;
    item.after = fields.afterIds?.map((id) => this.byId.get(id));
    item.dueAt = item.sentAt + (item.delayMs ?? 0);
    this.items.push(item);
    this.byId.set(item.id, item);
    return item;
  }

  #draw(source, n) {
    const { random } = this;
    const { name, tier, keys, ms, options, count } = source;
    const { delayMs, ttlMs, isLarge, names, cancelShare = 0, afterShare = 0, repeatShare = 0 } = options;
    const index = { none: 0, each: n, even: n % keys.count, zipf: Math.floor(keys.count ** random()) - 1 }[keys.kind];
    const isFollowUp = random() < afterShare && n >= 2;
    return {
      ...{ id: `${name}${n}`, source, tier, delayMs, ttlMs, isLarge, nature: this.natureFrom(source) },
      ms: Math.ceil(ms * (0.8 + 0.4 * random())),
      key: keys.kind === "none" ? undefined : `${name}-${index}`,
      keyRank: index / (keys.count ?? count),
      replace: names && `${name}:${n % names}`,
      afterIds: isFollowUp ? [`${name}${n - 1}`, `${name}${Math.floor(random() * (n - 1))}`] : undefined,
      cancelAfterMs: random() < cancelShare ? 30 * SECOND * random() : undefined,
      repeatAfterMs: random() < repeatShare && !names ? 10 * SECOND * random() : undefined,
    };
  }

  /** A send that fails may or may not have reached the topic. */
  async #send(producer, items) {
    const messages = items.map(({ id, key, delayMs, replace, afterIds, isLarge }) => ({
      ...{ id, key, replace, after: afterIds },
      body: isLarge && !replace && !afterIds ? LARGE : {},
      delay: delayMs && `${delayMs}ms`,
    }));
    const isAccepted = await producer.send(items[0].tier, messages).then(
      () => true,
      () => false,
    );
    for (const item of items) {
      item.isAccepted ||= isAccepted;
      item.acceptedAt ??= this.now;
    }
  }

  async #followUp(item, producer) {
    const { stack } = this;
    if (item.cancelAfterMs !== undefined) {
      await stack.sleep(item.cancelAfterMs);
      item.cancelAskedAt = this.now;
      await producer.cancel(item.id).then(
        () => (item.cancelledAt = this.now),
        () => undefined,
      );
    } else if (item.repeatAfterMs !== undefined) {
      await stack.sleep(item.repeatAfterMs);
      item.repeatedAt = this.now;
      await this.#send(stack.producer, [item]);
    }
  }

  async #redrive() {
    const { queue, process } = this.stack;
    for (const { name } of this.scenario.queue.tiers) {
      const note = (id) => Object.assign(this.byId.get(id) ?? {}, { redrivenAt: this.now });
      await queue.redrive(name, process, note).catch(() => undefined);
    }
  }

  async #limit(source, limits) {
    const { tier } = source;
    for (const { key } of keysOf(source).slice(0, 3)) {
      const change = { tier, key, limits, from: this.now, to: Infinity };
      this.limitChanges.push(change);
      // One that fails may or may not have been stored.
      await this.stack
        .key(key, tier)
        .setLimits(limits)
        .then(
          () => (change.to = this.now),
          () => undefined,
        );
    }
  }

  async #drop(source, parking) {
    const [{ key }] = keysOf(source);
    for await (const { name, id } of parkedOfKey(parking, key)) {
      const claimed = await parking.claim(name, { forMs: MINUTE });
      if (claimed.kind === "claimed" && (await claimed.claim.remove())) this.byId.get(id).droppedAt = this.now;
    }
  }

  /** By id, where its copies are. */
  async #places() {
    const { queue } = this.stack;
    const places = new Map();
    const note = (id, found) => places.set(id, [...(places.get(id) ?? []), found]);
    for await (const { delivery } of queue.topic.delayed()) note(delivery.id, { place: "tier" });
    for (const { name, route } of queue.plan.tiers) {
      const subscription = queue.topic.subscription(route.subscription);
      const { poison, parking } = this.stack.storesOf(name);
      for (const { delivery } of await subscription.browse(0n, Infinity)) note(delivery.id, { place: "tier" });
      for (const { delivery, deadLetterReason } of await subscription.deadLetters.browse(0n, Infinity))
        note(delivery.id, { place: deadLetterReason === "TTLExpiredException" ? "expired" : "tier" });
      for await (const { id } of parking.list()) note(id, { place: "parked" });
      for (const { id, reason, error, setAsideAt } of poison.records)
        note(id, { place: "poisoned", reason, error: error.name, at: Date.parse(setAsideAt) - START, tier: name });
    }
    return places;
  }
}

function keysOf({ name, keys, count }) {
  const length = keys.count ?? count;
  return Array.from({ length }, (_, index) => ({ key: `${name}-${index}`, keyRank: index / length }));
}
