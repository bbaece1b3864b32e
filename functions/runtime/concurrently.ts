/** How many calls to a table one piece of work has under way. */
export const CALLS_AT_ONCE = 32;

/** `Array.fromAsync`, which Node 20 lacks. */
export async function arrayOf<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** Calls `work` for each item, `atOnce` at a time. After an error it takes no more, and throws once the rest have ended. */
export async function concurrently<Item>(
  items: Iterable<Item> | AsyncIterable<Item>,
  atOnce: number,
  work: (item: Item) => Promise<unknown>,
): Promise<void> {
  const running = new Set<Promise<unknown>>();
  const errors: unknown[] = [];
  let onFree = (): void => undefined;
  try {
    for await (const item of items) {
      const call = work(item)
        .catch((error: unknown) => errors.push(error))
        .finally(() => {
          running.delete(call);
          onFree();
        });
      running.add(call);
      if (running.size >= atOnce) await new Promise<void>((resolve) => (onFree = resolve));
      if (errors.length > 0) break;
    }
  } finally {
    await Promise.all(running);
  }
  if (errors.length > 0) throw errors[0];
}
