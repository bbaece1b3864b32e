/** What only `dev` has. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Link } from "wouter-preact";
import type { FeedLine } from "../../api";
import { command, useQuery, valueOf } from "../client";
import { clockTime } from "../format";
import { links } from "../links";
import { failure } from "../parts/actions";
import { Empty, type Tone } from "../parts/basics";
import { BreakerSentence, StateBadge } from "../parts/breaker";
import { LIVE, useConsole, useWorkloads } from "../state";

const TONES: Readonly<Record<FeedLine["kind"], Tone>> = {
  handled: "good",
  failed: "warn",
  retrying: "warn",
  poisoned: "bad",
  breaker: "bad",
  log: "plain",
};

export function Outages({ on }: { on: readonly string[] }): JSX.Element {
  const { say } = useConsole();
  const workloads = useWorkloads();
  // The tiers of a pool are one app, with one switch.
  const apps = workloads.filter((each) => workloads.find(({ app }) => app === each.app) === each);
  const labelsIn = (app: string): string =>
    workloads.flatMap((each) => (each.app === app ? [each.label] : [])).join(", ");
  const flip = (app: string): void =>
    void command("outage", { app, on: !on.includes(app) }).catch((error: unknown) => say(failure(error)));
  return (
    <section class="card" aria-labelledby="outages">
      <h2 id="outages">Simulate an outage</h2>
      <p class="muted">
        While a switch is on, that app can reach nothing outside the stack, so a handler that calls a server fails. One
        that calls none goes on. Send a few hundred copies to see the breaker open. Then switch it off, and see the next
        trial close it with nothing lost.
      </p>
      <ul class="stacked">
        {apps.map((workload) => (
          <li key={workload.label} class="heading outage">
            <button
              type="button"
              class="switch"
              role="switch"
              aria-checked={on.includes(workload.app)}
              onClick={() => flip(workload.app)}
            >
              <span class="unseen">Outage in </span>
              {labelsIn(workload.app)}
            </button>
            <StateBadge workload={workload} />
            {workload.breaker.state !== "closed" && <BreakerSentence workload={workload} />}
          </li>
        ))}
      </ul>
    </section>
  );
}

export function Feed(): JSX.Element {
  const live = valueOf(useQuery("feed", {}, LIVE)) ?? [];
  const [paused, setPaused] = useState<readonly FeedLine[]>();
  // The feed stands still while the pointer is on a line's heading, so that its link can be clicked.
  const [pointedAt, setPointedAt] = useState<readonly FeedLine[]>();
  const lines = paused ?? pointedAt ?? live;
  return (
    <section class="card" aria-labelledby="feed">
      <div class="heading">
        <h2 id="feed">What handlers do</h2>
        <button type="button" onClick={() => setPaused(paused ? undefined : live)}>
          {paused ? "Resume" : "Pause"}
        </button>
      </div>
      {lines.length === 0 ? (
        <Empty title="Nothing yet.">Send something, and see it handled here.</Empty>
      ) : (
        <ol class="feed" tabIndex={0} aria-label="The newest first">
          {lines.map(({ serial, at, app, kind, id, text }) => (
            <li key={serial} class={TONES[kind]}>
              <p class="meta" onPointerEnter={() => setPointedAt(lines)} onPointerLeave={() => setPointedAt(undefined)}>
                {clockTime(at)} <b>{app}</b>
                {id && (
                  <Link href={links.find(id)} aria-label={`Find ${id}`}>
                    Find
                  </Link>
                )}
              </p>
              <p class="mono">{text}</p>
            </li>
          ))}
        </ol>
      )}
    </section>
  );
}
