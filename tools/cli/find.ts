/** The commands that take an id. */
import type { Result } from "../../functions/contract/outcome";
import { cancelMessage } from "../operate/cancel";
import { find as findItem } from "../operate/find/find";
import type { Finding, Looked } from "../operate/find/finding";
import { counted } from "../operate/words";
import { describeReport, operating, type OperatorOptions, reporting } from "./operating";
import { lines, print } from "./terminal";

export interface FindOptions extends OperatorOptions {
  readonly limit?: number;
}

const MAX_SHOWN = 4_000;

export function find(id: string, options: FindOptions): Promise<void> {
  return operating(options, async (target) => {
    const finding = await findItem(target, id, options);
    const progress = finding.progress && (JSON.parse(finding.progress) as unknown);
    print(options, { ...finding, ...resultFields(finding.result), progress }, () => describe(finding));
    // `unknown` is an answer, unless a place could not be read.
    if (finding.state === "unknown" && finding.looked.some(({ error }) => error)) process.exitCode = 1;
  });
}

export function cancel(id: string, options: OperatorOptions): Promise<void> {
  return reporting(options, (target) => cancelMessage(target, id));
}

/** With `--json`, a result is the handler's value itself, and not its stored form. */
function resultFields(result: Result | undefined): object {
  switch (result?.kind) {
    case "json":
      return { result: JSON.parse(result.json) as unknown };
    case "bytes":
      return { result: result.base64, resultEncoding: "base64" };
    default:
      return { result: undefined };
  }
}

function describe(finding: Finding): string {
  const { id, state, sightings, history, looked } = finding;
  const details = sightings.flatMap(({ app, error, result, progress, ref }) => {
    const where = sightings.length > 1 ? ` in ${app}` : "";
    return [
      error && `Error${where}: ${error}`,
      progress && `Progress${where}: ${progress}`,
      result && `Result${where}: ${describeResult(result)}`,
      ref && `See \`switchyard poison show ${ref}\`.`,
    ];
  });
  return lines(
    `${id}: ${state}`,
    describeReport(finding),
    ...details,
    ...(history.length > 0 ? ["History:", ...history.map(({ at, text }) => `  ${at.toISOString()}  ${text}`)] : []),
    ...describeLooked(looked),
  );
}

function describeResult(result: Result): string {
  switch (result.kind) {
    case "none":
      return "none";
    case "json":
      return result.json.length > MAX_SHOWN
        ? `${result.json.slice(0, MAX_SHOWN)}... --json has all of it.`
        : result.json;
    case "bytes":
      return `${counted(Buffer.byteLength(result.base64, "base64"), "byte")}, which --json has in base64`;
    case "unkept":
      return `not kept, because ${result.why}`;
  }
}

function describeLooked(looked: readonly Looked[]): string[] {
  const total = looked.reduce((sum, { read }) => sum + read, 0);
  const errors = new Set(looked.flatMap(({ error }) => error ?? []));
  return [
    `Looked at ${counted(total, "item")} in ${counted(looked.length, "place")}${looked.every(({ complete }) => complete) ? ", and left none out." : "."}`,
    ...looked
      .filter(({ complete, error }) => !complete && !error)
      .map(({ place, read }) => `  ${place}: stopped after ${read.toLocaleString("en-US")}. --limit looks further.`),
    ...[...errors].map((error) => {
      const places = looked.filter((each) => each.error === error).map(({ place }) => place);
      return `  Could not read ${places.join("; ")}. ${error}`;
    }),
  ];
}
