import { createHash } from "node:crypto";

/** Azure names are stored state: a change here replaces users' resources. */
const KINDS = {
  resourceGroup: { prefix: "rg", longest: 90 },
  storage: { prefix: "st", longest: 24, plain: true },
  workspace: { prefix: "log", longest: 63 },
  insights: { prefix: "appi", longest: 255 },
  eventGrid: { prefix: "evgt", longest: 50 },
  serviceBus: { prefix: "sb", longest: 50 },
  eventHubs: { prefix: "evh", longest: 50 },
  network: { prefix: "vnet", longest: 64 },
  endpoint: { prefix: "pep", longest: 64 },
  identity: { prefix: "id", longest: 128 },
  plan: { prefix: "asp", longest: 60 },
  site: { prefix: "func", longest: 60 },
  workflow: { prefix: "logic", longest: 43 },
  actionGroup: { prefix: "ag", longest: 260 },
  alert: { prefix: "alert", longest: 260 },
} as const;

export type NameKind = keyof typeof KINDS;

export const SUFFIX_LENGTH = 8;

/** `prefix-stack-label-suffix`, within the kind's limit. The suffix keeps stacks apart, and the label a stack's resources. */
export function azureName(kind: NameKind, stack: string, label: string, suffix: string): string {
  const rule = KINDS[kind];
  if ("plain" in rule) return rule.prefix + fit(label, rule.longest - rule.prefix.length - SUFFIX_LENGTH, "") + suffix;
  const head = [rule.prefix, slug(slug(stack, "-").slice(0, 10), "-")].filter(Boolean).join("-");
  return `${head}-${fit(label, rule.longest - head.length - SUFFIX_LENGTH - 2, "-")}-${suffix}`;
}

/** For a container, a queue or an Event Grid subscription, which need only be unique in their parent. */
export function childName(purpose: string, label: string): string {
  return `${purpose}-${fit(label, 62 - purpose.length, "-")}`;
}

export function tableName(purpose: string, label: string): string {
  return purpose + fit(label, 63 - purpose.length, "");
}

export function digest(text: string, length = 6): string {
  return createHash("sha256").update(text).digest("hex").slice(0, length);
}

export function slug(text: string, separator = "-"): string {
  return text
    .toLowerCase()
    .split(/[^a-z0-9]+/)
    .filter(Boolean)
    .join(separator);
}

// A label that has to lose anything gains a hash, so that different labels stay different.
function fit(label: string, longest: number, separator: string): string {
  const clean = slug(label, separator);
  if (clean === label && clean !== "" && clean.length <= longest) return clean;
  const hash = digest(label);
  return slug(`${clean.slice(0, longest - hash.length - separator.length)}-${hash}`, separator);
}
