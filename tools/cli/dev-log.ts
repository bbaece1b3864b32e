import { printable } from "../../functions/runtime/errors/redact";
import { signalIn } from "../local/insights/telemetry";

/** A line of the local stack's, for a person. Undefined for the measurements that only alerts read. */
export function devLine(line: string): string | undefined {
  const [, source = "", text = line] = /^(\[[^\]]+\] )(.*)$/s.exec(line) ?? [];
  const said = describe(text, source);
  return said === undefined ? undefined : printable(source + said);
}

function describe(text: string, source: string): string | undefined {
  const signal = signalIn(text);
  switch (signal?.signal) {
    case "handled":
      return `handled ${signal.id} from ${signal.place} in ${signal.elapsedMs} ms`;
    case "fired":
      return `sent ${signal.id} to ${signal.tier}`;
    case "failed":
      return `failed ${signal.id} (${signal.kind}): ${signal.error}`;
    case "set-aside":
      return `poisoned ${signal.id} (${signal.reason}): ${signal.error}`;
    case "retrying":
      return `will retry ${signal.id} at ${signal.dueAt}: ${signal.error}`;
    case "parked":
      return `parked ${signal.id} until ${signal.until}`;
    case "stalled":
      return `${signal.name} is stalled (${signal.error}): see \`switchyard status --local\``;
    case "warning":
      return `warning (${signal.kind}): ${signal.error}`;
    case "internal-error":
      return `a bug in Switchyard is holding an item: ${signal.error}${signal.frame ? ` (${signal.frame})` : ""}`;
    case "breaker":
      // Only the app's own line is shown, since the watcher logs the same change again.
      return source.includes(signal.app)
        ? `the breaker is ${signal.state}${signal.state === "open" ? `: ${signal.reason}` : ""}`
        : undefined;
    case "task-failed":
      return `for ${signal.app}, could not ${signal.task}: ${signal.error}`;
    case "timings":
    case "backlog":
    case "lag":
    case "round":
      return undefined;
    default:
      return text;
  }
}
