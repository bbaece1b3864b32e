import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { zipSync } from "fflate";
import type { Compiled } from "./compile";

export const BUNDLES = join(".switchyard", "bundles");

// A local date, because a zip stores local time: a fixed instant would give other bytes in another zone.
const FIXED_TIME = new Date(2000, 0, 1);
const KEPT_MS = 7 * 86_400_000;

export interface Bundle {
  /** The zip's SHA-256. It is in `BUNDLES` as `<hash>.zip`, beside `<hash>.json`, which lists its sources. */
  readonly hash: string;
}

const packed = new WeakMap<Compiled, Map<string, Bundle>>();

/** The zip that is deployed: same source, same bytes. */
export function bundleApp(root: string, app: Compiled, hostJson: object): Bundle {
  const host = JSON.stringify(hostJson, null, 2);
  const byHost = packed.get(app) ?? new Map<string, Bundle>();
  packed.set(app, byHost);
  const bundle = byHost.get(host) ?? pack(root, app, host);
  byHost.set(host, bundle);
  return bundle;
}

function pack(root: string, { code, inputs }: Compiled, host: string): Bundle {
  const files = {
    "host.json": Buffer.from(host),
    "package.json": Buffer.from('{ "main": "index.js" }'),
    "index.js": code,
  };
  const hash = store(root, zipSync(files, { mtime: FIXED_TIME, level: 1 }), "zip");
  write(
    root,
    `${hash}.json`,
    JSON.stringify(inputs.filter((file) => !file.includes("node_modules/") && file !== "<stdin>")),
  );
  return { hash };
}

/** Keeps content under its own hash, so that two runs at once cannot give each other the wrong code. */
export function store(root: string, content: Uint8Array, extension: string): string {
  const hash = createHash("sha256").update(content).digest("hex");
  write(root, `${hash}.${extension}`, content);
  return hash;
}

function write(root: string, name: string, content: Uint8Array | string): void {
  const folder = join(root, BUNDLES);
  mkdirSync(folder, { recursive: true });
  const draft = join(folder, `${name}.${process.pid}`);
  writeFileSync(draft, content);
  renameSync(draft, join(folder, name));
  for (const file of readdirSync(folder).map((each) => join(folder, each))) {
    if (Date.now() - (statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? Infinity) > KEPT_MS)
      rmSync(file, { force: true });
  }
}
