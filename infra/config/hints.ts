/** What an editor may offer for each kind of value. The readers accept more spellings than these. */
import { z } from "zod";

export type Hint = z.core.JSONSchema.BaseSchema;

const hints = new WeakMap<object, () => Hint>();

export function hinted<Schema extends z.ZodType>(schema: Schema, hint: () => Hint): Schema {
  hints.set(schema, hint);
  return schema;
}

export function jsonSchemaOf(schema: z.core.$ZodType): Hint {
  const { $schema, ...found } = z.toJSONSchema(schema, {
    io: "input",
    override: ({ zodSchema, jsonSchema }) => void Object.assign(jsonSchema, hints.get(zodSchema)?.()),
  });
  return found;
}
