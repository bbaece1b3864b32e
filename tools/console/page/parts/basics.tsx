/** The small pieces that every view is made of. Whatever they are given is shown as text. */
import type { ComponentChildren, HTMLAttributes, JSX } from "preact";
import { useEffect } from "preact/hooks";
import { Link } from "wouter-preact";
import { keyText } from "../../../operate/words";
import type { Reading } from "../../api";
import type { Answer } from "../client";
import { fullTime, relative } from "../format";
import { useConsole } from "../state";

export type Tone = "good" | "warn" | "bad" | "plain";

// Matches a time only as a word of its own, so that a time inside an id is left alone.
const UTC_TIME = /(?<=[ (])\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z(?![\w-])/g;
// What is in quotes is a key or an id, and stays as it is.
const QUOTED_OR_CODE = /("(?:[^"\\\n]|\\.)*"|`[^`]+`)/;

interface Parent {
  readonly children?: ComponentChildren;
}

interface Showing<Value> {
  readonly children: (value: Value) => ComponentChildren;
}

export function Page({
  title,
  back,
  aside,
  children,
}: Parent & { title: string; back?: { href: string; label: string }; aside?: ComponentChildren }): JSX.Element {
  const { stack, problemCount } = useConsole();
  useEffect(() => {
    document.title = `${problemCount > 0 ? `(${problemCount}) ` : ""}${title} · ${stack} · Switchyard`;
  }, [title, stack, problemCount]);
  return (
    <>
      {back && (
        <Link class="back" href={back.href}>
          <span aria-hidden="true">←</span> {back.label}
        </Link>
      )}
      <div class="heading">
        <h1>{title}</h1>
        {aside}
      </div>
      {children}
    </>
  );
}

export function Badge({ tone, children }: Parent & { tone: Tone }): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Time({ at }: { at: string | number }): JSX.Element {
  return (
    <time dateTime={new Date(at).toISOString()} title={fullTime(at)}>
      {relative(at)}
    </time>
  );
}

/** A time that may have passed, for something that has not happened yet. */
export function Due({ at }: { at: string }): JSX.Element {
  return Date.parse(at) > Date.now() ? <Time at={at} /> : <>any moment now</>;
}

/** A paragraph of the CLI's sentences, which have commands and names in backticks, and times in UTC. */
export function Sentences({
  text,
  children,
  ...attributes
}: { text: string } & HTMLAttributes<HTMLParagraphElement>): JSX.Element {
  const parts = text.split(QUOTED_OR_CODE).map((part, index) => {
    if (index % 2 === 0) return part.replace(UTC_TIME, (time) => fullTime(time));
    return <code key={index}>{part.startsWith("`") ? part.slice(1, -1) : part}</code>;
  });
  return (
    <p {...attributes}>
      {parts}
      {children}
    </p>
  );
}

export function Empty({ title, children }: Parent & { title: string }): JSX.Element {
  return (
    <div class="empty">
      <p class="title">{title}</p>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Loading({ children = "Loading…" }: Parent): JSX.Element {
  return (
    <p class="loading" role="status">
      {children}
    </p>
  );
}

export function Trouble({ text, children }: Parent & { text: string }): JSX.Element {
  return (
    <div class="notice bad" role="alert">
      <Sentences text={text} />
      {children}
    </div>
  );
}

/** Shows `children` of the value once there is one, and until then that it is loading or why it failed. */
export function Loaded<Value>({ answer, children }: { answer: Answer<Value> } & Showing<Value>): JSX.Element {
  if (answer.state === "loading") return <Loading />;
  if (answer.state === "ready") return <>{children(answer.value)}</>;
  return (
    <Trouble text={answer.error.message}>
      <button type="button" onClick={answer.again}>
        Try again
      </button>
    </Trouble>
  );
}

/** The same for something that the console reads from the stack for all tabs. */
export function Read<Value>({ reading, children }: { reading: Reading<Value> } & Showing<Value>): JSX.Element {
  if (reading.state === "loading") return <Loading>Reading the stack…</Loading>;
  if (reading.state === "failed") return <Trouble text={`${reading.error} The console keeps trying.`} />;
  return <>{children(reading.value)}</>;
}

/** Names and values. A row with no value is left out. */
export function Facts({ rows }: { rows: readonly (readonly [string, ComponentChildren])[] }): JSX.Element {
  return (
    <dl class="facts">
      {rows.map(
        ([name, value]) =>
          value !== undefined && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Code({ label, text }: { label: string; text: string }): JSX.Element {
  return (
    <pre tabIndex={0} role="group" aria-label={label}>
      {text}
    </pre>
  );
}

/** A value after a word that says what it is, such as "sent 5 min ago". Nothing is shown if there is no value. */
export function Noted({ word, children }: Parent & { word: string }): JSX.Element | null {
  return children ? (
    <span>
      {word} {children}
    </span>
  ) : null;
}

/** A message's job name and key. */
export function Labels({ subject, messageKey }: { subject?: string; messageKey?: string }): JSX.Element {
  return (
    <>
      <Noted word="job">{subject && <code>{subject}</code>}</Noted>
      <Noted word="key">{messageKey && <code>{keyText(messageKey)}</code>}</Noted>
    </>
  );
}

/** Links that look like buttons, by their text. One with no address is left out. */
export function ButtonLinks({ to }: { to: Record<string, string | false | undefined> }): JSX.Element | null {
  const buttons = Object.entries(to).map(
    ([text, href]) =>
      href && (
        <Link key={text} class="button" href={href}>
          {text}
        </Link>
      ),
  );
  return buttons.some(Boolean) ? <div class="buttons">{buttons}</div> : null;
}

export function Tabs({
  label,
  tabs,
}: {
  label: string;
  tabs: readonly { href: string; text: ComponentChildren; current: boolean }[];
}): JSX.Element {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ href, text, current }) => (
        <Link key={href} href={href} aria-current={current ? "true" : undefined}>
          {text}
        </Link>
      ))}
    </nav>
  );
}
