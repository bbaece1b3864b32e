import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../infra/hosting/compile";

export interface Row {
  readonly key: string;
  readonly byDefault: string;
  readonly meaning: string;
}

/** The keys in the table under one heading of docs/configuration.md. */
export function rowsUnder(heading: string): Row[] {
  const page = readFileSync(join(PACKAGE_ROOT, "docs", "configuration.md"), "utf8");
  const section = page.split(/^## /m).find((part) => part.startsWith(`${heading}\n`)) ?? "";
  return [...section.matchAll(/^\| `(\w+)` +\| (.*?) *\| (.*?) *\|$/gm)].map(
    ([, key = "", byDefault = "", meaning = ""]) => ({
      key,
      byDefault,
      meaning,
    }),
  );
}
