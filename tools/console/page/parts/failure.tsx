/** What a group and a single failure show alike. */
import type { ComponentChildren, JSX } from "preact";
import { RUNS_TWICE } from "../../../operate/words";
import type { Failure, FailureKind, Operation, Verb } from "../../api";
import { number } from "../format";
import { Action } from "./actions";
import { Badge, Code, type Tone } from "./basics";
import { TierField, typed } from "./fields";
import { follow } from "./toasts";

const KINDS: Readonly<Record<FailureKind, readonly [string, Tone]>> = {
  poison: ["poisoned", "bad"],
  retrying: ["retrying", "warn"],
  "dead-letter": ["dead-lettered", "bad"],
  unrouted: ["matched no tier", "bad"],
  stray: ["stray", "plain"],
  original: ["original of an edit", "plain"],
};

type Counts = Partial<Record<"count" | "queued" | "cancelled", number | true | undefined>>;

/** Of a group or an item. A redriven event keeps its record until it is handled, and a cancelled message until its turn. */
export function StateBadges({ failure }: { failure: Pick<Failure, "kind"> & Counts }): JSX.Element {
  const { kind, count = 1, queued = 0, cancelled = 0 } = failure;
  const [text, tone] = KINDS[kind];
  const some = (part: number | true, state: string): ComponentChildren =>
    !!part && <Badge tone="plain">{part === true ? state : `${number(part)} ${state}`}</Badge>;
  return (
    <>
      {Number(queued) + Number(cancelled) < Number(count) && <Badge tone={tone}>{text}</Badge>}
      {some(queued, "redriven, not yet handled")}
      {some(cancelled, "cancelled")}
    </>
  );
}

interface Props {
  readonly failure: Pick<Failure, "app" | "kind">;
  /** Each different error that the items have. */
  readonly errors: readonly string[];
  /** Such as "3 items". */
  readonly what: string;
  /** Says what else, besides their error, the items were chosen by. */
  readonly scope?: ComponentChildren;
  readonly isGroup?: boolean;
  readonly look?: "primary";
  readonly run: (verb: Verb, to?: string) => Promise<Operation>;
  /** Goes between the two buttons. */
  readonly children?: ComponentChildren;
}

export function RedriveOrDrop({ failure, errors, what, scope, isGroup, look, run, children }: Props): JSX.Element {
  const { app, kind } = failure;
  // What the broker set aside may meet the same end if it goes back where it was.
  const needsTier = kind === "unrouted" || kind === "dead-letter";
  const about = (text: string, fields?: ComponentChildren): JSX.Element => (
    <>
      <Code label="Errors" text={errors.join("\n")} />
      {scope}
      <p>{text}</p>
      {fields}
    </>
  );
  const caution = RUNS_TWICE[kind];
  const all = isGroup ? " all" : "";
  return (
    <div class="buttons">
      <Action
        look={look}
        run={() => run("redrive").then(follow)}
        question={caution ? { title: `Run ${what} again?`, detail: about(caution), yes: "Redrive" } : undefined}
      >
        {kind === "retrying" ? `Retry${all} now` : `Redrive${all}`}
      </Action>
      {needsTier && (
        <Action
          run={(fields) => run("redrive", typed(fields, "tier")).then(follow)}
          question={{
            title: `Redrive ${what} to a tier?`,
            detail: about("That tier's handler gets what is redriven.", <TierField />),
            yes: "Redrive",
          }}
        >
          Redrive to…
        </Action>
      )}
      {children}
      <Action
        look="danger"
        run={() => run("drop").then(follow)}
        question={{
          title: `Drop ${what} from ${app}?`,
          detail: about("What is dropped is deleted for good, and is never handled."),
          yes: "Drop for good",
        }}
      >
        Drop{all}…
      </Action>
    </div>
  );
}
