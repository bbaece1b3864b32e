import type { ComponentChildren, JSX } from "preact";
import { Link } from "wouter-preact";
import type { Consumer, Sample, Tier, Workload } from "../../api";
import { useQuery, valueOf } from "../client";
import { duration, number, rate, short, UNKNOWN } from "../format";
import { links } from "../links";
import { Badge, Page, Read, Sentences, Time } from "../parts/basics";
import { BreakerSentence, CloseBreaker, OpenBreaker, StateBadge } from "../parts/breaker";
import { Chart } from "../parts/chart";
import { LIVE, useConsole } from "../state";
import { Needs } from "./needs";

const NONE = "–";

export function Overview(): JSX.Element {
  const { status: reading, isStale } = useConsole();
  const history = valueOf(useQuery("history", {}, LIVE));
  const aside = "at" in reading && (
    <Badge tone={isStale ? "warn" : "plain"}>
      {isStale ? "Last read" : "Read"} <Time at={reading.at} />
    </Badge>
  );
  const cards = (title: string, workloads: readonly (Tier | Consumer)[]): ComponentChildren =>
    workloads.length > 0 && (
      <section aria-label={title}>
        <h2>{title}</h2>
        <div class="columns workloads">
          {workloads.map((each) => (
            <Card key={each.label} workload={each} samples={history?.[each.label] ?? []} />
          ))}
        </div>
      </section>
    );
  return (
    <Page title="Overview" aside={aside}>
      <Read reading={reading}>
        {(status) => (
          <>
            <Needs needs={status.needs} />
            {cards("Tiers", status.tiers)}
            {cards("Consumers", status.consumers)}
          </>
        )}
      </Read>
    </Page>
  );
}

function TierFigures({ tier }: { tier: Tier }): JSX.Element {
  const { label, waiting, targetMs, oldestMs, delayed, deadLetters, heldKeys, pausedKeys } = tier;
  const isLate = targetMs !== null && oldestMs !== null && oldestMs > targetMs;
  return (
    <dl class="figures">
      <Figure name="Waiting" value={short(waiting)} href={waiting ? links.waiting(label) : undefined} />
      <Figure name="Oldest wait" value={durationOf(tier, oldestMs)} tone={isLate ? "bad" : undefined}>
        {targetMs !== null && (
          <>
            <progress value={oldestMs ?? 0} max={targetMs} aria-hidden />
            <small>target {duration(targetMs)}</small>
          </>
        )}
      </Figure>
      <RateFigure workload={tier} />
      <Figure
        name="Delayed"
        value={countOf(tier, "delayed", delayed)}
        href={delayed ? links.waiting(label) : undefined}
      />
      <FailureFigures workload={tier} />
      {!!heldKeys && <Figure name="Held keys" value={number(heldKeys)} tone="warn" href="/keys" />}
      {!!pausedKeys && <Figure name="Paused keys" value={number(pausedKeys)} href="/keys" />}
      {!!deadLetters && (
        <Figure name="Dead letters" value={number(deadLetters)} tone="bad" href={links.failures(label)} />
      )}
    </dl>
  );
}

function ConsumerFigures({ consumer }: { consumer: Consumer }): JSX.Element {
  const { label, backlog, oldestMs, partitions, stalled, retentionLeftMs } = consumer;
  const held = new Set(stalled?.map(({ partitionId }) => partitionId));
  const worst = Math.max(1, ...(partitions ?? []).map(({ lag }) => lag));
  return (
    <>
      <dl class="figures">
        <Figure name="Lag" value={short(backlog)} />
        <Figure name="Oldest wait" value={durationOf(consumer, oldestMs)} />
        <RateFigure workload={consumer} />
        <Figure name="Expires in" value={durationOf(consumer, retentionLeftMs)} />
        <FailureFigures workload={consumer} />
      </dl>
      <ul class="partitions" aria-label={`Lag of each partition of ${label}`}>
        {partitions?.map(({ id, lag }) => (
          <li key={id} class={held.has(id) ? "bad" : undefined}>
            <span class="muted">Partition {id}</span>
            <b>
              {held.has(id) && "held, "}
              {number(lag)}
            </b>
            <progress value={lag} max={worst} aria-hidden />
          </li>
        ))}
      </ul>
    </>
  );
}

function Card({ workload, samples }: { workload: Tier | Consumer; samples: readonly Sample[] }): JSX.Element {
  const { label, breaker, errors, rates, limits } = workload;
  return (
    <article class="card workload" aria-label={label}>
      <div class="heading">
        <h3>{label}</h3>
        <div class="buttons">
          {rates.map(({ text, shared }) => (
            <Badge key={`${text} ${shared}`} tone="plain">
              {shared ? "pool rate" : "rate"} {text}
            </Badge>
          ))}
          <StateBadge workload={workload} />
        </div>
      </div>
      {"partitions" in workload ? <ConsumerFigures consumer={workload} /> : <TierFigures tier={workload} />}
      {limits.map((text, index) => (
        <Sentences key={index} class="muted" text={text} />
      ))}
      <Chart name={label} samples={samples} />
      {errors.length > 0 && (
        <ul class="errors" aria-label="Latest errors">
          {errors.map(({ at, text }) => (
            <li key={text}>
              <code>{text}</code> {at && <Time at={at} />}
            </li>
          ))}
        </ul>
      )}
      <footer class="buttons">
        <BreakerSentence workload={workload} />
        <div class="buttons">
          {breaker.state !== "open" && <OpenBreaker workload={workload} />}
          {["open", "half-open"].includes(breaker.state) && <CloseBreaker name={label} seen={breaker.seen} />}
        </div>
      </footer>
    </article>
  );
}

function RateFigure({ workload: { perSecond } }: { workload: Workload }): JSX.Element {
  const [value, unit] = perSecond === null ? [UNKNOWN] : rate(perSecond);
  return (
    <Figure name="5-min rate" value={value}>
      {unit && <small> {unit}</small>}
    </Figure>
  );
}

function FailureFigures({ workload }: { workload: Workload }): JSX.Element {
  const figure = (name: string, key: "retrying" | "poisoned", tone: "warn" | "bad"): JSX.Element => (
    <Figure
      name={name}
      value={countOf(workload, key, workload[key])}
      {...(workload[key] ? { tone, href: links.failures(workload.label) } : {})}
    />
  );
  return (
    <>
      {figure("Retrying", "retrying", "warn")}
      {!!workload.parked && <Figure name="Parked" value={countOf(workload, "parked", workload.parked)} />}
      {figure("Poisoned", "poisoned", "bad")}
    </>
  );
}

function Figure(props: {
  name: string;
  value: string;
  href?: string;
  tone?: "warn" | "bad";
  children?: ComponentChildren;
}): JSX.Element {
  const { name, value, href, tone, children } = props;
  return (
    <div class={tone}>
      <dt>{name}</dt>
      <dd>
        {href ? (
          <Link href={href} aria-label={`${value} ${name.toLowerCase()}`}>
            {value}
          </Link>
        ) : (
          value
        )}
        {children}
      </dd>
    </div>
  );
}

/** For a time that is measured on the backlog's oldest item, and so is not there without a backlog. */
function durationOf({ backlog }: Workload, lengthMs: number | null): string {
  return backlog === 0 ? NONE : lengthMs === null ? UNKNOWN : duration(lengthMs);
}

function countOf({ atLeast }: Workload, key: Workload["atLeast"][number], count: number | null): string {
  return number(count) + (atLeast.includes(key) ? "+" : "");
}
