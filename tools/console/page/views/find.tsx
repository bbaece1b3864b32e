import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Link, useLocation } from "wouter-preact";
import { keyText, quoted } from "../../../operate/words";
import type { Body, Found } from "../../api";
import { command, useQuery } from "../client";
import { fullTime, number } from "../format";
import { links, useParameters } from "../links";
import { Action } from "../parts/actions";
import { Badge, ButtonLinks, Code, Empty, Facts, Loaded, Page, Sentences, Time, type Tone } from "../parts/basics";
import { BodyText } from "../parts/body";
import { SearchForm } from "../parts/fields";
import { useConsole } from "../state";

// Tabs do not share a search, and on Azure each read costs credits. So the more it has read, the later it repeats.
const REFRESH_MS = { local: 2_000, deployed: 10_000, forEachRead: 10 };
const FURTHER = { times: 10, upTo: 1_000_000 };

const TONES: Partial<Record<Found["state"], Tone>> = { retrying: "warn", poisoned: "bad", done: "good" };

export function Find(): JSX.Element {
  const { id, limit } = useParameters();
  const [, navigate] = useLocation();
  const [searches, setSearches] = useState(0);
  const onSearch = ({ id: wanted = "" }): void =>
    wanted === id ? setSearches(searches + 1) : navigate(links.find(wanted));
  return (
    <Page title="Find">
      <SearchForm labels={{ id: "Id of a message or an event" }} button="Find" onSearch={onSearch} />
      {id ? (
        <Result key={searches} pasted={id} limit={limit ? Number(limit) : undefined} />
      ) : (
        <Empty title="What happened to it?">Give an id, to see where its item is and how it got there.</Empty>
      )}
    </Page>
  );
}

/** It keeps looking whatever it has found, since any id can be sent again. */
function Result({ pasted, limit }: { pasted: string; limit: number | undefined }): JSX.Element {
  const { mode } = useConsole();
  const everyMs = (last: Found | undefined): number =>
    (last?.looked ?? []).reduce((ms, { read }) => ms + read * REFRESH_MS.forEachRead, REFRESH_MS[mode]);
  const answer = useQuery("find", { id: pasted, limit }, { everyMs });
  return (
    <Loaded answer={answer}>
      {({ id, state, summary, sightings, history, looked, complete, cancellable, limit }) => (
        <>
          <section class="card" aria-label="Result">
            <div class="heading">
              <div class="buttons">
                <h2 class="mono">{keyText(id)}</h2>
                <Badge tone={TONES[state] ?? "plain"}>{state}</Badge>
              </div>
              {cancellable && <Cancel id={id} />}
            </div>
            <Sentences role="status" class="lines" text={summary} />
            {sightings.map((sighting, index) => (
              <Sighting key={index} sighting={sighting} isAlone={sightings.length === 1} />
            ))}
            {!complete && limit < FURTHER.upTo && (
              <ButtonLinks to={{ "Look further": links.find(pasted, Math.min(FURTHER.upTo, limit * FURTHER.times)) }} />
            )}
          </section>
          <div class="columns">
            {history.length > 0 && (
              <section class="card" aria-labelledby="history">
                <h2 id="history">History</h2>
                <ol class="timeline">
                  {history.map(({ at, text }, index) => (
                    <li key={index}>
                      <Sentences text={text} />
                      <p class="meta">
                        {fullTime(at)} <Time at={at} />
                      </p>
                    </li>
                  ))}
                </ol>
              </section>
            )}
            <section class="card" aria-labelledby="looked">
              <h2 id="looked">Where it looked</h2>
              <Facts
                rows={looked.map(({ place, read, complete, error }) => [
                  place,
                  (error && <Sentences text={error} />) ??
                    (complete ? read === 0 ? "empty" : `all ${number(read)}` : <b>only the first {number(read)}</b>),
                ])}
              />
            </section>
          </div>
        </>
      )}
    </Loaded>
  );
}

/** Its text is not shown here, since the summary has it. */
function Sighting({ sighting, isAlone }: { sighting: Found["sightings"][number]; isAlone: boolean }): JSX.Element {
  const { state, app, ref, error, result, progress, waitsFor = [] } = sighting;
  return (
    <div class="stacked sighting">
      {!isAlone && (
        <div class="buttons">
          {app && <h3>{app}</h3>} <Badge tone={TONES[state] ?? "plain"}>{state}</Badge>
        </div>
      )}
      {waitsFor.length > 0 && (
        <p class="buttons">
          <b>Waits for</b>
          {waitsFor.map((id) => (
            <Link key={id} class="mono" href={links.find(id)}>
              {id}
            </Link>
          ))}
        </p>
      )}
      {error && <Code label={`Error in ${app}`} text={error} />}
      {progress && <Reported label="Progress" body={progress} />}
      {result && <Reported label="What its handler returned" body={result} />}
      <ButtonLinks to={{ "Open the failure": ref && links.item(ref) }} />
    </div>
  );
}

function Reported({ label, body }: { label: string; body: Body }): JSX.Element {
  return (
    <>
      <b>{label}</b>
      <BodyText label={label} body={body} />
    </>
  );
}

function Cancel({ id }: { id: string }): JSX.Element {
  const question = {
    title: `Cancel ${quoted(id)}?`,
    text: "What has been sent under this id will not run. If it is running, its handler is told to stop.",
    yes: "Cancel the message",
  };
  return (
    <Action look="danger" question={question} run={() => command("cancel", { id })}>
      Cancel the message…
    </Action>
  );
}
