import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { parse } from "lossless-json";
import { InputError } from "../plan/stack-file";

export interface Line {
  readonly number: number;
  readonly bytes: Buffer;
}

export interface Rules {
  readonly mostBytes: number;
  /** It need not be JSON. */
  readonly raw?: boolean | undefined;
  /** The field of each item that is its partition key. */
  readonly keyField?: string | undefined;
}

const MOST_REPORTED = 10;
const utf8 = new TextDecoder("utf-8", { fatal: true });

/** The lines that are not blank, as the bytes that they were saved with. */
export async function* linesOf(path: string): AsyncGenerator<Line> {
  let number = 0;
  // Latin-1 has a character for every byte, so nothing is mended on the way.
  const input = createReadStream(path, "latin1");
  try {
    for await (const line of createInterface({ input, crlfDelay: Infinity })) {
      const text = line.replace(/^(\xEF\xBB\xBF)?[ \t]*|(?<![ \t])[ \t]+$/g, "");
      if (++number && text) yield { number, bytes: Buffer.from(text, "latin1") };
    }
  } catch (error) {
    throw new InputError(`Cannot read ${path}: ${(error as Error).message}`);
  } finally {
    input.destroy();
  }
}

export function keyOf({ bytes }: Line, field: string): string | undefined {
  // Losslessly, or two long numeric ids would be one key.
  const value = (parse(bytes.toString(), null, String) as Record<string, unknown> | null)?.[field];
  return typeof value === "string" && value ? value : undefined;
}

function problemWith(line: Line, { mostBytes, raw, keyField }: Rules): string | undefined {
  if (line.bytes.length > mostBytes) return `has ${line.bytes.length} bytes, and the broker has room for ${mostBytes}`;
  if (raw) return undefined;
  if (line.bytes.includes(0)) return "is not UTF-8. Save the file as UTF-8";
  try {
    JSON.parse(utf8.decode(line.bytes));
    return keyField && !keyOf(line, keyField) ? `has no text or number in ${keyField}` : undefined;
  } catch (error) {
    return error instanceof TypeError
      ? "is not UTF-8. Save the file as UTF-8"
      : `is not JSON: ${(error as Error).message}`;
  }
}

/** Resolves to their number if all are good. */
export async function checkLines(
  source: string,
  lines: AsyncIterable<Line> | Iterable<Line>,
  rules: Rules,
): Promise<number> {
  const problems: string[] = [];
  let count = 0;
  for await (const line of lines) {
    const problem = problemWith(line, rules);
    if (
      problem &&
      problems.push(`${source}${line.number ? `, line ${line.number},` : ""} ${problem}.`) >= MOST_REPORTED
    )
      break;
    count++;
  }
  if (count === 0 && problems.length === 0) problems.push(`${source} is empty.`);
  if (problems.length > 0) throw new InputError([...problems, "Nothing was sent."].join("\n"));
  return count;
}
