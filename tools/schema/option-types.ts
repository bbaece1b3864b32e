/** `infra/config/options.ts`: the types of the components' arguments, with each key's description for the editor. */
import { z } from "zod";
import { appShape } from "../../infra/config/app";
import { discardShape } from "../../infra/config/discard";
import { foundationShape } from "../../infra/config/foundation";
import type { KeyMetadata } from "../../infra/config/fields";
import { queueShape } from "../../infra/config/queue";
import { stackShape } from "../../infra/config/schema";
import { defaultOf, describe, type Keys, withoutLinks } from "./describe";

const HEAD = `// \`npm run schema\` writes this file from the schemas beside it.

/** A number and a unit: "500ms", "30s", "5m", "2h", "7d". Azure's "PT5M" and "00:05:00" work too. */
export type Duration = string;

/** In a program this may also be a Pulumi output or a promise. */
export type Text = string | DeferredText;
export type DeferredText = Promise<string> | { apply(use: (value: string) => unknown): unknown };`;

const ROOTS = [
  z.object(queueShape).meta({ title: "QueueOptions" }),
  stackShape.stream,
  z.object(foundationShape).meta({ title: "FoundationOptions" }),
  z.object(discardShape).meta({ title: "DiscardOptions" }),
];

export function optionTypes(): string {
  const interfaces = new Map<string, string>();

  function typeOf(value: KeyMetadata): string {
    if (value.tsType) return value.tsType;
    if (value.title) return declare(value.title, value);
    if (value.enum) return value.enum.map((each) => JSON.stringify(each)).join(" | ");
    if (value.anyOf) return value.anyOf.map(typeOf).join(" | ");
    if (value.items) return `readonly (${typeOf(value.items as KeyMetadata)})[]`;
    if (value.additionalProperties)
      return `Readonly<Record<string, ${typeOf(value.additionalProperties as KeyMetadata)}>>`;
    return String(value.type);
  }

  function declare(name: string, { properties, required = [], shorthand }: KeyMetadata): string {
    const keys = Object.entries(properties as Keys);
    // A tier and a consumer have all of an app's keys, and more.
    const own = keys.filter(([key]) => !(key in appShape));
    const extendsApp = own.length > 0 && keys.length - own.length === Object.keys(appShape).length;
    const members = (extendsApp ? own : keys).map(([key, value]) => {
      const optional = required.includes(key) || value.tsRequired ? "" : "?";
      return `/** ${commentOn(value)} */\nreadonly ${key}${optional}: ${typeOf(value)};`;
    });
    interfaces.set(
      name,
      `export interface ${name}${extendsApp ? " extends AppOptions" : ""} {\n${members.join("\n")}\n}`,
    );
    return shorthand ? `${name} | ${typeOf(properties?.[shorthand] as KeyMetadata)}` : name;
  }

  for (const root of ROOTS) typeOf(describe(root));
  return [HEAD, ...interfaces.values()].join("\n\n");
}

function commentOn(key: KeyMetadata): string {
  const byDefault = key.defaultText ?? JSON.stringify(defaultOf(key));
  return `${withoutLinks(key.description ?? "")}${byDefault ? ` @default ${byDefault}` : ""}`;
}
