/** The operations on a large poison store. Its listing is the SDK's, with Azure's right to give short and empty pages. */
import { PoisonStore } from "../../functions/azure/storage/poison-store";
import { act } from "../../tools/operate/poison/actions";
import { groupsOf, pageOf, scanGroups } from "../../tools/operate/poison/reading";
import { criteriaOf } from "../../tools/operate/poison/selection";

const word = (n) => n.toString(26).replace(/\d/g, (digit) => "qrstuvwxyz"[digit]);

function storeOf(count, errorOf) {
  const counts = { listed: 0, maxAhead: 0 };
  const sent = [];
  const blobAt = (n) => ({
    name: `${1e12 + n}-0-${n}.json`,
    metadata: { summary: encodeURIComponent(errorOf(n)) },
    properties: { lastModified: new Date(n * 1000) },
  });
  // learn.microsoft.com/rest/api/storageservices/list-blobs: a page may have fewer than were asked for, or none.
  const pageFrom = (prefix, { maxPageSize, continuationToken = "0 full" }) => {
    const [from, kind] = continuationToken.split(" ");
    const end = prefix ? count : Math.min(count, Number(from) + (kind === "full" ? maxPageSize - 1 : 0));
    const blobItems = Array.from({ length: prefix ? 0 : end - from }, (_, n) => blobAt(Number(from) + n));
    counts.listed += blobItems.length;
    return {
      segment: { blobItems },
      continuationToken: end < count ? `${end} ${kind === "full" ? "empty" : "full"}` : "",
    };
  };
  const container = {
    listBlobsByHierarchy: (_, { prefix }) => ({
      byPage: (page) => ({ next: async () => ({ value: pageFrom(prefix, page) }) }),
    }),
    getBlobClient: (name) => {
      const { metadata, properties } = blobAt(parseInt(name) - 1e12);
      return { getProperties: async () => ({ metadata, ...properties }), setMetadata: async () => ({ etag: "next" }) };
    },
  };
  const sendMessage = async (name) => {
    counts.maxAhead = Math.max(counts.maxAhead, counts.listed - sent.push(name));
  };
  const target = {
    outputs: { events: { consumers: { orders: {} } } },
    poison: () => new PoisonStore(container),
    parking: () => ({ list: () => [] }),
    redriveQueue: () => ({ sendMessage }),
    table: () => ({ get: async () => undefined }),
  };
  return { target, counts, sent };
}

test("of 100,000 records, the first groups and a first page need few, and a redrive stays a page ahead", async () => {
  const { target, counts, sent } = storeOf(100_000, (n) => `Error: ${n === 99_000 ? "rare" : `no customer ${n}`}`);
  const { value: first } = await scanGroups(target, {}).next();
  expect(first).toMatchObject({ complete: false, groups: [{ error: "Error: no customer #", count: 250 }] });
  expect((await pageOf(target, {})).entries).toHaveLength(50);
  expect(counts.listed).toBeLessThan(5_000);

  const groups = await groupsOf(target, {});
  expect(groups.map(({ count }) => count)).toEqual([99_999, 1]);
  const rare = await pageOf(target, criteriaOf(groups[1]), { cursor: groups[1].cursor });
  expect(rare).toMatchObject({ entries: [{ error: "Error: rare" }] });

  counts.listed = 0;
  expect(await act(target, "redrive", {})).toMatchObject({ done: 100_000, stopped: false });
  expect(sent.length).toEqual(100_000);
  expect(counts.maxAhead <= 5_100).toEqual(true);
});

test("pages give each item of a group once, however far apart they are", async () => {
  const { target } = storeOf(15_000, (n) => (n < 7 || n > 14_990 ? "Error: a" : "Error: a and more"));
  const criteria = { app: "orders", group: (await groupsOf(target, {})).find(({ error }) => error === "Error: a") };
  const pages = [await pageOf(target, criteria, { limit: 5 })];
  while (pages.at(-1).cursor) pages.push(await pageOf(target, criteria, { limit: 5, cursor: pages.at(-1).cursor }));
  expect(pages.map(({ entries }) => entries.length)).toEqual([5, 2, 0, 5, 4]);
  expect(new Set(pages.flatMap(({ entries }) => entries.map(({ ref }) => ref))).size).toBe(16);
  await expect(pageOf(target, criteria, { cursor: "junk" })).rejects.toThrow("another list");
});

test("a group is taken as it was shown: also that of the other errors, and without later failures", async () => {
  const errorOf = (n) => `Error: ${word(n % 210)}`;
  const groups = await groupsOf(storeOf(420, errorOf).target, {});
  expect([groups.length, groups[0]]).toMatchObject([201, { error: "(other errors)", count: 20 }]);
  const { target } = storeOf(840, errorOf);
  for (const group of groups.slice(0, 2))
    expect((await act(target, "redrive", criteriaOf(group))).done).toBe(group.count);
});

test("a signal ends a scan, and a redrive says how far it got", async () => {
  const { target, sent } = storeOf(1_000, () => "Error: a");
  await expect(scanGroups(target, {}, AbortSignal.abort()).next()).rejects.toThrow("aborted");
  const stop = new AbortController();
  const result = await act(
    target,
    "redrive",
    {},
    { signal: stop.signal, onProgress: (done) => done === 30 && stop.abort() },
  );
  expect(result).toMatchObject({
    stopped: true,
    done: sent.length,
    summary: expect.stringContaining("It was stopped"),
  });
  expect(sent.length).toBeLessThan(100);
});

test("a redrive that breaks off says how many had gone", async () => {
  const { target } = storeOf(100, () => "Error: a");
  const sendMessage = (name) => (name.endsWith("-99.json") ? Promise.reject(new Error("down")) : Promise.resolve());
  await expect(act({ ...target, redriveQueue: () => ({ sendMessage }) }, "redrive", {})).rejects.toMatchObject({
    message: expect.stringMatching(/^\d+ had been redriven/),
    cause: { message: "down" },
  });
});
