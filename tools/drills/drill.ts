import type { ConsumerOptions, QueueOptions, TierOptions } from "../../infra/config/options";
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
  /** Deploys the handler with its bug mended. */
  readonly deployFix: () => Promise<void>;
  /** Deploys other settings for the same tiers. */
  readonly deployTiers: (tiers: readonly TierOptions[]) => Promise<void>;
  readonly cutStorage: (cut: boolean) => void;
  /** How often an app has been stopped. */
  readonly stops: () => number;
}

export interface Drill extends Pick<QueueOptions, "scheduling" | "pool"> {
  readonly fault: string;
  /** Ordinary stack config. Every app gets the drill handler and a downstream. */
  readonly consumers?: readonly ConsumerOptions[];
  readonly tiers?: readonly TierOptions[];
  readonly hasControl?: true;
  run(stage: Stage): Promise<void>;
}

export const ORDERS = "orders";

export function ordersWith(options: Omit<ConsumerOptions, "name"> = {}): ConsumerOptions[] {
  return [{ name: ORDERS, ...options }];
}
