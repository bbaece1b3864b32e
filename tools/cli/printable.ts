// Control characters can move a terminal's cursor or retitle its window, and the others can reorder or hide text.
const HARMFUL = /(?!\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Text from a message or an error, made harmless. JSON stays the same JSON. */
export function printable(text: string): string {
  return text.replace(HARMFUL, (character) =>
    character
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );
}

export function counted(number: number, noun: string): string {
  return `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;
}

/** Prints a command's result. */
export function print({ json }: { readonly json?: boolean }, result: unknown, forPeople: () => string): void {
  console.log(printable(json ? JSON.stringify(result) : forPeople()));
}
