import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Link } from "wouter-preact";
import type { CommandAnswer } from "../../api";
import { command, RequestError } from "../client";
import { links } from "../links";
import { reveal, useWork } from "../parts/actions";
import { Empty, Page, Read, Sentences, Trouble } from "../parts/basics";
import { RawCheckbox } from "../parts/body";
import { Field, fill, submitting, TextField, typed } from "../parts/fields";
import { Remedies } from "../parts/remedies";
import { toneOf, useConsole } from "../state";
import { Feed, Outages } from "./dev";

/** What was last sent from this entry of the browser's history, which Back shows again. */
interface Kept {
  readonly values: Record<string, string>;
  readonly sent: CommandAnswer<"send"> & { readonly requestId: string };
}

const OPTIONS = ["id", "delay", "subject", "key", "contentType"];
const LOST =
  "The console did not answer, so it may have been sent. Press the button again to find out: that does not send it twice.";

export function Send(): JSX.Element {
  const { destinations, outages, status } = useConsole();
  const nowhere = (
    <Read reading={status}>{() => <Empty title="This stack has no tier or hub of its own to send to." />}</Read>
  );
  return (
    <Page title="Send">
      <div class="columns send">
        <div class="stacked">
          {destinations.length > 0 ? <Form /> : nowhere}
          {outages && <Outages on={outages} />}
        </div>
        {outages && <Feed />}
      </div>
    </Page>
  );
}

/** The console sends once for each `requestId`, which lasts until the form changes or is to be sent again. */
function Form(): JSX.Element {
  const { destinations, writable } = useConsole();
  const [kept] = useState(history.state as Kept | null);
  const [chosen, choose] = useState(kept?.values.to);
  const [requestId, setRequestId] = useState(() => kept?.sent.requestId ?? crypto.randomUUID());
  const [sent, setSent] = useState(kept?.sent);
  const [progress, start] = useWork();
  const form = useRef<HTMLFormElement>(null);
  const { name: to = "", kind } = destinations.find(({ name }) => name === chosen) ?? destinations[0] ?? {};
  const isSent = sent?.requestId === requestId;
  const renew = (): void => setRequestId(crypto.randomUUID());
  useLayoutEffect(() => fill(form.current, kept?.values ?? {}), []);

  const send = (fields: FormData, requestId: string): void => {
    const options = Object.fromEntries(OPTIONS.map((name) => [name, typed(fields, name)]));
    const properties = (typed(fields, "properties") ?? "").split("\n").filter((line) => line.trim());
    const content = { body: typed(fields, "body") ?? "", count: Number(fields.get("count")), raw: fields.has("raw") };
    start(async () => {
      setRequestId(requestId);
      setSent(undefined);
      try {
        const sent = { requestId, ...(await command("send", { requestId, to, properties, ...content, ...options })) };
        setSent(sent);
        if (form.current) history.replaceState({ values: Object.fromEntries(fields), sent }, "");
      } catch (error) {
        if ((error as RequestError).status === undefined) throw new RequestError(LOST);
        renew();
        throw error;
      }
    });
  };

  return (
    <form
      ref={form}
      class="card"
      aria-label="What to send"
      onInput={renew}
      onSubmit={submitting((fields) => isSent || send(fields, requestId))}
    >
      <div class="fields">
        <Field label="To">
          <select name="to" value={to} onInput={({ currentTarget }) => choose(currentTarget.value)}>
            {destinations.map(({ name, kind }) => (
              <option key={name} value={name}>
                {name} ({kind})
              </option>
            ))}
          </select>
        </Field>
        <Field label="Copies">
          <input name="count" type="number" min={1} required defaultValue="1" />
        </Field>
      </div>
      <Field label="Body">
        <textarea name="body" rows={5} spellcheck={false} defaultValue='{ "hello": 1 }' />
      </Field>
      {/* Hidden and not removed, so that they keep what was typed. */}
      <fieldset class="fields" hidden={kind !== "tier"} disabled={kind !== "tier"}>
        <TextField label="Id" name="id" placeholder="a new one" />
        <TextField label="Delay" name="delay" placeholder="such as 10m" />
        <TextField label="Subject" name="subject" placeholder="a job's name" />
      </fieldset>
      <div class="fields">
        <TextField label={kind === "tier" ? "Key" : "Partition key"} name="key" placeholder="such as a tenant" />
        <TextField label="Content type" name="contentType" placeholder="application/json" />
      </div>
      <Field label="Properties" optional>
        <textarea name="properties" rows={2} spellcheck={false} placeholder="NAME=VALUE, one on each line" />
      </Field>
      <div class="heading">
        <button class="primary" disabled={!writable} aria-disabled={isSent} aria-busy={progress.state === "working"}>
          Send to {to}
        </button>
        <RawCheckbox />
      </div>
      {!writable && (
        <p class="muted">
          This console is read-only. Start it with <code>--write</code> to send.
        </p>
      )}
      {progress.state === "failed" && (
        <div ref={reveal}>
          <Trouble text={progress.error} />
        </div>
      )}
      <div role="status">
        {sent && (
          <div class={`notice ${toneOf(sent)}`} ref={reveal}>
            <Sentences text={sent.summary} />
            <Remedies remedies={sent.remedies} />
            {sent.id && <Link href={links.find(sent.id)}>Find it</Link>}
            {isSent && (
              <button
                type="button"
                aria-busy={false}
                onClick={() => send(new FormData(form.current as HTMLFormElement), crypto.randomUUID())}
              >
                Send again
              </button>
            )}
          </div>
        )}
      </div>
    </form>
  );
}
