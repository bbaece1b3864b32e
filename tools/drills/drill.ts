import type { ConsumerOptions, QueueOptions, TierOptions } from "../../infra/config/options";
import type { StackFile } from "../plan/stack-file";
import type { Sent } from "./rig/ledger";
import type { Rig } from "./rig/rig";

/** What a drill can do, besides what the rig offers. */
export interface Stage {
  readonly rig: Rig;
  /** The app is an ordinary one, with no breaker to wait for. */
  readonly control: boolean;
  /** Records a claim that the drill must also show. */
  readonly check: (claim: string, holds: boolean) => void;
  /** These, and no others, must end in the poison store. */
  readonly expectPoisoned: (items: readonly (Sent | undefined)[]) => void;
  /** A crash, stop or handover that the drill causes itself. Each may repeat a batch per partition. */
  readonly disrupt: (action: Promise<unknown> | undefined) => Promise<void>;
  /** Deploys the handler with its bugs fixed. */
  readonly deployFix: () => Promise<void>;
  /** Deploys other settings for the same tiers. */
  readonly deployTiers: (tiers: readonly TierOptions[]) => Promise<void>;
  /** Likewise for the consumers. The deployment is backdated, so a draining one need not wait out its settling time. */
  readonly deployConsumers: (consumers: readonly ConsumerOptions[]) => Promise<void>;
  /** How often an app has been stopped. */
  readonly stops: () => number;
}

/** How else a drill can run: its consumers with `order: key` or with a batch handler, or its tiers in a strict pool. */
export type Mode = "key" | "batch" | "pool";

export interface DrillOptions {
  readonly mode?: Mode | "partition";
  readonly control?: boolean;
  /** Stack config for all that the drill does not set itself. */
  readonly base?: StackFile["config"];
  readonly log?: (line: string) => void;
}

export interface Drill extends Pick<QueueOptions, "scheduling" | "pool" | "remember"> {
  readonly fault: string;
  /** Ordinary stack config. Every app gets the drill handler and a downstream. */
  readonly consumers?: readonly ConsumerOptions[];
  readonly tiers?: readonly TierOptions[];
  /** The consumer that takes over from the first. It writes to the same downstream, and alone has to finish. */
  readonly successor?: string;
  /** Its apps have no handler, and forward to the downstream. */
  readonly forwards?: true;
  /** The subscriptions have only just been made. */
  readonly newborn?: true;
  /** The apps scale on their backlogs, in place of having two instances each. */
  readonly scales?: true;
  /** Its tiers can also run in a pool. */
  readonly runsInPool?: true;
  readonly hasControl?: true;
  run(stage: Stage): Promise<void>;
}

/** Whether it can run in this mode at all. */
export function suits(drill: Drill, mode: Mode | "partition"): boolean {
  return mode === "pool" ? drill.runsInPool === true : drill.consumers !== undefined;
}

export const ORDERS = "orders";

export function ordersWith(options: Omit<ConsumerOptions, "name"> = {}): ConsumerOptions[] {
  return [{ name: ORDERS, ...options }];
}
