import type { JSX } from "preact";
import { stateText } from "../../../operate/words";
import type { Workload } from "../../api";
import { command } from "../client";
import { useConsole, useWorkloads } from "../state";
import { Action } from "./actions";
import { Badge, Due, Sentences, type Tone } from "./basics";
import { TextField, typed } from "./fields";

const TONES: Partial<Record<Workload["state"], Tone>> = { running: "good", stopped: "warn", unknown: "warn" };

export function StateBadge({ workload }: { workload: Workload }): JSX.Element {
  const { state, breaker, failingSince, stalled } = workload;
  if (useConsole().isStale) return <Badge tone="warn">unknown</Badge>;
  if (breaker.state === "open") return <Badge tone="bad">breaker open</Badge>;
  if (breaker.state === "half-open") return <Badge tone="warn">breaker on trial</Badge>;
  if (state === "running" && failingSince) return <Badge tone="warn">failing</Badge>;
  if (state === "running" && stalled?.length) return <Badge tone="warn">stalled</Badge>;
  if (state === "broken") return <Badge tone="bad">its code does not load</Badge>;
  return <Badge tone={TONES[state] ?? "plain"}>{stateText(state)}</Badge>;
}

export function BreakerSentence({ workload: { breaker } }: { workload: Workload }): JSX.Element {
  const { state, reason, resumeAt } = breaker;
  if (state === "closed") return <p class="muted">The breaker is closed.</p>;
  if (state === "unknown") return <p class="muted">The breaker could not be read.</p>;
  if (state === "half-open")
    return <Sentences text={`The breaker is on trial, and closes at the first success. Why it opened: ${reason}.`} />;
  if (!resumeAt) return <Sentences text={`The breaker is open: ${reason}. It stays open until you close it.`} />;
  return (
    <Sentences text={`The breaker is open: ${reason}. `}>
      <b>
        Next trial <Due at={resumeAt} />.
      </b>
    </Sentences>
  );
}

/** It asks first if the breaker was opened on purpose. `seen` is the breaker as it was shown. */
export function CloseBreaker({ name, seen, look }: { name: string; seen: string; look?: "primary" }): JSX.Element {
  const breaker = useWorkloads().find(({ label }) => label === name)?.breaker;
  const question =
    breaker?.state === "open" && breaker.openedBy !== "failures"
      ? {
          title: `Close the breaker of ${name}?`,
          text: `It was meant to stay open until someone closes it: ${breaker.reason}. Its work starts again at once.`,
          yes: "Close breaker",
        }
      : undefined;
  return (
    <Action look={look} question={question} run={() => command("breaker/close", { name, seen })}>
      Close breaker<span class="unseen"> of {name}</span>
    </Action>
  );
}

export function OpenBreaker({ workload: { label: name, app } }: { workload: Workload }): JSX.Element {
  const others = useWorkloads().flatMap((each) => (each.app === app && each.label !== name ? [each.label] : []));
  const detail = (
    <>
      <p>
        Its app stops, and work waits until you close the breaker. A notice is sent.
        {others.length > 0 && <b> This also stops {others.join(", ")}, in the same pool.</b>}
      </p>
      <TextField label="Reason" name="reason" placeholder="database upgrade" />
    </>
  );
  return (
    <Action
      question={{ title: `Open the breaker of ${name}?`, detail, yes: "Open breaker" }}
      run={(fields) => command("breaker/open", { name, reason: typed(fields, "reason") })}
    >
      Open breaker<span class="unseen"> of {name}</span>…
    </Action>
  );
}
