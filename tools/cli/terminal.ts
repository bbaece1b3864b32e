/** How a command talks to the person who runs it. */
import { SingleBar } from "cli-progress";
import Table from "cli-table3";
import { createInterface } from "node:readline";
import { printable } from "../../functions/runtime/errors/redact";
import type { Progressing } from "../../functions/runtime/operator/key-actions";
import { InputError } from "../plan/stack-file";

/** A table's cells, by the headings of their columns. Null is a reading that failed. */
export type Row = Readonly<Record<string, string | number | null>>;

export const UNKNOWN = "?";

/** Prints a command's result. */
export function print({ json }: { readonly json?: boolean }, result: unknown, forPeople: () => string): void {
  console.log(printable(json ? JSON.stringify(result) : forPeople()));
}

/** Joins the lines, and leaves out each that is false or empty. */
export function lines(...all: readonly (string | false | null | undefined)[]): string {
  return all.filter(Boolean).join("\n");
}

/** Readable without colour, and empty if there are no rows. The first row names the columns. */
export function table(rows: readonly Row[]): string {
  if (!rows[0]) return "";
  const head = Object.keys(rows[0]);
  const drawn = new Table({ head, style: { head: [], border: [], compact: true } });
  // Cells are escaped before the table is drawn, or its columns would not line up.
  const textOf = (cell: Row[string] = ""): string => printable(String(cell ?? UNKNOWN));
  drawn.push(...rows.map((row) => head.map((name) => textOf(row[name]))));
  return drawn.toString();
}

/** Returns only if the answer is yes. */
export async function confirm(question: string, { yes }: { readonly yes?: boolean }): Promise<void> {
  if (yes) return;
  process.stderr.write(`${printable(question)} [y/N] `);
  const input = createInterface({ input: process.stdin });
  const answer = await input[Symbol.asyncIterator]().next();
  input.close();
  if (answer.done)
    throw new InputError("\nThere was no answer, so nothing was changed. Add --yes to go on without one.");
  if (!/^y(es)?$/i.test(answer.value.trim())) throw new Error("Nothing was changed.");
}

/** Shows a bar on a terminal while `work` runs, and nothing in a log. */
export async function withProgress<Result>(
  total: number,
  work: (advance: (count?: number) => void) => Promise<Result>,
): Promise<Result> {
  const bar = new SingleBar({
    format: "{bar} {value}/{total}, {eta_formatted} left",
    clearOnComplete: true,
    etaBuffer: 200,
  });
  bar.start(total, 0);
  return work((count = 1) => bar.increment(count)).finally(() => bar.stop());
}

/** As `withProgress`, for work that Ctrl-C ends early through its signal. */
export function interruptibly<Result>(total: number, work: (options: Progressing) => Promise<Result>): Promise<Result> {
  const stop = new AbortController();
  void interrupted().then(() => stop.abort());
  return withProgress(total, (advance) => work({ signal: stop.signal, onProgress: () => advance() }));
}

/** Resolves on Ctrl-C, on a request to end, or when the parent has gone: npm does not always pass its signals on. */
export function interrupted(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => resolve());
    const parent = process.ppid;
    if (process.env.npm_command) setInterval(() => process.ppid !== parent && resolve(), 500).unref();
  });
}
