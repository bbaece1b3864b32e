/** The pieces of a form. */
import type { ComponentChildren, InputHTMLAttributes, JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useParameters } from "../links";
import { useTiers } from "../state";

/** What was typed into a field, or undefined if that is nothing. */
export function typed(fields: FormData, name: string): string | undefined {
  return (fields.get(name) as string | null) || undefined;
}

/** A form's `onSubmit`. */
export function submitting(use: (fields: FormData) => void): (event: SubmitEvent) => void {
  return (event) => {
    event.preventDefault();
    use(new FormData(event.target as HTMLFormElement));
  };
}

export function Field(props: { label: string; optional?: boolean; children: ComponentChildren }): JSX.Element {
  return (
    <label class="field">
      <span>
        <b>{props.label}</b> {props.optional && <small>optional</small>}
      </span>
      {props.children}
    </label>
  );
}

export function TextField({ label, ...input }: { label: string } & InputHTMLAttributes): JSX.Element {
  return (
    <Field label={label} optional={!input.required}>
      <input {...input} autocomplete="off" spellcheck={false} />
    </Field>
  );
}

interface SearchProps {
  /** Each field's label, by its parameter in the view's URL. The fields follow the URL through Back and Forward. */
  readonly labels: Readonly<Record<string, string>>;
  readonly button: string;
  readonly onSearch: (values: Partial<Record<string, string>>) => void;
}

/** It trims nothing, since a space can be part of a key or an id. */
export function SearchForm({ labels, button, onSearch }: SearchProps): JSX.Element {
  const parameters = useParameters();
  const form = useRef<HTMLFormElement>(null);
  const names = Object.keys(labels);
  useLayoutEffect(
    () => fill(form.current, Object.fromEntries(names.map((name) => [name, parameters[name]]))),
    [location.search],
  );
  const onSubmit = submitting((fields) =>
    onSearch(Object.fromEntries(names.map((name) => [name, typed(fields, name)]))),
  );
  return (
    <form ref={form} class="search" role="search" onSubmit={onSubmit}>
      {Object.entries(labels).map(([name, label]) => (
        <Field key={name} label={label}>
          <input name={name} autocomplete="off" spellcheck={false} />
        </Field>
      ))}
      <button>{button}</button>
    </form>
  );
}

export function fill(form: HTMLFormElement | null, values: Partial<Record<string, string>>): void {
  for (const [name, value = ""] of Object.entries(values)) {
    const input = form?.elements.namedItem(name) as HTMLInputElement;
    input.value = value;
    input.checked = value !== "";
  }
}

export function TierField(): JSX.Element {
  return (
    <Field label="Tier">
      <select name="tier" required>
        <option value="">Choose one</option>
        {useTiers().map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
    </Field>
  );
}
