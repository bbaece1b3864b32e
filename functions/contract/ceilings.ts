/** Limits that all tiers share, and that a flood in a low one can use up. */

/** Flex Consumption's default quota for a subscription in a region. */
export const REGION_CORES = 250;
