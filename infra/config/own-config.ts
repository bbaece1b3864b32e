export const NAMESPACE = "switchyard:";

/** Switchyard's keys among a stack's config. Pulumi passes every value as text, and lists and maps as JSON. */
export function ownConfig(all: Readonly<Record<string, string>>): Record<string, unknown> {
  const ours = Object.entries(all).filter(([key]) => key.startsWith(NAMESPACE));
  return Object.fromEntries(ours.map(([key, text]) => [key.slice(NAMESPACE.length), decode(text)]));
}

function decode(text: string): unknown {
  try {
    return /^[[{]/.test(text) ? JSON.parse(text) : text;
  } catch {
    // The schema then says what it should have been.
    return text;
  }
}
