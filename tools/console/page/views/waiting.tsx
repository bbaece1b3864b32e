import type { JSX } from "preact";
import { Link, useLocation } from "wouter-preact";
import type { Peeked, Schedule, WaitingMessage } from "../../api";
import { useQuery } from "../client";
import { fullTime, number } from "../format";
import { links, useParameters, type WaitingPage } from "../links";
import { Badge, ButtonLinks, Due, Empty, Labels, Loaded, Noted, Page, Read, Tabs, Time } from "../parts/basics";
import { BodyText, ValueList } from "../parts/body";
import { SearchForm } from "../parts/fields";
import { Rows } from "../parts/rows";
import { LIVE, useConsole } from "../state";

const LISTS = [
  { name: "waiting", title: "In line", note: "Some may be running: the broker does not say which." },
  { name: "parked", title: "Parked", note: "They have stepped out of line, and have not failed." },
  { name: "delayed", title: "Delayed", note: "Each joins the line when it is due." },
] as const;

export function Waiting(): JSX.Element {
  const { status } = useConsole();
  const [, navigate] = useLocation();
  const { tier: chosen, subject, key, cursor } = useParameters();
  return (
    <Page title="Waiting">
      <Read reading={status}>
        {({ tiers, schedules }) => {
          const tier = chosen ?? tiers[0]?.label;
          if (tier === undefined)
            return (
              <Empty title="This stack has no tiers.">
                The <Link href="/">overview</Link> shows how many events wait in each partition.
              </Empty>
            );
          const tabs = tiers.map(({ label, backlog }) => ({
            href: links.waiting(label, { subject, key }),
            text: backlog ? `${label} · ${number(backlog)}` : label,
            current: label === tier,
          }));
          return (
            <>
              <Tabs label="Tiers" tabs={tabs} />
              <SearchForm
                labels={{ subject: "Job name", key: "Key" }}
                button="Filter"
                onSearch={(values) => navigate(links.waiting(tier, values))}
              />
              <Messages tier={tier} page={{ subject, key, cursor }} />
              <Schedules schedules={schedules} />
            </>
          );
        }}
      </Read>
    </Page>
  );
}

interface Shown {
  readonly tier: string;
  readonly page: WaitingPage;
}

function Messages({ tier, page }: Shown): JSX.Element {
  const answer = useQuery("waiting", { tier, ...page }, LIVE);
  const { cursor, ...filter } = page;
  const what = filter.subject || filter.key ? "Nothing like that" : "Nothing";
  return (
    <Loaded answer={answer}>
      {(reading) => (
        <Read reading={reading}>
          {(lists) => (
            <>
              {LISTS.map(({ name, ...words }) => (
                <List key={name} {...words} {...lists[name]} tier={tier} page={filter} />
              ))}
              {Object.values(lists).every(({ messages, next }) => messages.length === 0 && !next) && (
                <Empty title={cursor ? "There are no more." : `${what} waits in ${tier}.`}>
                  Messages that wait for a retry are under <Link href={links.failures(tier, filter)}>Failures</Link>.
                </Empty>
              )}
              <ButtonLinks to={{ "First page": cursor && links.waiting(tier, filter) }} />
            </>
          )}
        </Read>
      )}
    </Loaded>
  );
}

function List(props: Peeked & Shown & Record<"title" | "note", string>): JSX.Element {
  const { title, note, messages, next, tier, page } = props;
  const rows = messages.map((message) => ({
    key: message.id + message.enqueuedAt,
    content: <Message message={message} />,
  }));
  return (
    <section class="waiting" aria-label={title}>
      <div class="heading">
        <h2>{title}</h2>
        <p class="muted">{note}</p>
      </div>
      <Rows
        label={title}
        rows={rows}
        empty={next && <Empty title="None so far, but there is more to look through." />}
      />
      <ButtonLinks
        to={{
          [rows.length > 0 ? "Next page" : "Look further"]: next && links.waiting(tier, { ...page, cursor: next }),
        }}
      />
    </section>
  );
}

function Message({ message }: { message: WaitingMessage }): JSX.Element {
  const { id, cancelled, subject, key, enqueuedAt, dueAt, body, properties } = message;
  return (
    <details class="message">
      <summary class="row">
        <code class="id">{id}</code>
        <code class="preview muted">{body.text}</code>
        <span class="meta">
          {cancelled && <Badge tone="plain">cancelled</Badge>}
          <Labels subject={subject} messageKey={key} />
          <Noted word={dueAt ? "due" : "sent"}>{dueAt ? <Due at={dueAt} /> : <Time at={enqueuedAt} />}</Noted>
        </span>
      </summary>
      <div class="stacked">
        <BodyText body={body} />
        <ValueList values={properties} />
        <p>
          <Link href={links.find(id)}>Find this message</Link>
        </p>
      </div>
    </details>
  );
}

function Schedules({ schedules }: { schedules: readonly Schedule[] }): JSX.Element {
  return (
    <section aria-labelledby="schedules">
      <h2 id="schedules">Schedules</h2>
      {schedules.length === 0 ? (
        <p class="muted">
          There are none. Add <code>schedules</code> to the stack file to send a message at set times.
        </p>
      ) : (
        <ul class="rows">
          {schedules.map(({ name, cron, timeZone, tier, next, id, local }) => (
            <li key={name} class="row">
              <div class="grow">
                <b>{name}</b>
                <p class="meta">
                  <code>{cron}</code> <span>{timeZone}</span> <span>to {tier}</span>
                </p>
                <p class="meta">
                  <span>
                    next id <code>{id}</code>
                  </span>
                </p>
              </div>
              <div>
                <b>
                  next <Due at={next} />
                </b>
                <p class="meta">{fullTime(next)}</p>
                <p class="meta">
                  {local} in {timeZone}
                </p>
              </div>
            </li>
          ))}
        </ul>
      )}
    </section>
  );
}
