import type { JSX } from "preact";
import type { Need } from "../../api";
import { Sentences } from "../parts/basics";
import { Remedies } from "../parts/remedies";
import { Rows } from "../parts/rows";
import { useConsole, useWorkloads } from "../state";

export function Needs({ needs }: { needs: readonly Need[] }): JSX.Element {
  const { isStale } = useConsole();
  const failing = useWorkloads().flatMap(({ label, failingSince }) => (failingSince ? [label] : []));
  const doubt = isStale
    ? "It is not known how the stack is now."
    : failing.length > 0 && `Work is failing in ${failing.join(", ")}, and is being tried again.`;
  const none = (
    <div class={`notice ${doubt ? "warn" : "good"}`}>
      <strong>{doubt || "Nothing needs a person."}</strong>
    </div>
  );
  const subjects = needs.map(subjectOf);
  const rows = needs.map((need, index) => ({
    key: `${subjectOf(need)} ${subjects.slice(0, index).filter((each) => each === subjectOf(need)).length}`,
    content: <NeedRow need={need} />,
  }));
  return (
    <section class="needs">
      <h2>Needs a person</h2>
      <Rows label="Needs a person" rows={rows} empty={none} />
    </section>
  );
}

/** Identifies a need from one reading to the next. Its text would not do, since the numbers in it change. */
function subjectOf({ kind, app, remedies }: Need): string {
  return JSON.stringify([kind, app, remedies.find((remedy) => remedy.action === "skip")?.partitionId]);
}

function NeedRow({ need }: { need: Need }): JSX.Element {
  return (
    <div class="row">
      <div class="grow">
        <Sentences text={need.text} />
        {need.kind === "breaker" &&
          need.errors.map((error) => (
            <code key={error} class="muted">
              {error}
            </code>
          ))}
      </div>
      <div class="buttons">
        <Remedies remedies={need.remedies} look="primary" />
      </div>
    </div>
  );
}
