const HIDDEN = "[hidden]";
// A shorter text would hide ordinary words.
const SHORTEST = 8;
// Far more than is ever shown, and little enough for the patterns to be quick.
const LONGEST = 2_000;

const PATTERNS: readonly (readonly [RegExp, string])[] = [
  [/\b(\w*(?:key|secret|password|pwd|token|signature)|sig|code)=[^\s;&"']+/gi, `$1=${HIDDEN}`],
  [/\b(Bearer|Basic) [\w.~+/=-]{8,}/g, `$1 ${HIDDEN}`],
  [/(:\/\/[^/@\s:]*):[^/@\s]+@/g, `$1:${HIDDEN}@`],
  // JSON.parse quotes what it could not read.
  [/Unexpected token .* is not valid JSON/s, `${HIDDEN} is not valid JSON`],
];

/** For text that leaves the poison store's protection: logs and notices. */
export function redact(text: string, secrets: readonly string[]): string {
  const known = secrets.filter(({ length }) => length >= SHORTEST);
  const plain = known.reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text).slice(0, LONGEST);
  return PATTERNS.reduce((rest, [pattern, replacement]) => rest.replace(pattern, replacement), plain);
}
