/** The text of a stack file, which says what Pulumi's config no longer can: how each value was typed. */
import { readFileSync } from "node:fs";
import { type Document, LineCounter, type Node, parseDocument, Scalar, visit } from "yaml";
import { z } from "zod";
import { NAMESPACE } from "./schema";
import { readInstant } from "./start-from";

// Enough for 99 consumers that share their settings, and far too few to fill the memory.
const MAX_ALIASES = 10_000;

// What Pulumi's parser does not read as text: resolve.go in gopkg.in/yaml.v3.
const NUMBER = /^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|0x[\da-f]+|0o[0-7]+|0b[01]+|\.inf|\.nan)$/i;
const TIMESTAMP = /^\d{4}-\d\d?-\d\d?([Tt](\d\d?:){2}\d\d?([.,]\d+)?(Z|[-+]\d\d:\d\d)| +(\d\d?:){2}\d\d?([.,]\d+)?)?$/;
const CAPITALISED_BOOLEAN = /^(True|TRUE|False|FALSE)$/;
const NULL = /^(~|null|Null|NULL)$/;

type Kind = "a number" | "a time" | "a boolean" | "nothing";

/** A value without quotes that would not reach the program as it was typed. */
class Unquoted {
  constructor(
    readonly text: string,
    readonly kind: Kind,
    readonly line: number,
  ) {}
}

export interface StackYaml {
  readonly content: unknown;
  /** One for each of Switchyard's values that needs quotes. */
  readonly errors: string[];
}

/** Throws if the file cannot be read as YAML. A key with no namespace belongs to `project`. */
export function readStackYaml(path: string, project: string): StackYaml {
  const { document, lineOf } = documentIn(path);
  const content: unknown = document.toJS({ maxAliasCount: MAX_ALIASES });

  // A value is marked where it is typed, and judged afterwards under each key that has it, since an alias can copy it anywhere.
  visit(document, {
    Scalar(_key, node) {
      const { source = "", type, tag } = node;
      const kind = type === Scalar.PLAIN && tag !== "tag:yaml.org,2002:str" ? alteredTo(source) : undefined;
      if (kind) node.value = new Unquoted(source, kind, lineOf(node));
    },
  });
  const marked: unknown = document.toJS({ maxAliasCount: MAX_ALIASES, mapAsMap: true });
  const errors = entriesOf(marked instanceof Map ? marked.get("config") : undefined).flatMap(([typed, value]) => {
    const key = String(typed).includes(":") ? String(typed) : `${project}:${String(typed)}`;
    return key.startsWith(NAMESPACE) ? errorsIn(value, [key.slice(NAMESPACE.length)]) : [];
  });
  return { content, errors };
}

/** Throws if the file cannot be read as YAML. */
export function documentIn(path: string): { document: Document; lineOf: (node: Node) => number } {
  const bytes = readFileSync(path);
  if (bytes.includes(0)) throw new Error("it is not UTF-8. Save it as UTF-8.");
  const lineCounter = new LineCounter();
  // Pulumi's parser also takes a lone carriage return for a line's end.
  const text = bytes.toString().replace(/\r(?!\n)/g, "\n");
  const document = parseDocument(text, { schema: "core", merge: true, lineCounter });
  const lineOf = ({ range }: Node): number => lineCounter.linePos(range?.[0] ?? 0).line;
  if (document.errors[0]) throw document.errors[0];
  refuseCycles(document, lineOf);
  return { document, lineOf };
}

function refuseCycles(document: Document, lineOf: (node: Node) => number): void {
  visit(document, {
    Alias(_key, alias, ancestors) {
      const anchored = alias.resolve(document);
      if (anchored && ancestors.includes(anchored))
        throw new Error(`*${alias.source} on line ${lineOf(alias)} is inside &${alias.source}, so it never ends.`);
    },
  });
}

function alteredTo(text: string): Kind | undefined {
  if (TIMESTAMP.test(text)) return "a time";
  if (CAPITALISED_BOOLEAN.test(text)) return "a boolean";
  if (NULL.test(text)) return "nothing";
  const isNumber = !text.startsWith("_") && NUMBER.test(text.replaceAll("_", ""));
  return isNumber && String(Number(text)) !== text ? "a number" : undefined;
}

function entriesOf(value: unknown): [unknown, unknown][] {
  return value instanceof Map || Array.isArray(value) ? [...value.entries()] : [];
}

// The value is not printed: it may be a secret.
function errorsIn(value: unknown, path: readonly PropertyKey[]): string[] {
  const error = ({ kind, line }: Unquoted, what: string): string =>
    `${z.core.toDotPath(path)} ${what} on line ${line} that Pulumi reads as ${kind}, and not as it is typed. Put it in quotes${kind === "a number" ? ", or write the number in its shortest form" : ""}.`;
  if (value instanceof Unquoted) return meansTheSame(value, path) ? [] : [error(value, "has a value")];
  return entriesOf(value).flatMap(([key, each]) =>
    key instanceof Unquoted ? [error(key, "has a name")] : errorsIn(each, [...path, key as PropertyKey]),
  );
}

/** Whether this key takes Pulumi's reading to mean what was typed. */
function meansTheSame({ text, kind }: Unquoted, path: readonly PropertyKey[]): boolean {
  const [parent, key] = [path.at(-2), path.at(-1)].map((each) => String(each).toLowerCase());
  if (parent === "env" || parent === "tags" || key === "key") return false;
  switch (kind) {
    case "a time":
      return key === "startfrom" && readInstant(text) !== undefined;
    case "a number":
      return /^[1-9]\d{0,5}\.0$/.test(text) && !path.some((each) => /^match$/i.test(String(each)));
    case "a boolean":
    case "nothing":
      return true;
  }
}
