import type { ComponentChildren, JSX } from "preact";
import { useRef } from "preact/hooks";

// The rows that have gone are limited, since a pointer may rest for hours on a list that changes each second.
const MAX_GONE = 50;

export interface Row {
  readonly key: string;
  readonly content: ComponentChildren;
}

interface Props {
  readonly label: string;
  readonly look?: string;
  readonly rows: readonly Row[];
  /** In place of a list with no rows. */
  readonly empty?: ComponentChildren;
}

/**
 * A live list that holds still while someone may be about to press something: while the pointer or the keyboard's focus is
 * in it, a question is open, or the pointer is on a button that the list could push away. Each row then keeps its place:
 * one that has gone stays, struck out and inert, and a new one comes last.
 */
export function Rows({ label, look = "", rows, empty }: Props): JSX.Element {
  const list = useRef<HTMLUListElement>(null);
  const shown = useRef(rows);
  const isHeld =
    list.current?.matches(":hover, :has(:focus-visible)") || document.querySelector("article button:hover, dialog");
  const present = new Set(rows.map(({ key }) => key));
  // A map keeps a key's first place and its last value.
  const inPlace = new Map([...(isHeld ? shown.current : []), ...rows].map((row) => [row.key, row]));
  shown.current = [...inPlace.values()].slice(0, Math.max(shown.current.length, rows.length + MAX_GONE));
  if (shown.current.length === 0) return <>{empty}</>;
  return (
    <ul ref={list} class={`rows ${look}`} aria-label={label}>
      {shown.current.map(({ key, content }) => (
        <li key={key} inert={!present.has(key)}>
          {content}
        </li>
      ))}
    </ul>
  );
}
