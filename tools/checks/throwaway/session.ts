/** The throwaway stack as a user reaches it: by the producers and by the commands. */
import { type OutgoingMessage, QueueProducer, StreamProducer } from "../../../functions/azure/producer";
import { browse } from "../../../functions/runtime/queue/browse";
import { ledgerOf, type Sent, storedAmong } from "../../drills/rig/ledger";
import { waitFor } from "../../operate/pace";
import type { Target } from "../../operate/target";
import { type Tier, tiersOf, workloadsNamed, workloadsOf } from "../../operate/workloads";
import type { Check } from "../check";
import { CONSUMER, LEDGER, type Report, type Request } from "./handler";
import type { Host } from "./hosts";
import type { Project } from "./project";

// An app on Azure may have to start first, and a stopped one waits for its workflow.
const PATIENCE_MS = 6 * 60_000;

type MessageOptions = Omit<OutgoingMessage<Buffer>, "body">;

interface Judgement {
  readonly holds?: boolean;
  readonly detail?: string;
  readonly poisoned?: number;
  readonly maxRepeated?: number;
}

export class Session {
  readonly #reports: Report[] = [];
  #reading: Promise<void> | undefined;
  #next = 0n;
  #refs = 0;

  constructor(
    readonly target: Target,
    readonly project: Project,
    readonly host: Host,
  ) {}

  command(...args: string[]): Promise<unknown> {
    return this.project.command(...args, ...(this.host.isLocal ? ["--local"] : []));
  }

  tier(name: string): Tier {
    return workloadsNamed(tiersOf(this.target.outputs), name)[0];
  }

  /** Each message's id is its ref. */
  async messages(tier: string, requests: readonly Request[], options: MessageOptions = {}): Promise<Sent[]> {
    const sent = requests.map((request) => this.#item(tier, request));
    const producer = new QueueProducer(this.target.addressOf(this.target.queue), this.target.queue.order);
    const messages = sent.map(({ ref, bytes }) => ({ ...options, id: ref, body: bytes }));
    await producer.send(tier, messages).finally(() => producer.close());
    return sent;
  }

  /** They share a key, and so a partition. */
  async events(orderKey: string, requests: readonly Request[]): Promise<Sent[]> {
    const sent = requests.map((request) => ({ ...this.#item(CONSUMER, request), orderKey }));
    const producer = new StreamProducer(this.target.addressOf(this.target.stream));
    await producer
      .send(sent.map(({ bytes }) => ({ body: bytes, partitionKey: orderKey })))
      .finally(() => producer.close());
    return sent;
  }

  /** What the handlers have reported of these items so far, in order. */
  async reportsOf(sent: readonly Sent[]): Promise<Report[]> {
    await (this.#reading ??= this.#readReports().finally(() => (this.#reading = undefined)));
    const refs = new Set(sent.map(({ ref }) => ref));
    return this.#reports.filter(({ ref }) => refs.has(ref));
  }

  untilHandled(sent: readonly Sent[], count = sent.length): Promise<Report[]> {
    return this.until(`${count} of ${sent.length} are handled`, async () => {
      const reports = await this.reportsOf(sent);
      return new Set(reports.map(({ ref }) => ref)).size >= count ? reports : undefined;
    });
  }

  /** The bodies of those that are in their app's poison store. */
  async poisoned(sent: readonly Sent[]): Promise<string[]> {
    const store = this.target.poison(workloadsNamed(workloadsOf(this.target.outputs), sent[0]?.app ?? "")[0]);
    const bodies = [];
    for await (const { name } of store.list()) bodies.push((await store.get(name))?.record.body ?? "");
    return storedAmong(sent, bodies).map(({ bytes }) => bytes.toString("base64"));
  }

  /** Whatever else a scenario claims, nothing may be lost, changed or out of order, and only what it asked for poisoned. */
  async judge(check: string, sent: readonly Sent[], judgement: Judgement = {}): Promise<Check> {
    const { holds = true, detail = "", poisoned: expectedPoisoned = 0, maxRepeated = Infinity } = judgement;
    const tier = tiersOf(this.target.outputs).find(({ name }) => name === sent[0]?.app);
    // The tier has to be empty first, since a message that is still in it may be a repeat.
    if (tier)
      await this.until(`${tier.name} is empty`, async () => !(await this.target.subscription(tier).peek(0n, 1))[0]);
    // A report stands for its item only if the bytes are the same.
    const bodies = new Set(sent.map(({ bytes }) => bytes.toString("base64")));
    const intact = (await this.reportsOf(sent)).filter(({ body }) => bodies.has(body));
    const ledger = ledgerOf(sent, intact, await this.poisoned(sent), []);
    const { processed, poisoned, lost, duplicates, outOfOrder } = ledger;
    const counts = `Of ${sent.length}: ${processed} handled, ${poisoned} poisoned, ${lost} lost or changed, ${duplicates} repeated, ${outOfOrder} out of order.`;
    const isSound = lost === 0 && outOfOrder === 0 && poisoned === expectedPoisoned && duplicates <= maxRepeated;
    return { check, result: holds && isSound ? "ok" : "failed", detail: `${counts} ${detail}`.trim() };
  }

  async until<Value>(what: string, look: () => Promise<Value>): Promise<NonNullable<Value>> {
    const value = await waitFor(PATIENCE_MS, look);
    if (!value) throw new Error(`It was not seen within ${PATIENCE_MS / 60_000} minutes that ${what}.`);
    return value;
  }

  #item(app: string, request: Request): Sent {
    const ref = `item-${++this.#refs}`;
    // The JSON is indented, so that a body which was parsed and written again on its way shows as changed.
    return { ref, app, bytes: Buffer.from(JSON.stringify({ ref, ...request }, null, 1)) };
  }

  async #readReports(): Promise<void> {
    for await (const { delivery, sequenceNumber } of browse(this.target.subscription(this.tier(LEDGER)), this.#next)) {
      this.#next = sequenceNumber + 1n;
      if (delivery.kind === "work") this.#reports.push(JSON.parse(delivery.bytes.toString()) as Report);
    }
  }
}
