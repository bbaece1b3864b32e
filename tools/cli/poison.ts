import { isUtf8 } from "node:buffer";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { errorTexts } from "../../functions/runtime/errors/describe";
import { printable } from "../../functions/runtime/errors/redact";
import { act as actOn, PAST } from "../operate/poison/actions";
import { checkEdit, redriveEdited } from "../operate/poison/edit";
import { OTHERS } from "../operate/poison/groups";
import { checkedEntry, groupsOf, itemOf, totalOf } from "../operate/poison/reading";
import { type Criteria, entriesOf, select, type Selection, withoutMembers } from "../operate/poison/selection";
import type { Action, FailedItem, Filter, Group, Item } from "../operate/poison/source";
import { ago, counted, quoted, RUNS_TWICE, until, wordingsOf } from "../operate/words";
import { tierToSendTo } from "../operate/workloads";
import { InputError } from "../plan/stack-file";
import { operating, operatingOnParked, type OperatorOptions, printReport } from "./operating";
import { confirm, interruptibly, lines, print } from "./terminal";

export interface PoisonOptions extends OperatorOptions, Omit<Criteria, "refs" | "counted" | "now"> {
  readonly items?: boolean;
  readonly save?: string;
  readonly dryRun?: boolean;
  readonly rate?: number;
  readonly to?: string;
  readonly body?: string;
  readonly file?: string;
  readonly raw?: boolean;
}

const MAX_SHOWN_BYTES = 4_000;
const CHECKED_AT_ONCE = 16;
const KIND_NOTES: Partial<Record<FailedItem["kind"], string>> = {
  "dead-letter": ", dead-lettered",
  retrying: ", retrying",
  original: ", before an edit",
};

const nextTry = (time: Date | undefined): string =>
  time ? `; next try ${time.getTime() > Date.now() ? `in ${until(time)}` : "is due"}` : "";
const oneLine = (text: string): string => text.replaceAll("\n", " ");

export function list(options: PoisonOptions): Promise<void> {
  return operatingOnParked(options, async (target) => {
    if (options.items) return listItems(select(target, options), options);
    const groups = await groupsOf(target, options);
    const count = async (kind: "strays" | "originals"): Promise<number> =>
      totalOf(
        options[kind] ? groups : await groupsOf(target, { ...options, strays: false, originals: false, [kind]: true }),
      );
    const [strays, originals] = await Promise.all([count("strays"), count("originals")]);
    print(options, { total: totalOf(groups), groups: groups.map(withoutMembers), strays, originals }, () =>
      lines(
        describeGroups(groups, options) || nothingFound(options),
        strays > 0 && !options.strays && `${counted(strays, "stray")} not shown: add --strays.`,
        originals > 0 &&
          !options.originals &&
          `${counted(originals, "original")} of edited items not shown: add --originals.`,
      ),
    );
  });
}

async function listItems(selection: Selection, { json }: PoisonOptions): Promise<void> {
  const entries = Readable.from(entriesOf(selection)).map(checkedEntry, { concurrency: CHECKED_AT_ONCE });
  for await (const entry of entries as AsyncIterable<FailedItem>) {
    const note = entry.cancelled ? "; cancelled" : entry.queued ? "; redriven" : nextTry(entry.nextTryAt);
    const line = json
      ? JSON.stringify(entry)
      : `${entry.ref}  ${entry.at.toISOString()}  ${oneLine(entry.error)}${note}`;
    if (!process.stdout.write(`${printable(line)}\n`)) await once(process.stdout, "drain");
  }
}

function describeGroups(groups: readonly Group[], { by }: Filter, withWordings = false): string {
  const describe = (group: Group): string => {
    const { id, count, queued, app, kind, error, place, oldest, newest, nextTryAt, example } = group;
    const shared = (["subject", "key"] as const).flatMap((label) => {
      if (group[label] !== undefined) return [`${label} ${quoted(group[label])}`];
      return label === by && id !== OTHERS ? [`no ${label}`] : [];
    });
    const about = [
      ...shared,
      place && `at ${place}`,
      queued > 0 && `${queued} redriven`,
      group.cancelled > 0 && `${group.cancelled} cancelled`,
      id !== OTHERS && `group ${id}`,
    ];
    const ages = ago(oldest) === ago(newest) ? ago(oldest) : `${ago(oldest)} to ${ago(newest)}`;
    return [
      `${String(count).padStart(7)}  ${app}${KIND_NOTES[kind] ?? ""}: ${oneLine(error)}`,
      `${ages}${nextTry(nextTryAt)}; for one, poison show ${example}`,
      about.filter(Boolean).join("; "),
      ...(withWordings && group.wordings.length > 1 ? wordingsOf(group).map(oneLine) : []),
    ]
      .filter(Boolean)
      .join(`\n${" ".repeat(9)}`);
  };
  return groups.map(describe).join("\n");
}

function nothingFound(options: PoisonOptions): string {
  const { error, search, subject, key, group, olderThan, newerThan, strays, originals } = options;
  if ((error ?? search ?? subject ?? key ?? group ?? olderThan ?? newerThan) !== undefined) return "Nothing matches.";
  return strays ? "There are no strays." : originals ? "No original is kept." : "Nothing is poisoned.";
}

export function show(ref: string | undefined, options: PoisonOptions): Promise<void> {
  return operating(options, async (target) => {
    const item = await itemOf(target, { ...options, refs: ref ? [ref] : [] });
    if (!item)
      throw new InputError(
        `${ref ? `There is no ${ref}` : "Nothing matches"}: see \`switchyard poison list --items\`.`,
      );
    const bytes = Buffer.from(item.body, "base64");
    if (options.save)
      await writeFile(options.save, bytes, { flag: "wx" }).catch((error: unknown) => {
        throw new InputError(`Cannot save it: ${(error as Error).message}`);
      });
    print(options, item, () => describeItem(item, bytes, options.save));
  });
}

function describeItem(entry: Item, bytes: Buffer, saved?: string): string {
  const { id, enqueuedAt, properties, reason, attempts = 0, error } = entry;
  const fields = {
    Item: entry.ref,
    Id: id,
    Sent: enqueuedAt,
    ...(entry.kind === "retrying"
      ? {
          [entry.cancelled ? "Cancelled" : "Retrying"]:
            `after ${counted(attempts, "attempt")}${nextTry(entry.nextTryAt)}`,
        }
      : reason && {
          Poisoned: `${entry.setAsideAt ?? entry.at.toISOString()}: ${reason}, after ${counted(attempts, "attempt")}`,
        }),
    ...(entry.original && { Edited: `its original is ${entry.original}` }),
    Properties: JSON.stringify(properties),
    Error: typeof error === "string" ? error : errorTexts(error).join("\n"),
    Body: `${bytes.length} bytes${saved ? `, saved to ${saved}` : isUtf8(bytes) ? "" : ", in hexadecimal"}`,
  };
  const body = bytes.toString(isUtf8(bytes) ? "utf8" : "hex", 0, MAX_SHOWN_BYTES);
  const more = bytes.length > MAX_SHOWN_BYTES ? "\n... --save FILE has all of it." : "";
  return [
    ...Object.entries(fields).map(([name, value]) => name.padEnd(12) + value),
    ...(saved ? [] : [body + more]),
  ].join("\n");
}

export function redrive(refs: readonly string[], options: PoisonOptions): Promise<void> {
  return (options.body ?? options.file) === undefined ? act("redrive", refs, options) : edit(refs, options);
}

export function drop(refs: readonly string[], options: PoisonOptions): Promise<void> {
  return act("drop", refs, options);
}

function act(verb: Action["verb"], refs: readonly string[], options: PoisonOptions): Promise<void> {
  return operatingOnParked(options, async (target) => {
    tierToSendTo(target.outputs, options.to);
    const criteria = { ...options, refs, now: Date.now() };
    const groups = await groupsOf(target, criteria);
    const total = totalOf(groups);
    const past = PAST[verb];
    if (new Set(refs).size > total)
      throw new InputError("Not all of those are there, so nothing was changed: see `switchyard poison list --items`.");
    const described = describeGroups(groups, options, true);
    if (options.dryRun || total === 0)
      return print(
        options,
        { dryRun: options.dryRun ?? false, total, [past]: 0, groups: groups.map(withoutMembers) },
        () => (total === 0 ? "Nothing matches." : `${described}\n${total} would be ${past}.`),
      );
    if (verb === "drop") await confirm(`${described}\nDrop ${total} for good?`, options);
    for (const [kind, caution] of verb === "redrive" ? Object.entries(RUNS_TWICE) : []) {
      const count = totalOf(groups.filter((group) => group.kind === kind));
      if (count > 0) await confirm(`${described}\n${caution} Run ${counted(count, kind)} again?`, options);
    }

    const { done, ...result } = await interruptibly(total, (progressing) =>
      actOn(target, verb, { ...criteria, counted: groups }, { ...options, ...progressing, say: console.error }),
    );
    const left = Object.keys(result.kept).length + result.busy > 0;
    if (left || result.stopped) process.exitCode = 1;
    printReport(options, result, { dryRun: false, total, [past]: done });
  });
}

async function edit([ref, another]: readonly string[], options: PoisonOptions): Promise<void> {
  if (ref === undefined || another !== undefined)
    throw new InputError("A new body is for exactly one item: name it as `switchyard poison list --items` does.");
  const body = options.file === undefined ? Buffer.from(options.body ?? "") : await read(options.file);
  return operating(options, async (target) => {
    if (options.dryRun) {
      const { id } = (await checkEdit(target, ref, body, options)).item;
      return print(
        options,
        { dryRun: true, total: 1, redriven: 0, id },
        () => `${id} would be redriven with the new body.`,
      );
    }
    printReport(options, await redriveEdited(target, ref, body, options), { dryRun: false, total: 1, redriven: 1 });
  });
}

function read(path: string): Promise<Buffer> {
  // /dev/stdin cannot be opened if it is a socket.
  return (["-", "/dev/stdin"].includes(path) ? buffer(process.stdin) : readFile(path)).catch((error: unknown) => {
    throw new InputError(`Cannot read ${path}: ${(error as Error).message}`);
  });
}
