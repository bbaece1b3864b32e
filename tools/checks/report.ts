/** What a first run found, as a page that can be shared. */
import { redact } from "../../functions/runtime/errors/redact";
import { ASSUMPTIONS, type Check, failuresIn } from "./check";

// The id of a subscription, a tenant or a person. None is a secret, but nobody means to publish one.
const GUID = /\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b/gi;

/** A run on this machine has no `location`. */
export function reportOf(
  checks: readonly Check[],
  { version, location }: { version: string; location?: string },
): string {
  const where = location ? `on Azure in ${asText(location)}` : "against the stand-ins on one machine";
  const rows = checks.map(({ result, guarantees = [], check, detail = "" }) =>
    [result, guarantees.join(", "), check, detail].map(asText),
  );
  const answers = Object.entries(ASSUMPTIONS).map(([name, text]) => [
    text,
    location ? answerTo(name, checks) : "not answered, since Azure had no part in this run",
  ]);
  return [
    "# A first run of Switchyard",
    `Switchyard ${version} ran ${where} on ${new Date().toISOString().slice(0, 10)}. Of ${checks.length} checks, ${failuresIn(checks).length} failed.`,
    "## Checks",
    table(["Result", "Guarantees", "Check", "Detail"], rows),
    "## Unconfirmed on Azure",
    "These are the rows of the manual's list that a run can answer.",
    `${table(["Assumption", "Answer"], answers)}\n`,
  ].join("\n\n");
}

export function answerTo(assumption: string, all: readonly Check[]): string {
  const checks = all.filter((check) => check.assumption === assumption);
  const [failure] = failuresIn(checks);
  if (failure) return `in doubt, since this failed: ${asText(failure.check)}`;
  const haveAllRun = checks.length > 0 && checks.every(({ result }) => result === "ok");
  return haveAllRun ? "it held" : "not answered, since a check did not run";
}

/** An error may quote a signed URL, and must not become markup. */
function asText(text: string): string {
  const plain = redact(text, []).replace(GUID, "(an id)").replace(/\s+/g, " ");
  return plain.replace(/[\\`*_[\]<>|&]/g, "\\$&");
}

function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  return [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}
