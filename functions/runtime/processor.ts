import type { IBackoff, IBackoffFactory } from "cockatiel";
import type { HandlerContext, HandlerModule, Message, StreamEvent } from "../contract/handler";
import type { PoisonReason, PoisonRecord } from "../contract/poison";
import type { WorkerSettings } from "../contract/settings";
import { type Timing, timingOf } from "../contract/timing";
import { Breaker, type BreakerPorts } from "./breaker/breaker";
import { classify, type Diagnosis } from "./classify";
import { describeError, summarise } from "./describe";
import { Gate } from "./gate";
import { type Delivery, viewOf } from "./item";
import { Held, type Place } from "./place";
import { type PoisonSink, sleep } from "./ports";
import { Stubbornness } from "./stubbornness";
import { runWithin } from "./time-limit";

export interface ProcessorPorts extends BreakerPorts {
  readonly poison: PoisonSink;
  readonly backoff: IBackoffFactory<unknown>;
  readonly endProcess: (why: string) => Promise<never>;
}

export type UserCode = HandlerModule<Message | StreamEvent>;
export type Log = HandlerContext["log"];

/** One item's story within one invocation. */
interface Job {
  readonly delivery: Delivery;
  readonly place: Place;
  readonly log: Log;
  readonly stubbornness: Stubbornness;
  runs: number;
  /** Failures that were the item's own. */
  faults: number;
  error?: unknown;
  backoff?: IBackoff<unknown>;
}

type Fate =
  | { readonly kind: "done" }
  | { readonly kind: "aside"; readonly reason: PoisonReason }
  | { readonly kind: "retry" | "hold"; readonly afterMs: number };

type Result = Diagnosis | { readonly kind: "succeeded" | "crashed" };

/** Decides each item's fate. It returns only once the item is handled or stored; otherwise it throws. */
export class Processor {
  readonly timing: Timing;
  readonly #breaker: Breaker;
  readonly #gate: Gate;

  constructor(
    private readonly code: UserCode,
    private readonly settings: WorkerSettings,
    readonly ports: ProcessorPorts,
  ) {
    this.timing = timingOf(settings);
    this.#breaker = new Breaker(settings, ports);
    this.#gate = new Gate(settings.concurrency, ports.clock);
  }

  async settle(delivery: Delivery, place: Place, log: Log): Promise<"done" | "aside"> {
    const stubbornness = new Stubbornness(this.settings.breaker.stalledForMs);
    const job: Job = { delivery, place, log, stubbornness, runs: 0, faults: 0 };
    for (;;) {
      if (this.ports.clock.now() >= place.deadline) throw outOfTime();
      const fate = await this.#step(job).catch((error: unknown) => this.#holdFor("state table", error, job));
      switch (fate.kind) {
        case "done":
          return "done";
        case "aside":
          await this.#setAside(job, fate.reason);
          return "aside";
        case "retry":
        case "hold":
          await this.#wait(job, fate);
      }
    }
  }

  async #step(job: Job): Promise<Fate> {
    const breaker = this.#breaker;
    const pass = await breaker.admit(job.delivery);
    if (!pass) {
      job.faults = 0;
      return { kind: "hold", afterMs: this.timing.flush };
    }
    try {
      if (job.stubbornness.proven(breaker.lastSuccessAt, breaker.changedAt) && !pass.trial)
        return { kind: "aside", reason: "stubborn" };
      // An attempt that began during an outage proves nothing about its item, even if it ends after.
      const beganInOutage = job.runs > 0 && breaker.inOutage();
      const result = await this.#attempt(job);
      return await this.#judge(job, result, pass.trial || beganInOutage);
    } finally {
      pass.release();
    }
  }

  async #attempt(job: Job): Promise<Result> {
    const { delivery, place, log } = job;
    const standing = await place.standing();
    if (standing === "guilty") {
      job.error = Object.assign(new Error("the process ended or froze while this item ran alone"), {
        name: "ProcessCrash",
      });
      return { kind: "crashed" };
    }
    const leaveGate = await this.#gate.enter(standing === "suspect", place.deadline);
    if (!leaveGate) throw outOfTime();
    try {
      await place.enter();
      job.runs++;
      const limits = { timeoutMs: this.settings.timeoutMs, graceMs: this.timing.grace };
      const outcome = await runWithin(this.ports.clock, limits, (signal) =>
        this.code.default(viewOf(delivery), { signal, log, attempt: job.faults + 1 }),
      );
      if (outcome.kind === "stuck") {
        this.#breaker.failed(delivery, outcome.error, false);
        await this.#breaker.sync();
        // Otherwise it could still write after its successor.
        return await this.ports.endProcess(`the handler ignored its abort signal on item ${delivery.id}`);
      }
      // Inside the gate: the next suspect may end the process.
      await place.leave(outcome.kind === "returned");
      if (outcome.kind === "returned") return { kind: "succeeded" };
      job.error = outcome.error;
    } finally {
      leaveGate();
    }
    return this.#diagnose(job);
  }

  async #diagnose(job: Job): Promise<Diagnosis> {
    const { probe } = this.code;
    const diagnosis = classify(job.error, this.ports.clock.now());
    if (!probe || diagnosis.kind === "permanent" || diagnosis.kind === "throttled") return diagnosis;
    const limits = { timeoutMs: this.timing.probe, graceMs: 0 };
    const outcome = await runWithin(this.ports.clock, limits, (signal) => probe({ signal, log: job.log }));
    return { kind: outcome.kind === "returned" && outcome.value !== false ? "fault" : "outage" };
  }

  async #judge(job: Job, result: Result, blameless: boolean): Promise<Fate> {
    const breaker = this.#breaker;
    if (result.kind === "succeeded") {
      await breaker.succeeded();
      return { kind: "done" };
    }
    if (result.kind === "permanent") return { kind: "aside", reason: "permanent" };
    this.ports.emit({ signal: "failed", id: job.delivery.id, kind: result.kind, error: summarise(job.error) });
    if (result.kind === "throttled")
      return { kind: "hold", afterMs: Math.max(result.retryAfterMs ?? 0, this.#backoff(job)) };

    breaker.failed(job.delivery, job.error, result.kind === "outage");
    // At once, since the next suspect may end the process before a report is due.
    if (result.kind === "crashed") await breaker.sync();
    if (result.kind === "outage") {
      // A probe that says "down" is believed.
      if (!this.code.probe) job.stubbornness.failed(this.ports.clock.now());
    } else if (!blameless && !breaker.inOutage()) {
      if (result.kind === "fault" && ++job.faults < this.settings.attempts)
        return { kind: "retry", afterMs: this.#backoff(job) };
      // Ask every instance first: together they may have seen an outage.
      if ((await breaker.sync()) && !breaker.inOutage())
        return { kind: "aside", reason: result.kind === "fault" ? "attempts" : "crash" };
      job.faults = 0;
    } else {
      job.faults = 0;
    }
    return { kind: "hold", afterMs: this.#backoff(job) };
  }

  async #setAside(job: Job, reason: PoisonReason): Promise<void> {
    const { id, position, enqueuedAt, bytes, properties, headers } = job.delivery;
    const record: PoisonRecord = {
      version: 1,
      app: this.settings.app,
      id,
      position,
      enqueuedAt: enqueuedAt.toISOString(),
      body: bytes.toString("base64"),
      properties,
      headers,
      reason,
      error: describeError(job.error),
      attempts: job.runs,
      setAsideAt: new Date(this.ports.clock.now()).toISOString(),
    };
    for (;;) {
      try {
        await this.ports.poison.put(record);
        return this.ports.emit({ signal: "set-aside", id, reason, error: summarise(job.error) });
      } catch (error) {
        await this.#wait(job, this.#holdFor("poison store", error, job));
      }
    }
  }

  #holdFor(what: string, error: unknown, job: Job): Fate & { kind: "retry" | "hold" } {
    if (error instanceof Held) throw error;
    this.ports.emit({ signal: "unreachable", what, error: summarise(error) });
    return { kind: "hold", afterMs: this.#backoff(job) };
  }

  async #wait({ place }: Job, { kind, afterMs }: Fate & { kind: "retry" | "hold" }): Promise<void> {
    const { clock } = this.ports;
    if (kind === "hold") await place.hold();
    await sleep(clock, Math.min(afterMs, place.deadline - clock.now()));
    if (clock.now() >= place.deadline) throw outOfTime();
  }

  #backoff(job: Job): number {
    job.backoff = (job.backoff ?? this.ports.backoff).next(undefined);
    return job.backoff.duration;
  }
}

function outOfTime(): Held {
  return new Held("this invocation is out of time; the item keeps its place");
}
