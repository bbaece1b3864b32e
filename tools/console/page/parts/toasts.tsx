import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Operation } from "../../api";
import { command } from "../client";
import { number } from "../format";
import { type Toast, toneOf, useConsole } from "../state";
import { Action } from "./actions";
import { Sentences } from "./basics";
import { Remedies } from "./remedies";

const SHOWN_MS = 12_000;

// The operations whose buttons were pressed in this tab.
const pressed = new Set<string>();

export function follow({ id }: Operation): undefined {
  pressed.add(id);
}

/** Each operation has a notice of its own, for its progress and then its result. One more is for the last other action. */
export function Toasts({ toast }: { toast: Toast | undefined }): JSX.Element {
  const { operations, say } = useConsole();
  return (
    <div class="toasts" role="status" aria-atomic="false">
      {operations.map((operation) => (
        <OperationNotice key={operation.id} operation={operation} />
      ))}
      {toast && <Notice key={toast} toast={toast} onDismiss={() => say(undefined)} />}
    </div>
  );
}

function OperationNotice({
  operation: { id, title, done, total, outcome },
}: {
  operation: Operation;
}): JSX.Element | false {
  const [wasRunning] = useState(outcome.state === "running");
  const [isDismissed, setDismissed] = useState(false);
  const heading = <b class="title">{pressed.has(id) ? title : `From another tab: ${title}`}</b>;
  if (outcome.state === "running")
    return (
      <div class="notice plain">
        <div>
          {heading}
          <span aria-live="off">{`${number(done)} of ${number(total)}`}</span>
          <progress value={done} max={total} aria-label={title} />
        </div>
        <Action run={() => command("operations/stop", { id })}>Stop</Action>
      </div>
    );
  const toast: Toast = { ...outcome, tone: outcome.state === "done" ? toneOf(outcome) : "bad" };
  const isShown = (wasRunning || pressed.has(id)) && !isDismissed;
  return isShown && <Notice heading={heading} toast={toast} onDismiss={() => setDismissed(true)} />;
}

/** Anything but a success stays until it is dismissed. */
function Notice(props: { heading?: ComponentChildren; toast: Toast; onDismiss: () => void }): JSX.Element {
  const { heading, toast, onDismiss } = props;
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (toast.tone !== "good") return;
    const timer = setInterval(() => box.current?.matches(":hover, :focus-within") || onDismiss(), SHOWN_MS);
    return () => clearInterval(timer);
  }, []);
  return (
    <div class={`notice ${toast.tone}`} ref={box}>
      <div>
        {heading}
        <Sentences text={toast.summary} />
      </div>
      <div class="buttons">
        <Remedies remedies={toast.remedies ?? []} />
        <button type="button" onClick={onDismiss}>
          Dismiss
        </button>
      </div>
    </div>
  );
}
