import { PermanentError } from "../../../functions";
import { recordName } from "../../../functions/contract/poison";
import { RESERVED } from "../../../functions/contract/routing";
import { expectGolden } from "../../helpers/golden";
import { fail, refused, World } from "../runtime/world";

test("version 1 of the poison record", async () => {
  const world = Object.assign(new World(), { keyed: false });
  const process = world.process(() => fail(Object.assign(new PermanentError("no"), { stack: "a stack" })));
  await (process.message(7), process.batch(41, 41), world.advance(1_000));
  expectGolden("poison-v1.json", Object.fromEntries(world.poisoned.map((record) => [recordName(record), record])));
});

test("version 1 of the breaker's rows and event, and of a partition's progress", async () => {
  const world = new World({ retentionMs: 86_400_000, breaker: { failures: 1 } });
  await (world.process(() => fail(refused())).batch(3, 5), world.advance(2_000));
  const rows = Object.fromEntries([...world.table.rows].map(([key, { columns }]) => [key, columns]));
  expectGolden("breaker-v1.json", { rows, events: world.events });
});

test("the reserved message properties", () => {
  expectGolden("reserved-properties.json", RESERVED);
});
