import { randomUUID } from "node:crypto";
import { PartlyDoneError } from "../../functions/runtime/operator/claimed";
import type { Progressing } from "../../functions/runtime/operator/key-actions";
import { explain } from "../operate/explain";
import { InputError } from "../plan/stack-file";
import type { Operation, Report } from "./api";

type Work = (progressing: Progressing) => Promise<Report>;

interface Started {
  operation: Operation;
  readonly subject: string;
  readonly stop: AbortController;
  readonly ended: Promise<void>;
}

const MAX_FINISHED = 20;

/** Redrives and drops. They go on when their tab is closed, and every tab sees them. */
export class Operations {
  #all: Started[] = [];

  list(): Operation[] {
    return this.#all.map(({ operation }) => operation);
  }

  /** One at a time for each `subject`, since a second would only find its items taken. */
  start(subject: string, about: Pick<Operation, "title" | "total">, work: Work): Operation {
    const running = this.#all.filter(({ operation }) => operation.outcome.state === "running");
    const other = running.find((each) => each.subject === subject)?.operation;
    if (other) throw new InputError(`Nothing was done, since this is under way for the same items: ${other.title}`);
    const stop = new AbortController();
    const update = (change: Partial<Operation>): void => void (started.operation = { ...started.operation, ...change });
    const started: Started = {
      operation: { ...about, id: randomUUID(), done: 0, outcome: { state: "running" } },
      subject,
      stop,
      ended: Promise.resolve()
        .then(() => work({ signal: stop.signal, onProgress: (done) => update({ done }) }))
        .then(
          ({ summary, remedies, unmet }) => update({ outcome: { state: "done", summary, remedies, unmet } }),
          (error: unknown) => {
            const cause = explain(error instanceof PartlyDoneError ? error.cause : error);
            const summary = `It ended after ${started.operation.done} of ${about.total}. ${cause}`;
            update({ outcome: { state: "failed", summary, remedies: [] } });
          },
        ),
    };
    const finished = this.#all.filter((each) => !running.includes(each));
    this.#all = [...finished.slice(-MAX_FINISHED), ...running, started];
    return started.operation;
  }

  stop(id: string): void {
    this.#all.find(({ operation }) => operation.id === id)?.stop.abort();
  }

  /** Resolves when those that are running have ended. */
  async ended(): Promise<void> {
    await Promise.all(this.#all.map(({ ended }) => ended));
  }
}
