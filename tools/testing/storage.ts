/** Azure Storage in memory. Each call takes effect at once. */
import type { PoisonRecords } from "../../functions/runtime/operator/key-actions";
import type { Claiming, RecordClaim } from "../../functions/runtime/operator/claimed";
import { labelsOf } from "../../functions/runtime/errors/fingerprint";
import type { DrainMark } from "../../functions/contract/draining";
import type { BreakerNote, BreakerNoteStore } from "../../functions/runtime/breaker/notes";
import { ParkingStore } from "../../functions/runtime/store/parking";
import type { Blobs, ParkingPorts, ParkingTable } from "../../functions/runtime/store/parking-ports";
import type { Columns, PoisonSink, Row, RowRange } from "../../functions/runtime/ports";
import { type PoisonRecord, recordName } from "../../functions/runtime/shapes/poison";
import type { MarkStore, PoisonFolders } from "../../functions/runtime/watcher/draining";
import type { ListedOutcome, SweptTable } from "../../functions/runtime/watcher/sweeper";

import type { Process } from "./process";

// learn.microsoft.com/rest/api/storageservices/understanding-the-table-service-data-model. Text is kept as UTF-16.
const MAX_LENGTH = { key: 1024, column: 32 * 1024, row: 512 * 1024 };
const MAX_COLUMNS = 252;
const NOT_IN_KEYS = /[/\\#?\p{Cc}]/u;

interface Partition {
  readonly rows: Map<string, Row>;
  /** In order. */
  readonly keys: string[];
}

export class MemoryTable implements ParkingTable {
  readonly partitions = new Map<string, Partition>();
  /** How many rows have been written. */
  writes = 0;
  #onWrite = (): void => undefined;

  /** Resolves when a row is next written. Only the latest caller is told. */
  nextWrite(): Promise<void> {
    return new Promise((resolve) => (this.#onWrite = resolve));
  }

  seenBy(process: Process): ParkingTable & SweptTable {
    const methods = ["list", "scan", "get", "put", "patch", "swap", "delete", "deleteIf", "expiries"] as const;
    const { expiries, ...table } = process.remote("table", this, methods);
    return {
      ...table,
      async *outcomes(first, last, after) {
        yield await expiries(first, last, after);
      },
    };
  }

  list(partition: string): Promise<Row[]> {
    return Promise.resolve(this.#rowsAfter(partition, "", Infinity));
  }

  scan(partition: string, { after, before, max }: RowRange, names: string[]): Promise<Row[]> {
    const only = (columns: Columns): Columns =>
      Object.fromEntries(Object.entries(columns).filter(([name]) => names.includes(name)));
    return Promise.resolve(
      this.#rowsAfter(partition, after, max)
        .filter(({ key }) => before === undefined || key < before)
        .map((row) => ({ ...row, columns: only(row.columns) })),
    );
  }

  expiries(first: string, last: string, after: string): Promise<ListedOutcome[]> {
    const partitions = [...this.partitions.keys()].filter((name) => name >= first && name <= last).sort();
    const listed = partitions.flatMap((partition) =>
      this.#rowsAfter(partition, after, Infinity).map(({ key, etag, columns }) => ({
        partition,
        key,
        etag,
        expiresAt: Date.parse(String(columns.expiresAt)),
      })),
    );
    return Promise.resolve(listed);
  }

  get(partition: string, key: string): Promise<Row | undefined> {
    return Promise.resolve(this.#find(partition, key));
  }

  async put(partition: string, key: string, columns: Columns): Promise<void> {
    await this.swap(partition, key, columns, this.#find(partition, key)?.etag);
  }

  patch(partition: string, key: string, columns: Columns, etag: string): Promise<string | undefined> {
    return this.swap(partition, key, { ...this.#find(partition, key)?.columns, ...columns }, etag);
  }

  swap(partition: string, key: string, columns: Columns, etag: string | undefined): Promise<string | undefined> {
    if (this.#find(partition, key)?.etag !== etag) return Promise.resolve(undefined);
    const refusal = refusalOf([partition, key], columns);
    if (refusal) return Promise.reject(new Error(refusal));
    const own: Partition = this.partitions.get(partition) ?? { rows: new Map(), keys: [] };
    if (!own.rows.has(key)) own.keys.splice(countUpTo(key, own.keys), 0, key);
    const row = { key, columns: asSent(columns), etag: `etag-${++this.writes}` };
    own.rows.set(key, row);
    this.partitions.set(partition, own);
    this.#onWrite();
    return Promise.resolve(row.etag);
  }

  async delete(partition: string, key: string): Promise<void> {
    await this.deleteIf(partition, key, this.#find(partition, key)?.etag ?? "");
  }

  deleteIf(partition: string, key: string, etag: string): Promise<boolean> {
    const own = this.partitions.get(partition);
    if (own?.rows.get(key)?.etag !== etag) return Promise.resolve(false);
    own.rows.delete(key);
    own.keys.splice(countUpTo(key, own.keys) - 1, 1);
    if (own.keys.length === 0) this.partitions.delete(partition);
    return Promise.resolve(true);
  }

  #find(partition: string, key: string): Row | undefined {
    return this.partitions.get(partition)?.rows.get(key);
  }

  #rowsAfter(partition: string, after: string, max: number): Row[] {
    const own = this.partitions.get(partition);
    if (!own) return [];
    const start = countUpTo(after, own.keys);
    return own.keys.slice(start, start + max).map((key) => own.rows.get(key) as Row);
  }
}

/** The service's code for a row that it will not take. */
function refusalOf(keys: readonly string[], columns: Columns): string | undefined {
  if (keys.some((key) => key.length > MAX_LENGTH.key || NOT_IN_KEYS.test(key))) return "OutOfRangeInput";
  const lengths = Object.values(columns).map((value) => String(value).length);
  if (lengths.some((length) => length > MAX_LENGTH.column)) return "PropertyValueTooLarge";
  if (lengths.length > MAX_COLUMNS) return "TooManyProperties";
  return lengths.reduce((sum, length) => sum + length, 0) >= MAX_LENGTH.row ? "EntityTooLarge" : undefined;
}

/** A row travels as JSON, in which any other value is absent or null, and a null is not stored. */
function asSent(columns: Columns): Columns {
  return Object.fromEntries(
    Object.entries(columns).filter(
      ([, value]) => ["string", "boolean"].includes(typeof value) || Number.isFinite(value),
    ),
  );
}

/** How many of the sorted keys are not after `key`. */
function countUpTo(key: string, keys: readonly string[]): number {
  let low = 0;
  let high = keys.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((keys[middle] as string) <= key) low = middle + 1;
    else high = middle;
  }
  return low;
}

class MemoryBlobs implements Blobs {
  readonly texts = new Map<string, string>();

  write(name: string, text: string): Promise<void> {
    this.texts.set(name, text.toWellFormed());
    return Promise.resolve();
  }

  read(name: string): Promise<string | undefined> {
    return Promise.resolve(this.texts.get(name));
  }

  delete(name: string): Promise<void> {
    this.texts.delete(name);
    return Promise.resolve();
  }
}

class MemoryPoison implements PoisonSink, PoisonFolders, PoisonRecords {
  readonly #blobs = new MemoryBlobs();
  /** By name. An item that is poisoned again ends its claim. */
  readonly #claimed = new Map<string, RecordClaim>();

  get records(): PoisonRecord[] {
    return this.#textsIn("").map((json) => JSON.parse(json) as PoisonRecord);
  }

  put(record: PoisonRecord): Promise<void> {
    this.#claimed.delete(recordName(record));
    return this.#blobs.write(recordName(record), JSON.stringify(record));
  }

  async *list(): ReturnType<PoisonRecords["list"]> {
    for (const record of await Promise.resolve(this.records))
      yield { name: recordName(record), labels: labelsOf(record) };
  }

  claim(name: string): Claiming<RecordClaim> {
    const { texts } = this.#blobs;
    const json = texts.get(name);
    if (json === undefined) return Promise.resolve({ kind: "gone" });
    if (this.#claimed.has(name)) return Promise.resolve({ kind: "busy" });
    const end = (): boolean => this.#claimed.get(name) === claim && this.#claimed.delete(name);
    const claim: RecordClaim = {
      item: {},
      read: () => Promise.resolve(JSON.parse(json) as PoisonRecord),
      remove: () => Promise.resolve(end() && texts.delete(name)),
      release: () => Promise.resolve(void end()),
    };
    this.#claimed.set(name, claim);
    return Promise.resolve({ kind: "claimed", claim });
  }

  /** Only an operator's edit leaves an original. */
  removeOriginal(): Promise<void> {
    return Promise.resolve();
  }

  count(max: number, folder = ""): Promise<number> {
    return Promise.resolve(Math.min(max, this.#textsIn(folder).length));
  }

  #textsIn(folder: string): string[] {
    const isInFolder = (name: string): boolean => name.startsWith(folder) && !name.includes("/", folder.length);
    return [...this.#blobs.texts].filter(([name]) => isInFolder(name)).map(([, json]) => json);
  }
}

class MemoryBreakerNote implements BreakerNoteStore {
  #note: BreakerNote | undefined;

  read(): Promise<BreakerNote | undefined> {
    return Promise.resolve(this.#note);
  }

  write(note: BreakerNote | undefined): Promise<void> {
    this.#note = note && (JSON.parse(JSON.stringify(note)) as BreakerNote);
    return Promise.resolve();
  }

  clear(): Promise<void> {
    return this.write(undefined);
  }
}

class MemoryDrainMark implements MarkStore {
  #mark: Partial<DrainMark> = {};

  read(): Promise<Partial<DrainMark>> {
    return Promise.resolve(this.#mark);
  }

  write(mark: Partial<DrainMark>): Promise<void> {
    this.#mark = mark;
    return Promise.resolve();
  }
}

/** What one tier or consumer has for itself, whichever app runs it. */
export class ItemStores {
  readonly poison = new MemoryPoison();
  readonly table = new MemoryTable();
  readonly blobs = new MemoryBlobs();
  readonly breakerNote = new MemoryBreakerNote();
  readonly drainMark = new MemoryDrainMark();
  /** Reached directly, with no process and so no delay or fault, for a test that only looks. */
  readonly parking: ParkingStore;

  constructor(private readonly ports: ParkingPorts) {
    this.parking = new ParkingStore(this.table, this.blobs, ports);
  }

  seenBy(process: Process): {
    poison: PoisonSink & PoisonFolders;
    parking: ParkingStore;
    breakerNote: BreakerNoteStore;
  } {
    const blobs = process.remote("blob", this.blobs, ["read", "write", "delete"]);
    return {
      poison: process.remote("blob", this.poison, ["put", "removeOriginal", "count"]),
      parking: new ParkingStore(this.table.seenBy(process), blobs, { ...this.ports, clock: process.clock }),
      breakerNote: process.remote("blob", this.breakerNote, ["read", "write", "clear"]),
    };
  }
}
