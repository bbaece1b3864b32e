import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Users have stored what these files pin. `UPDATE_GOLDEN=1` rewrites one; a changed or missing line needs a migration. */
export function expectGolden(name, content) {
  const path = join(__dirname, "..", "golden", name);
  const text = typeof content === "string" ? content : `${JSON.stringify(content, null, 2)}\n`;
  if (process.env.UPDATE_GOLDEN) writeFileSync(path, text);
  expect(text).toBe(readFileSync(path, "utf8"));
}
