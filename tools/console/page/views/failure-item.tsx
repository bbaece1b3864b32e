import type { JSX } from "preact";
import { Link, useLocation } from "wouter-preact";
import { counted, keyText, WHY_POISONED } from "../../../operate/words";
import type { FailureDetail } from "../../api";
import { command, useQuery } from "../client";
import { fullTime } from "../format";
import { links, useParameters } from "../links";
import { Action } from "../parts/actions";
import { Code, Due, Facts, Loaded, Page } from "../parts/basics";
import { BodyText, RawCheckbox, ValueList } from "../parts/body";
import { RedriveOrDrop, StateBadges } from "../parts/failure";
import { Field, typed } from "../parts/fields";
import type { Change } from "../state";

export function FailureItem(): JSX.Element {
  const { ref = "" } = useParameters();
  // It is read again after each command, and not on a timer.
  const answer = useQuery("failures/item", { ref }, { everyMs: () => undefined });
  return (
    <Page title="Failed item" back={{ href: links.lastFailures(), label: "Failures" }}>
      <Loaded answer={answer}>{(item) => <Detail item={item} />}</Loaded>
    </Page>
  );
}

function Detail({ item }: { item: FailureDetail }): JSX.Element {
  const { ref, id, app, kind, error, stack, body, reason, attempts, retry, nextTryAt } = item;
  const [, navigate] = useLocation();
  const leave = <Answer,>(answer: Answer): Answer => {
    navigate(links.lastFailures(), { replace: true });
    return answer;
  };
  const idLink = (
    <Link class="mono" href={links.find(id)}>
      {id}
    </Link>
  );
  const editing = { title: "Edit and redrive", detail: <Editor item={item} />, yes: "Redrive the edited body" };
  const edit: Change = (fields) =>
    command("failures/edit", { ref, body: typed(fields, "body") ?? "", raw: fields.has("raw") }).then(leave);
  return (
    <>
      <section class="card" aria-label="Error">
        <div class="heading">
          <p class="meta">
            <StateBadges failure={item} /> <b>{app}</b>
          </p>
          <RedriveOrDrop
            failure={item}
            errors={[error]}
            what={id}
            look="primary"
            run={(verb, to) => command("failures/item", { verb, ref, at: item.at, to }).then(leave)}
          >
            {item.editable && body.encoding === "utf8" && (
              <Action question={editing} run={edit}>
                Edit and redrive…
              </Action>
            )}
          </RedriveOrDrop>
        </div>
        <Code label="Error and stack" text={stack ?? error} />
        <Facts
          rows={[
            ["Id", idLink],
            ["Edited", item.original && <Link href={links.item(item.original)}>See the original</Link>],
            ["Job", item.subject && <Link href={links.failures(app, { subject: item.subject })}>{item.subject}</Link>],
            ["Key", item.key && <Link href={links.failures(app, { key: item.key })}>{keyText(item.key)}</Link>],
            ["Position", item.position],
            ["Sent", fullTime(item.enqueuedAt)],
            ["Failing since", retry && fullTime(retry.failingSince)],
            ["Last failed", attempts === undefined ? undefined : fullTime(item.at)],
            ["Attempts", attempts],
            ["Why poisoned", kind === "retrying" ? undefined : reason && WHY_POISONED[reason]],
            ["Next try", nextTryAt && <Due at={nextTryAt} />],
          ]}
        />
      </section>
      <div class="columns">
        <section class="card" aria-label="Its body">
          <div class="heading">
            <h2>Body</h2>
            <a download="body.bin" href={`data:application/octet-stream;base64,${item.base64}`}>
              Download {counted(body.bytes, "byte")}
            </a>
          </div>
          <BodyText body={body} />
        </section>
        <section class="card" aria-label="Headers and properties">
          <h2>Headers</h2>
          <ValueList values={item.headers} />
          <h2>Properties</h2>
          <ValueList values={item.properties} />
        </section>
      </div>
    </>
  );
}

function Editor({ item: { body } }: { item: FailureDetail }): JSX.Element {
  return (
    <>
      <Field label="Body">
        <textarea name="body" rows={12} spellcheck={false} defaultValue={body.text} />
      </Field>
      <RawCheckbox />
      <p class="muted">It keeps its id, headers and properties. The original is kept until this one is handled.</p>
    </>
  );
}
