/** Limits that all tiers share, and that a flood in a low one can use up. */

/** Flex Consumption's default quota for a subscription in a region. */
export const REGION_CORES = 250;

/** The most that each SKU of Service Bus allows. */
export const TOPIC_MEGABYTES = { standard: 5120, premium: 81_920 } as const;

/** Standard has 1,000 credits a second, and charges one to send a message, one to receive it, and one for each rule. */
export function standardMessagesPerSecond(rules: number): number {
  return Math.floor(1000 / (rules + 2));
}

export function coresOf(instances: number, memoryMb: number): number {
  return (instances * memoryMb) / 2048;
}
