import { parse } from "lossless-json";
import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { type FileHandle, open, unlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { MAX_MESSAGE_BYTES } from "../../functions/runtime/shapes/outgoing";
import { InputError } from "../plan/stack-file";

export interface Line {
  readonly number: number;
  readonly bytes: Buffer;
}

export interface Rules {
  readonly maxBytes: number;
  /** It need not be JSON. */
  readonly raw?: boolean | undefined;
  readonly problemWithKey?: ((key: string) => string | undefined) | undefined;
  /** The field of each item that is its key. */
  readonly keyField?: string | undefined;
}

const MAX_REPORTED = 10;
// Neither broker takes more, on any SKU.
const MAX_LINE_BYTES = MAX_MESSAGE_BYTES.premium;
const utf8 = new TextDecoder("utf-8", { fatal: true });

/** Lines that are the same however often they are read. */
export interface Bodies {
  /** For error messages. */
  readonly name: string;
  lines(): AsyncIterable<Line> | Iterable<Line>;
  close(): Promise<void>;
}

export function singleBody(body: string): Bodies {
  return { name: "The body", lines: () => [{ number: 0, bytes: Buffer.from(body) }], close: () => Promise.resolve() };
}

/** Reads `path` once, into a private copy: a pipe cannot be read again, and a file can change after it is checked. */
export async function copyOfFile(path: string): Promise<Bodies> {
  // /dev/stdin cannot be opened if it is a socket, as it is under ssh or a Node parent, and Windows has none.
  const isStdin = ["-", "/dev/stdin"].includes(path);
  const name = isStdin ? "Standard input" : path;
  const copyPath = join(tmpdir(), `switchyard-send-${randomUUID()}`);
  const copy = await open(copyPath, "wx+", 0o600);
  try {
    // The open copy stays readable without its name, and nothing is then left however the command ends.
    await unlink(copyPath);
    await writeFile(copy, withShortLines(isStdin ? process.stdin : createReadStream(path), name));
  } catch (error) {
    await copy.close();
    throw error instanceof InputError ? error : new InputError(`Cannot read ${path}: ${(error as Error).message}`);
  }
  return { name, lines: () => linesOf(copy), close: () => copy.close() };
}

/** Stops at a line that is too long to send, since it may be too long to hold, or have no end. */
async function* withShortLines(chunks: AsyncIterable<Buffer>, name: string): AsyncGenerator<Buffer> {
  let number = 1;
  let unended = "";
  for await (const chunk of chunks) {
    // A last \r may be half of a \r\n.
    const lines = (unended + chunk.toString("latin1")).split(/\r?\n|\r(?!$)/);
    const tooLong = lines.findIndex(({ length }) => length > MAX_LINE_BYTES);
    if (tooLong >= 0)
      throw new InputError(
        `${name}, line ${number + tooLong}, has more than ${MAX_LINE_BYTES / 1024} KB, which no broker takes. Put one item on each line.\nNothing was sent.`,
      );
    unended = lines.pop() ?? "";
    number += lines.length;
    yield chunk;
  }
}

/** The lines that are not blank, as the bytes that they were saved with. */
async function* linesOf(file: FileHandle): AsyncGenerator<Line> {
  let number = 0;
  const input = Readable.from(chunksOf(file));
  try {
    for await (const line of createInterface({ input, crlfDelay: Infinity })) {
      const text = line.replace(/^(\xEF\xBB\xBF)?[ \t]*|(?<![ \t])[ \t]+$/g, "");
      if (++number && text) yield { number, bytes: Buffer.from(text, "latin1") };
    }
  } finally {
    input.destroy();
  }
}

// The handle's own read stream would close it, and the file must be read again.
async function* chunksOf(file: FileHandle): AsyncGenerator<string> {
  for (let position = 0; ;) {
    const { buffer, bytesRead } = await file.read({ position });
    if (bytesRead === 0) return;
    position += bytesRead;
    // Latin-1 has a character for every byte, so nothing is altered on the way.
    yield buffer.toString("latin1", 0, bytesRead);
  }
}

export function keyOf({ bytes }: Line, field: string): string | undefined {
  // Numbers are kept as text. Rounding could turn two long numeric ids into one key.
  const value = (parse(bytes.toString(), null, String) as Record<string, unknown> | null)?.[field];
  return typeof value === "string" && value ? value : undefined;
}

export function problemWith(line: Line, { maxBytes, raw, keyField, problemWithKey }: Rules): string | undefined {
  if (line.bytes.length > maxBytes) return `has ${line.bytes.length} bytes, and the broker has room for ${maxBytes}`;
  if (raw) return undefined;
  if (line.bytes.includes(0)) return "is not UTF-8. Save the file as UTF-8";
  try {
    JSON.parse(utf8.decode(line.bytes));
    if (!keyField) return undefined;
    const key = keyOf(line, keyField);
    if (!key) return `has no text or number in ${keyField}`;
    const problem = problemWithKey?.(key);
    return problem && `has a key in ${keyField}, which ${problem}`;
  } catch (error) {
    return error instanceof TypeError
      ? "is not UTF-8. Save the file as UTF-8"
      : `is not JSON: ${(error as Error).message}`;
  }
}

/** Resolves to the number of lines if all are good, and otherwise rejects with the first few problems. */
export async function checkLines(bodies: Bodies, rules: Rules): Promise<number> {
  const source = bodies.name;
  const problems: string[] = [];
  let count = 0;
  for await (const line of bodies.lines()) {
    const problem = problemWith(line, rules);
    if (problem && problems.push(`${source}${line.number ? `, line ${line.number},` : ""} ${problem}.`) >= MAX_REPORTED)
      break;
    count++;
  }
  if (count === 0 && problems.length === 0) problems.push(`${source} is empty.`);
  if (problems.length > 0) throw new InputError([...problems, "Nothing was sent."].join("\n"));
  return count;
}
