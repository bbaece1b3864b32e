import { readFileSync, writeFileSync } from "node:fs";
import { cli, stackFile } from "../helpers/project";

test("plan --json prints JSON alone, and the same for a file as Windows saves it", async () => {
  const path = stackFile({ tiers: [{ name: "high", maxInstances: 7 }] });
  const clean = await cli("plan", "--json", "--config", path);
  writeFileSync(path, `\uFEFF${readFileSync(path, "utf8").replace("7", '"7"').replaceAll("\n", "\r\n\r\n")}`);
  expect(await cli("plan", "--json", "--config", path)).toEqual(clean);
  expect([clean.code, clean.stderr, Object.keys(JSON.parse(clean.stdout).resources[0])]).toEqual([
    0,
    "",
    ["type", "name", "inputs", "protect"],
  ]);
});

test("plan exits with 1 on a mandatory violation, and says how to mend it", async () => {
  const { code, stdout } = await cli(
    "plan",
    "--json",
    "--config",
    stackFile({ tiers: [{ name: "a", env: { DB: "Server=s;Password=p" } }] }),
  );
  expect([code, JSON.parse(stdout).violations]).toEqual([
    1,
    [
      {
        policy: "no-keys-in-settings",
        level: "mandatory",
        resource: "messages-tier-a",
        message: expect.stringMatching(/in DB.*Key Vault/),
      },
    ],
  ]);
});

test.each([
  [() => ["plan", "--stack", "nowhere"], /no stack file .*Pulumi.nowhere.yaml/],
  [() => ["plan", "--config", stackFile({ tier: ["high"] })], /tier is not a known key. The nearest is tiers/],
  [() => ["plan", "--colour"], /unknown option/],
  [() => ["drill", "outtage"], /nearest is outage/],
])("bad input exits with 2 and no stack trace (%#)", async (args, message) => {
  const { code, stdout, stderr } = await cli(...args());
  expect([code, stdout, stderr]).toEqual([2, "", expect.stringMatching(message)]);
  expect(stderr).not.toMatch(/^\s+at /m);
});
