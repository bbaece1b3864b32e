import type { Sample, Workload } from "./api";

const MAX_SAMPLES = 240;
// Even a hidden tab asks once a minute, so a longer gap means that no tab was open.
const GAP_MS = 90_000;

/** The charts' data: the latest readings of each tier and consumer, by label. */
export class History {
  samples: ReadonlyMap<string, readonly Sample[]> = new Map();

  constructor(private readonly intervalMs: number) {}

  record(workloads: readonly Pick<Workload, "label" | "backlog" | "retrying">[], at: number): void {
    const since = at - MAX_SAMPLES * this.intervalMs;
    const entries = workloads.map(({ label, backlog, retrying }): [string, Sample[]] => {
      const earlier = this.samples.get(label)?.filter((sample) => sample.at > since) ?? [];
      const last = earlier.at(-1);
      // An empty sample breaks the chart's line, which across a gap would be a guess.
      const gap = last && at - last.at > GAP_MS ? [{ at: last.at + 1, backlog: null, retrying: null }] : [];
      return [label, [...earlier, ...gap, { at, backlog, retrying }].slice(-MAX_SAMPLES)];
    });
    this.samples = new Map(entries);
  }
}
