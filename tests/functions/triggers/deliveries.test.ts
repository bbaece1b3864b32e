import { batchOf, messageOf } from "../../../functions/triggers/deliveries";
import { metadataOf } from "../../../functions/triggers/metadata";

const json = (value) => ({ json: JSON.stringify(value) });
const bytes = Buffer.from("x");
const MESSAGE = { SequenceNumber: { json: "9007199254740993" }, EnqueuedTimeUtc: json("2030-01-01T00:00:00.1234567") };
const BATCH = {
  PartitionContext: json({ PartitionId: "3" }),
  PropertiesArray: json([{}]),
  SystemPropertiesArray: json([{ SequenceNumber: 7, EnqueuedTimeUtc: "2030-01-01T00:00:00Z" }]),
};

test("integers past 2^53 keep their digits, and a message with no id gets one from its place", () => {
  const wire = { ...MESSAGE, ApplicationProperties: { json: '{"Ticks":640000000000000001,"Size":1.5}' } };
  expect(messageOf(bytes, metadataOf(wire), "high")).toMatchObject({
    id: "1893456000123-9007199254740993",
    properties: { Ticks: "640000000000000001", Size: 1.5 },
  });
});

test("a reserved property that is not ours cannot name a poison record", () => {
  const ApplicationProperties = json({
    SwitchyardSequenceNumber: "../other",
    SwitchyardEnqueuedAt: "2020-01-01T00:00:00Z",
  });
  expect(messageOf(bytes, metadataOf({ ...MESSAGE, ApplicationProperties }), "high").position.sequenceNumber).toBe(
    "9007199254740993",
  );
});

test("an event's id is its time, partition and sequence number", () => {
  expect(batchOf([bytes], metadataOf(BATCH))).toMatchObject({
    partitionId: "3",
    events: [{ id: "1893456000000-3-7" }],
  });
});

test.each([
  [() => messageOf(bytes, metadataOf({ ...MESSAGE, SequenceNumber: undefined }), "high"), "SequenceNumber"],
  [() => batchOf([bytes], metadataOf({ ...BATCH, PartitionContext: json({}) })), "PartitionId"],
  [() => batchOf([bytes], metadataOf({ ...BATCH, SystemPropertiesArray: json([{}]) })), "SequenceNumber"],
  [() => batchOf([], metadataOf(BATCH)), "do not match"],
  [() => batchOf(["text"], metadataOf(BATCH)), "as bytes"],
])("what cannot be placed exactly is held, not guessed at (%#)", (read, message) => {
  expect(read).toThrow(message);
});
