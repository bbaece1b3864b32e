import Ajv from "ajv";
import { parse } from "yaml";
import { rowsUnder } from "../../tools/schema/manual";
import { sectionsOf, stackSchema, topKeys } from "../../tools/schema/stack-schema";
import { examples, read } from "./pages";

const sections = sectionsOf(topKeys()).map(([keys, ...headings]) => [
  headings.join(" and "),
  keys,
  headings.flatMap(rowsUnder),
]);

test.each(sections)("the manual lists every key under %s, with its default", (_headings, keys, rows) => {
  expect(rows.map(({ key }) => key).sort()).toEqual(Object.keys(keys).sort());
  const withDefault = rows.filter(({ key }) => ["string", "number", "boolean"].includes(typeof keys[key].default));
  expect(withDefault.map(({ key, byDefault }) => [key, byDefault.replaceAll("`", "")])).toEqual(
    withDefault.map(({ key }) => [key, String(keys[key].default)]),
  );
});

test("stack.schema.json is what `npm run schema` writes", () => {
  expect(JSON.parse(read("stack.schema.json"))).toEqual(JSON.parse(JSON.stringify(stackSchema())));
});

describe("an editor", () => {
  const accepts = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(read("stack.schema.json")));
  const files = ["", "templates/"].flatMap((folder) => ["dev", "prod"].map((stack) => `${folder}Pulumi.${stack}.yaml`));

  test.each([...files.map((file) => [file, read(file)]), ...examples("yaml")])("accepts %s", (_where, text) => {
    const example = parse(text) ?? {};
    accepts(example.config ? example : { config: example });
    expect(accepts.errors).toBeNull();
  });

  test("accepts secrets, and other programs' keys", () => {
    const secret = { secure: "v1:abc" };
    accepts({
      config: {
        "switchyard:webhook": secret,
        "switchyard:tiers": [{ name: "a", env: { KEY: secret } }],
        "shop:size": 1,
      },
    });
    expect(accepts.errors).toBeNull();
  });

  test.each([
    { "switchyard:teirs": ["high"] },
    { "switchyard:tiers": [{ name: "high", maxInstance: 4 }] },
    { "switchyard:tiers": [{ name: "high", maxInstances: 4000 }] },
    { "switchyard:tiers": [{ name: "high", timeout: 30 }] },
    { "switchyard:stream": { consumers: [{ name: "orders", order: "random" }] } },
  ])("objects to %j", (config) => {
    expect(accepts({ config })).toBe(false);
  });
});
