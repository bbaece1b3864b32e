/** Buttons that change the stack, and the questions that they ask. */
import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Asking, type Change, type Question, type Shared, type Toast, toneOf, useConsole } from "../state";
import { Sentences, Trouble } from "./basics";
import { submitting } from "./fields";

type Progress = { readonly state: "idle" | "working" } | { readonly state: "failed"; readonly error: string };

/** Runs one piece of work at a time. */
export function useWork(): [Progress, (work: () => Promise<unknown>) => void] {
  const [progress, setProgress] = useState<Progress>({ state: "idle" });
  const working = useRef(false);
  const run = (work: () => Promise<unknown>): void => {
    if (working.current) return;
    working.current = true;
    setProgress({ state: "working" });
    work()
      .then(
        () => setProgress({ state: "idle" }),
        (error: unknown) => setProgress({ state: "failed", error: (error as Error).message }),
      )
      .finally(() => (working.current = false));
  };
  return [progress, run];
}

async function tell(outcome: ReturnType<Change>, say: Shared["say"]): Promise<void> {
  const report = await outcome;
  // With no report, the last action's notice is cleared, or it would pass for this one's.
  say(report?.summary ? { ...report, tone: toneOf(report), summary: report.summary } : undefined);
}

export function failure(error: unknown): Toast {
  return { tone: "bad", summary: (error as Error).message };
}

interface ActionProps {
  readonly children: ComponentChildren;
  readonly look?: Asking["look"];
  /** Asked first. */
  readonly question?: Question | undefined;
  readonly run: Change;
}

export function Action({ children, look, question, run }: ActionProps): JSX.Element {
  const { writable, say, ask } = useConsole();
  const [progress, start] = useWork();
  const onClick = (): void =>
    question
      ? ask({ ...question, look: look ?? "primary", run })
      : start(() => tell(run(new FormData()), say).catch((error: unknown) => say(failure(error))));
  return (
    <button
      type="button"
      class={look}
      disabled={!writable}
      title={writable ? undefined : "Start the console with --write to do this."}
      aria-busy={progress.state === "working"}
      onClick={onClick}
    >
      {children}
    </button>
  );
}

export function reveal(element: Element | null): void {
  element?.scrollIntoView({ block: "nearest" });
}

/** It belongs to the whole page, and so outlasts the row whose button opened it. */
export function Dialog({
  title,
  text,
  detail,
  yes,
  look,
  run,
  onClose,
}: Asking & { onClose: () => void }): JSX.Element {
  const { say } = useConsole();
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const [progress, start] = useWork();
  const [draft, setDraft] = useState<"untouched" | "edited" | "discarding">("untouched");
  const close = (): void => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const onSubmit = submitting((fields) =>
    start(() =>
      tell(run(fields), say).then(close, (error: unknown) => {
        if (dialog.current?.open) throw error;
        say(failure(error));
      }),
    ),
  );
  const leave = (event: Event): void => {
    event.preventDefault();
    if (draft === "untouched") close();
    else setDraft("discarding");
  };
  return (
    <dialog
      ref={dialog}
      aria-labelledby={id}
      onClose={onClose}
      onCancel={leave}
      // A browser lets a page refuse only the first of two cancels in a row.
      onKeyDown={(event) => event.key === "Escape" && leave(event)}
    >
      <form onSubmit={onSubmit} onInput={({ target }) => target instanceof HTMLTextAreaElement && setDraft("edited")}>
        <h2 id={id}>{title}</h2>
        {text && <Sentences text={text} />}
        {detail}
        {progress.state === "failed" && <Trouble text={progress.error} />}
        <div class="buttons">
          <button type="button" onClick={leave}>
            Go back
          </button>
          <button class={`${look} solid`} aria-busy={progress.state === "working"}>
            {yes}
          </button>
        </div>
        {draft === "discarding" && (
          <div class="notice warn" role="alert" ref={reveal}>
            <p>Discard your edit?</p>
            <div class="buttons">
              <button type="button" onClick={() => setDraft("edited")}>
                Keep editing
              </button>
              <button type="button" class="danger" onClick={close}>
                Discard
              </button>
            </div>
          </div>
        )}
      </form>
    </dialog>
  );
}
