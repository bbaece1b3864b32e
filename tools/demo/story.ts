import { PRIORITY, priorityOf, RESERVED } from "../../functions/contract/routing";
import { listKeys } from "../../functions/runtime/store/key-status";
import type { Sent } from "../drills/rig/ledger";
import type { Fault } from "../drills/rig/payload";
import { openRestartLink, type Rig } from "../drills/rig/rig";
import type { Properties } from "../drills/rig/traffic";
import { QUOTES } from "./demo-stack";

export interface Narrator {
  chapter(title: string): void;
  say(line: string): void;
  /** Shows `status` live while `work` runs. */
  watch<Value>(status: () => string, work: Promise<Value>): Promise<Value>;
}

const BACKLOG = 400;
const URGENT = 20;
const FAILING = 20;
const FLOOD = 120;
const AT_ONCE = 20;
const DELAY = "2s";

function arrived(rig: Rig, items: readonly Sent[]): number {
  return rig.arrivalsOf(items).length;
}

/** The tier is also named outright, since the stack file may match on other properties. */
function addressedTo(tier: string): Properties {
  return { [PRIORITY]: priorityOf(tier), [RESERVED.tier]: tier };
}

export async function tellOfPriorities(rig: Rig, narrator: Narrator, high: string, low: string): Promise<void> {
  const send = (tier: string, count: number): Promise<Sent[]> =>
    rig.traffic.messages(tier, count, () => ({ workMs: [100] }), addressedTo(tier));

  narrator.chapter(`${high} overtakes a backlog of ${low}`);
  const backlog = await send(low, BACKLOG);
  const urgent = await send(high, URGENT);
  narrator.say(`Sent ${BACKLOG} ${low} messages, then ${URGENT} ${high} ones.`);
  const status = (): string => `${high} ${arrived(rig, urgent)}/${URGENT}, ${low} ${arrived(rig, backlog)}/${BACKLOG}`;
  await narrator.watch(
    status,
    rig.until(`${high} is handled`, () => arrived(rig, urgent) === URGENT),
  );
  narrator.say(`All of ${high} is done, with ${BACKLOG - arrived(rig, backlog)} of ${low} still waiting.`);
  await narrator.watch(status, rig.drained());
}

export async function tellOfKeys(rig: Rig, narrator: Narrator, tier: string): Promise<void> {
  const send = (key: string, count: number, fault: Fault): Promise<Sent[]> =>
    rig.traffic.messages(tier, count, () => fault, { ...addressedTo(tier), [RESERVED.key]: key });

  narrator.chapter("One customer never holds up another");
  rig.downstream.break("initech", 503);
  const failing = await send("initech", FAILING, { service: "initech" });
  const flood = await send("acme", FLOOD, { workMs: [200] });
  const quiet = await send("hooli", 1, {});
  narrator.say(
    `Sent ${FAILING} with the key initech, whose server is down, then ${FLOOD} for acme, then one for hooli.`,
  );
  const status = (): string =>
    `initech ${arrived(rig, failing)}/${FAILING}, acme ${arrived(rig, flood)}/${FLOOD}, hooli ${arrived(rig, quiet)}/1`;
  await narrator.watch(status, rig.untilHandled(quiet));
  narrator.say(`hooli's is done, with ${FLOOD - arrived(rig, flood)} of acme's still to come.`);
  const hold = await rig.until("initech is held", async () =>
    (await listKeys(rig.parking(tier), Date.now())).find(({ key, held }) => key === "initech" && held),
  );
  narrator.say(`initech is held, and its messages are parked (${hold.error}).`);
  rig.downstream.restore("initech");
  await narrator.watch(status, rig.drained());
  narrator.say("Its server is back, so a trial succeeds, and it catches up by itself.");
}

export async function tellOfJobs(rig: Rig, narrator: Narrator): Promise<void> {
  const { name: tier, rate } = QUOTES;
  const send = (refs: readonly string[], delay?: string): Promise<Sent[]> => {
    const orders = refs.map((ref) => ({ ref, items: 3 }));
    return rig.traffic.produce(tier, orders, { delay });
  };
  const timesOf = (items: readonly Sent[]): number[] => rig.arrivalsOf(items).map(({ at }) => at);
  const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;

  narrator.chapter("A rate, a delay and a result");
  const burst = await send(Array.from({ length: AT_ONCE }, (_, index) => `quote-${index}`));
  const sentAt = Date.now();
  const later = await send(["later"], DELAY);
  await narrator.watch(() => `${tier} ${arrived(rig, burst)}/${AT_ONCE}`, rig.untilHandled([...burst, ...later]));
  const spanMs = Math.max(...timesOf(burst)) - Math.min(...timesOf(burst));
  narrator.say(`${AT_ONCE} messages sent at once to a tier with a rate of ${rate} ran over ${seconds(spanMs)}.`);
  narrator.say(`One sent with a delay of ${DELAY} ran after ${seconds(Math.max(...timesOf(later)) - sentAt)}.`);
  narrator.say(`Its producer gets the handler's result: ${JSON.stringify(await rig.traffic.producer.result("later"))}`);
}

export async function tellOfTheStream(rig: Rig, narrator: Narrator, consumer: string): Promise<void> {
  const events = (): Sent[] => rig.traffic.sent.filter(({ partition }) => partition !== undefined);
  const status = (): string => `${arrived(rig, events())}/${events().length} events handled`;

  narrator.chapter("A corrupt event is poisoned");
  await narrator.watch(
    status,
    rig.traffic.events(150, (index) => (index === 50 ? Buffer.from('{"order": 51, "tot') : undefined)),
  );
  await rig.drained();
  const [record] = await rig.poison();
  narrator.say(
    `The poison store has its exact bytes and its error: ${record?.error.message ?? "(missing)"}. The stream went on.`,
  );

  narrator.chapter("The downstream goes offline");
  await rig.downstream.become("refusing");
  const told = rig.traffic.during(async () => {
    const { reason } = await rig.until("the breaker opens", () => rig.breaker(consumer));
    narrator.say(`The breaker opens: ${reason}.`);
    await rig.until("the app stops", () => !rig.app(consumer).running);
    narrator.say("Event Grid starts the workflow, which stops the app.");
    await rig.until("the mail arrives", () => rig.mails("Circuit breaker open").length === rig.consumers.length);
  });
  await narrator.watch(status, told);

  await rig.downstream.become("up");
  for (const mail of rig.mails("Circuit breaker open")) {
    narrator.say(`Mail for ${mail.to.join(", ")}: "${mail.subject}"`);
    const pressRestart = await openRestartLink(mail);
    await pressRestart();
  }
  narrator.say("The downstream is back, so we open the mail's link and press Restart.");
  await narrator.watch(status, rig.drained());
  const { subject } = await rig.until("the recovery is announced", () => rig.mails("Recovered")[0]);
  narrator.say(`The stream resumes where it stopped. Mail: "${subject}"`);
}
