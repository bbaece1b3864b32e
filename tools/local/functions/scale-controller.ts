import type { Scale } from "../../plan/graph";
import type { App } from "./app";
import type { Scaler } from "./scalers";

// These spare the machine. Azure's limits are the app's own, and the region's cores.
const MAX_FOR_A_FUNCTION = 4;
const MAX_ADDED_IN_ALL = 12;
// Azure does not publish how long it keeps an instance. This keeps processes from starting and ending with every burst.
const MIN_HOLD_MS = 5_000;

/**
 * Flex scales each function on instances of its own. `maximumInstanceCount` applies to each, and always-ready
 * instances are on top of it: learn.microsoft.com/azure/azure-functions/event-driven-scaling#limit-scale-out
 */
export class ScaleController {
  /** By app, its functions' scalers. */
  readonly scalers = new Map<App, ReadonlyMap<string, Scaler>>();
  readonly #scaledOutAt = new WeakMap<Scaler, number>();

  /** Asks every scaler once. Nothing goes below the one instance that an app starts with. */
  async adjust(now: number): Promise<void> {
    const functions = [...this.scalers]
      .filter(([app]) => app.running)
      .flatMap(([app, scalers]) =>
        [...scalers].map(([name, scaler]) => ({ app, name, scaler, count: Math.max(1, app.instancesOf(name).length) })),
      );
    let spare = functions.reduce((left, { count }) => left - (count - 1), MAX_ADDED_IN_ALL);

    await Promise.all(
      functions.map(async ({ app, name, scaler, count }) => {
        try {
          const target = await scaler.target();
          const wanted = Math.min(allowed(target, name, app.options.scale), MAX_FOR_A_FUNCTION, count + spare);
          const held = now - (this.#scaledOutAt.get(scaler) ?? -Infinity) < Math.max(scaler.holdMs, MIN_HOLD_MS);
          if (wanted === count || (wanted < count && held)) return;
          if (wanted > count) this.#scaledOutAt.set(scaler, now);
          spare -= wanted - count;
          app.options.log(`Scaling ${name} from ${count} to ${wanted}; its backlog calls for ${target}.`);
          await app.scaleFunction(name, wanted);
        } catch (error) {
          app.options.log(`Could not scale ${name}: ${(error as Error).message}`);
        }
      }),
    );
  }
}

function allowed(target: number, name: string, { maximumInstanceCount, alwaysReady = [] }: Scale): number {
  const ready = alwaysReady.find((each) => each.name === `function:${name}`)?.instanceCount ?? 0;
  return Math.max(1, ready, Math.min(target, ready + maximumInstanceCount));
}
