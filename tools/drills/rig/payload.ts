/** The body of an item in a drill. It carries its own fault, so that the fault follows it through every retry. */
export interface Payload {
  readonly ref: string;
  readonly fault?: Fault;
}

export interface Fault {
  /** The downstream answers `status` (500) this many times before it accepts the item. */
  readonly refusals?: number;
  readonly status?: number;
  /** The downstream accepts it, and its response then breaks off. */
  readonly breaksOff?: true;
  /** It is for this one of the downstream's services, which a drill can break by itself. */
  readonly service?: string;
  /** How long the downstream works on each request for it; the last figure repeats. */
  readonly workMs?: readonly number[];
  /** What the handler itself does. */
  readonly handler?: "exit" | "spin" | "reject-until-fixed" | "reject-later" | "throw-later";
  /** The handler first works for this many steps of 50 ms, and yields after each. */
  readonly steps?: number;
  /** The handler asks for a message to this tier, with a ref such as `item-1/next`. */
  readonly sendsTo?: string;
}

/** What the drills' handler sends, in a list. Any other sends the payload alone, with its id as Idempotency-Key. */
export type Write = Payload & Partial<Pick<Arrival, "id" | "tier" | "key" | "attempt" | "redriven" | "pid">>;

/** One item that the downstream accepted. */
export interface Arrival {
  readonly ref: string;
  /** The first part of its path: the tier, consumer or pool that sent it. */
  readonly app: string;
  /** The second part, which tells apart two consumers that write to one downstream. */
  readonly writer?: string;
  /** The tier that a message was handled in. */
  readonly tier?: string;
  readonly key?: string | undefined;
  readonly id: string;
  readonly attempt: number;
  readonly redriven: boolean;
  /** As `forward` sent them. */
  readonly properties?: Readonly<Record<string, string>>;
  /** Another request for the item was still open when this one came. */
  readonly overlapped: boolean;
  /** The id of the process that sent it. */
  readonly pid?: number;
  readonly at: number;
}

/** How a drill's handlers call the downstream. */
export async function post(content: unknown, signal?: AbortSignal): Promise<void> {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) };
  const response = await fetch(String(process.env.DOWNSTREAM_URL), { ...request, signal });
  await response.arrayBuffer();
  if (!response.ok) throw new Error(`the downstream answered ${response.status}`, { cause: response });
}
