import type { z } from "zod";
import { adviceOnUrl } from "../../functions/contract/forward";
import { section } from "./collections";
import { Advice, deferrable, DEFERRABLE, field, isDeferred, textOf } from "./fields";
import type { Text } from "./options";

/** It may hold a key, so it is never printed. */
function address(advice: string, base?: string): z.ZodType<Text> {
  const read = (value: unknown): Text | undefined => {
    if (isDeferred(value)) return value;
    const text = textOf(value);
    const problem = text && adviceOnUrl(text, base);
    if (problem) throw new Advice(problem);
    return text || undefined;
  };
  return field(advice, read, { secret: true, metadata: DEFERRABLE });
}

export const forward = section(
  {
    url: address("Use the URL that takes each item as a POST.").describe(
      "Takes each item as a POST. It must be https, or on this machine.",
    ),
    audience: deferrable(
      /^([a-z][a-z0-9+.-]*:\S+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$/i,
      "Use the application ID URI of the service's app registration, such as api://billing, or its client id.",
    )
      .optional()
      .meta({
        defaultText: "no token",
        description: "The service's application ID URI. Each request then carries the app's token for it.",
      }),
    health: address("Use a URL, or a path such as /healthz.", "https://service.invalid/")
      .optional()
      .describe(
        "A URL, or a path from `url`, that answers 2xx while the service is healthy. It decides between an outage and a failure.",
      ),
  },
  { title: "ForwardOptions", shorthand: "url" },
);

export type Forward = z.output<typeof forward>;

/** Without its query, which may hold a key. */
export function describeForward({ url }: Forward): string {
  if (typeof url !== "string") return "a URL that is a secret or an output";
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}
