import { type ComponentChildren, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Remedy, Report, State, Workload } from "../api";

export interface Toast {
  readonly tone: "good" | "warn" | "bad";
  readonly summary: string;
  readonly remedies?: readonly Remedy[];
}

export interface Question {
  readonly title: string;
  /** What confirming does. */
  readonly text?: string;
  /** Shown after that, such as a form's fields. */
  readonly detail?: ComponentChildren;
  /** The label of the button that confirms. */
  readonly yes: string;
}

/** The change that a question confirms. It gets the question's form fields, and its report is shown. */
export type Change = (fields: FormData) => Promise<Partial<Report> | undefined>;

/** An open question. It keeps what the page showed at the click, so later readings do not change what is confirmed. */
export interface Asking extends Question {
  readonly look: "primary" | "danger";
  readonly run: Change;
}

export interface Shared extends State {
  readonly problemCount: number;
  /** The status is from before the console or the stack stopped answering. */
  readonly isStale: boolean;
  readonly say: (toast: Toast | undefined) => void;
  readonly ask: (asking: Asking) => void;
}

/** How often a view asks the console. The stack is read less often. */
export const LIVE = { everyMs: 1_000 };

export const ConsoleContext = createContext<Shared | undefined>(undefined);

export function useConsole(): Shared {
  return useContext(ConsoleContext) as Shared;
}

export function useWorkloads(): Workload[] {
  const { status } = useConsole();
  return "value" in status ? [...status.value.tiers, ...status.value.consumers] : [];
}

/** Those that can be sent to. */
export function useTiers(): string[] {
  return useConsole().destinations.flatMap(({ name, kind }) => (kind === "tier" ? [name] : []));
}

export function toneOf({ unmet }: Partial<Report>): Toast["tone"] {
  return unmet ? "warn" : "good";
}
