import pc from "picocolors";
import { nearest } from "../../infra/config/fields";
import { type Mode, suits } from "../drills/drill";
import type { Ledger } from "../drills/rig/ledger";
import { type DrillResult, DRILLS, runDrill } from "../drills/run";
import { InputError, readStackFile, stackFilePath } from "../plan/stack-file";
import type { CommonOptions } from "./arguments";
import { table } from "./terminal";

export interface DrillOptions extends CommonOptions {
  readonly control?: boolean;
  readonly mode?: Mode | "partition";
  readonly verbose?: boolean;
}

export async function drill(name: string | undefined, options: DrillOptions): Promise<void> {
  const { control, mode, json, verbose } = options;
  const runnable = Object.entries(DRILLS).filter(
    ([, each]) => (!control || each.hasControl) && (!mode || suits(each, mode)),
  );
  const chosen = runnable.filter(([known]) => name === undefined || known === name.toLowerCase());
  if (name !== undefined && chosen.length === 0) {
    const among = control ? " with a control" : mode ? ` for --mode ${mode}` : "";
    const names = runnable.map(([known]) => known);
    throw new InputError(`There is no drill ${name}${among}. ${nearest(name, names)}`);
  }
  const base = (options.stack ?? options.config) ? readStackFile(stackFilePath(options)).config : undefined;
  const say = json ? console.error : console.log;

  const results: Record<string, DrillResult> = {};
  for (const [known, each] of chosen) {
    say(`${pc.bold(known)}${control ? " (control)" : ""}: ${each.fault}`);
    const result = (results[known] = await runDrill(each, { control, mode, base, log: verbose ? say : undefined }));
    for (const { claim, holds } of result.checks) say(`  ${holds ? pc.green("ok    ") : pc.red("FAILED")} ${claim}`);
    if (result.checks.some(({ holds }) => !holds)) process.exitCode = 1;
  }
  console.log(json ? JSON.stringify(name === undefined ? results : Object.values(results)[0]) : ledgerTable(results));
}

export function ledgerTable(ledgers: Readonly<Record<string, Ledger>>): string {
  const rows = Object.entries(ledgers).map(([name, ledger]) => ({
    "": name,
    Sent: ledger.sent,
    Processed: ledger.processed,
    Poisoned: ledger.poisoned,
    Retrying: ledger.retrying,
    Lost: ledger.lost,
    Duplicates: ledger.duplicates,
    "Out of order": ledger.outOfOrder,
  }));
  return table(rows);
}
