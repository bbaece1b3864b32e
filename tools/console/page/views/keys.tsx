import type { ComponentChildren, JSX } from "preact";
import { Link } from "wouter-preact";
import { counted, keyNamed, keyText } from "../../../operate/words";
import type { GivenLimits, KeyRow, TierKey } from "../../api";
import { command, query, useQuery } from "../client";
import { number } from "../format";
import { links } from "../links";
import { Action } from "../parts/actions";
import { Badge, Due, Empty, Loaded, Noted, Page, Read, Time } from "../parts/basics";
import { TextField, TierField, typed } from "../parts/fields";
import { type Row, Rows } from "../parts/rows";
import { follow } from "../parts/toasts";
import { type Change, LIVE, type Question, useConsole, useTiers } from "../state";

export function Keys(): JSX.Element {
  const answer = useQuery("keys", {}, LIVE);
  const none = (
    <Empty title="No key is held or paused, or has parked or retrying messages.">
      A key says whose work a message is. One that floods or fails shows here.
    </Empty>
  );
  const rowOf = (row: KeyRow): Row => ({ key: `${row.tier} ${row.key}`, content: <Key row={row} /> });
  return (
    <Page title="Keys" aside={<ForAnyKey />}>
      <Loaded answer={answer}>
        {(reading) => (
          <Read reading={reading}>{(keys) => <Rows label="Keys" rows={keys.map(rowOf)} empty={none} />}</Read>
        )}
      </Loaded>
    </Page>
  );
}

/** For a key that has no row, since all of its messages run. */
function ForAnyKey(): JSX.Element | false {
  const tiers = useTiers();
  const fields = (
    <>
      <TierField />
      <TextField label="Key" name="key" required />
    </>
  );
  const keyIn = (form: FormData): TierKey => ({ tier: typed(form, "tier") ?? "", key: typed(form, "key") ?? "" });
  const limiting = "It gets limits of its own, over the tier's perKey. Give none to see those that it has.";
  return (
    tiers.length > 0 && (
      <div class="buttons">
        <Action
          question={limitQuestion(limiting, fields)}
          run={(form) => command("keys/limit", { ...keyIn(form), ...limitsIn(form) })}
        >
          Limit a key…
        </Action>
        <Action question={pauseQuestion("a key", fields)} run={(form) => command("keys/pause", keyIn(form))}>
          Pause a key…
        </Action>
      </div>
    )
  );
}

function Key({ row }: { row: KeyRow }): JSX.Element {
  const { tier, key, parked, retrying, more, parkedSince, paused, held, heldSince, error, nextTrialAt } = row;
  const { ask } = useConsole();
  const about = <span class="unseen"> {keyText(key)}</span>;
  const countOf = (count: number): string => number(count) + (more ? "+" : "");

  const askLimits = async (): ReturnType<Change> => {
    const { summary } = await query("keys/limits", { tier, key });
    const run: Change = (form) => command("keys/limit", { tier, key, ...limitsIn(form) });
    ask({ ...limitQuestion(summary), look: "primary", run });
    return undefined;
  };
  const askDrop = async (): ReturnType<Change> => {
    const { count, seen } = await query("keys/count", { tier, key });
    if (count === 0) return { summary: `Nothing of ${keyNamed(key)} is parked or retrying.`, unmet: true };
    const text = `These are what ${keyNamed(key)} has parked or retrying now. They are deleted for good, and are never handled. Any that are still waiting in ${tier}, or delayed, are left.`;
    ask({
      title: `Drop ${counted(count, "message")} from ${tier}?`,
      text,
      yes: "Drop for good",
      look: "danger",
      run: () => command("keys/drop", { tier, key, seen }).then(follow),
    });
    return undefined;
  };

  return (
    <div class="row group">
      <b class="count">{countOf(parked + retrying)}</b>
      <div class="grow">
        <p class="mono error">{keyText(key)}</p>
        {error && <code class="muted">{error}</code>}
        <p class="meta">
          {paused && <Badge tone="plain">paused</Badge>}
          {held && <Badge tone="warn">held</Badge>}
          {!paused && !held && parkedSince && <Badge tone="plain">waits its turn</Badge>}
          <b>{tier}</b>
          <Link href={links.waiting(tier, { key })}>{countOf(parked)} parked</Link>
          <Link href={links.failures(tier, { key })}>{countOf(retrying)} retrying</Link>
          <Noted word="held">{heldSince && <Time at={heldSince} />}</Noted>
          <Noted word="first parked">{!heldSince && parkedSince && <Time at={parkedSince} />}</Noted>
          <Noted word="next trial">{nextTrialAt && <Due at={nextTrialAt} />}</Noted>
        </p>
      </div>
      <div class="buttons">
        {held && !paused && <Action run={() => command("keys/resume", { tier, key })}>Resume{about}</Action>}
        {/* One button for both, so that it keeps the focus. */}
        <Action
          question={paused ? undefined : pauseQuestion(`${keyNamed(key)} in ${tier}`)}
          run={() => command(paused ? "keys/resume" : "keys/pause", { tier, key })}
        >
          {paused ? "Resume" : "Pause"}
          {about}
          {!paused && "…"}
        </Action>
        <Action run={askLimits}>Limits{about}…</Action>
        <Action look="danger" run={askDrop}>
          Drop{about}…
        </Action>
      </div>
    </div>
  );
}

function pauseQuestion(what: string, detail?: ComponentChildren): Question {
  const text = "Its messages are parked, and are kept until you resume it.";
  return { title: `Pause ${what}?`, text, detail, yes: "Pause the key" };
}

function limitQuestion(text: string, fields?: ComponentChildren): Question {
  const detail = (
    <>
      {fields}
      <TextField label="Rate" name="rate" placeholder="50/s" />
      <TextField label="Concurrency" name="concurrency" type="number" min={1} />
      <label>
        <input name="clear" type="checkbox" /> Hand what is left empty back to the tier
      </label>
    </>
  );
  return { title: "Change a key's limits", text, detail, yes: "Change its limits" };
}

function limitsIn(fields: FormData): GivenLimits {
  const concurrency = typed(fields, "concurrency");
  return {
    rate: typed(fields, "rate"),
    concurrency: concurrency === undefined ? undefined : Number(concurrency),
    clear: fields.has("clear"),
  };
}
