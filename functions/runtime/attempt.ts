import type { HandlerContext, Probe } from "../contract/handler";
import type { Timing } from "../contract/timing";
import { classify, type Diagnosis } from "./classify";
import { Context } from "./context";
import type { Gate } from "./gate";
import type { Delivery } from "./item";
import { outOfTime, type Place } from "./place";
import type { Clock } from "./ports";
import { runWithin } from "./time-limit";
import { Turn } from "./turn";

export interface Attempt {
  readonly delivery: Delivery;
  readonly place: Place;
  readonly given: Pick<HandlerContext, "log" | "attempt" | "shadow">;
  readonly trial: boolean;
  readonly call: (context: HandlerContext) => unknown;
  /** Just before `call`. */
  readonly onStart: () => void;
  /** It ignored its abort signal. Nothing else runs in its slot meanwhile. */
  readonly onStuck: (error: Error) => Promise<never>;
}

export type Result =
  | { readonly kind: "succeeded"; readonly elapsedMs: number; readonly value: unknown }
  | ((Diagnosis | { readonly kind: "crashed" }) & { readonly error: unknown });

/** Runs users' code once, in its turn and within its time, and says what kind of result that was. */
export class Attempter {
  constructor(
    private readonly gate: Gate,
    private readonly clock: Clock,
    private readonly limits: Pick<Timing, "grace" | "probe"> & { readonly timeoutMs: number },
    private readonly probe: Probe | undefined,
  ) {}

  async run({ delivery, place, given, trial, call, onStart, onStuck }: Attempt): Promise<Result> {
    // A healthy item awaits nothing here but its handler: each await is measurable beside a quick call.
    let { plain } = place;
    const standing = plain ? "trusted" : await place.standing();
    if (standing === "guilty") {
      const error = Object.assign(new Error("the process ended or froze while this item ran alone"), {
        name: "ProcessCrash",
      });
      return { kind: "crashed", error };
    }
    // A trial must give its answer, and a suspect must run alone, so neither makes way.
    const turn = new Turn(this.gate, trial || standing === "suspect" ? undefined : place.takeUrgent);
    const begun = turn.begin(standing === "suspect", place.deadline);
    if (begun !== true && !(await begun)) throw outOfTime();
    plain &&= place.plain;
    let error: unknown;
    try {
      if (!plain) await place.enter();
      onStart();
      const { timeoutMs, grace: graceMs } = this.limits;
      const outcome = await runWithin(this.clock, { timeoutMs, graceMs }, (allowance) =>
        call(new Context(delivery, given, allowance, () => turn.makeWay())),
      );
      if (outcome.kind === "stuck") return await onStuck(outcome.error);
      // Inside the gate: the next suspect may end the process.
      if (!plain) await place.leave(outcome.kind === "returned");
      if (outcome.kind === "returned") return { kind: "succeeded", value: outcome.value, elapsedMs: outcome.elapsedMs };
      ({ error } = outcome);
    } finally {
      turn.end();
    }
    return { ...(await this.#diagnose(error, given.log)), error };
  }

  async #diagnose(error: unknown, log: HandlerContext["log"]): Promise<Diagnosis> {
    const { probe } = this;
    const diagnosis = classify(error, this.clock.now());
    if (!probe || diagnosis.kind === "permanent" || diagnosis.kind === "throttled") return diagnosis;
    const limits = { timeoutMs: this.limits.probe, graceMs: 0 };
    const outcome = await runWithin(this.clock, limits, ({ controller: { signal } }) => probe({ signal, log }));
    return { kind: outcome.kind === "returned" && outcome.value !== false ? "fault" : "outage" };
  }
}
