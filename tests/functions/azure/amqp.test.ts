import fc from "fast-check";
import { readEnvelope } from "../../../functions/azure/amqp/envelope";
import { propertyOf } from "../../../functions/azure/amqp/values";
import { dotNetProperties } from "../../../tools/local/amqp/dotnet";
import { decodeExactly } from "../../../tools/local/amqp/messages";
import { json } from "../../../tools/local/functions/wire";
import { metadataOf } from "../../../functions/triggers/host/wire";
import { encodeMessage, string, symbol, TYPES } from "./amqp-values";

jest.mock("@azure/functions-core", () => ({}), { virtual: true });

const messageWith = (bytes) => encodeMessage({ applicationProperties: [[string("P"), bytes]], sections: [] });
const inPool = (bytes) => propertyOf(readEnvelope(messageWith(bytes)).applicationProperties.P);

function fromHost(bytes) {
  const [[, value] = []] = dotNetProperties(decodeExactly(messageWith(bytes)).application_properties);
  return metadataOf({ Properties: json({ P: value?.written }) })("Properties").P;
}

test.each(Object.entries(TYPES))(
  "a property of the type %s is the same in a pool as from the host",
  (_name, values) => {
    const unsigned = (value) => (value === 0 ? 0 : value);
    fc.assert(
      fc.property(values, ({ bytes, seen }) => {
        expect([inPool(bytes), fromHost(bytes)].map(unsigned)).toEqual([seen, seen]);
      }),
      { seed: 5, numRuns: 100 },
    );
  },
);

// One that threw would fail every receive that it came in, and the messages beside it.
test.each([
  ["a time span that is text", Buffer.concat([Buffer.of(0), symbol("com.microsoft:timespan"), string("x")]), undefined],
  ["a timestamp after the year 9999", Buffer.from("837fffffffffffffff", "hex"), "9999-12-31T23:59:59.9999999Z"],
  ["a decimal past any double", Buffer.from("845fe0000000000001", "hex"), `1${"0".repeat(369)}.0`],
  ["a decimal in the long form", Buffer.from("746cb8967f", "hex"), 9999999],
  ["a decimal that is no number", Buffer.from("747c000000", "hex"), "NaN"],
  ["a map of lists", Buffer.from("c10802a1016bc0020141", "hex"), { k: [true] }],
])("a pool can read %s", (_name, bytes, seen) => {
  expect(inPool(bytes)).toEqual(seen);
});
