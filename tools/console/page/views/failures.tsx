import type { JSX } from "preact";
import { Link, useLocation } from "wouter-preact";
import { UNROUTED } from "../../../../functions/contract/routing";
import { counted, keyText, wordingsOf } from "../../../operate/words";
import type { Failure, FailureFilter, FailureKind, Group, GroupKey, QueryAnswers } from "../../api";
import { command, useQuery, valueOf } from "../client";
import { fullTime, number, relative } from "../format";
import { LAST_FAILURES, links, useParameters } from "../links";
import { ButtonLinks, Due, Empty, Labels, Loaded, Loading, Noted, Page, Tabs, Time, Trouble } from "../parts/basics";
import { RedriveOrDrop, StateBadges } from "../parts/failure";
import { SearchForm } from "../parts/fields";
import { Rows } from "../parts/rows";
import { LIVE, useTiers, useWorkloads } from "../state";

type Scans = QueryAnswers["failures"];

const GROUPINGS = [
  ["By error", undefined],
  ["By job", "subject"],
  ["By key", "key"],
] as const;

function useFilter(): FailureFilter {
  const { by, search, subject, key } = useParameters();
  return { by: by as FailureFilter["by"], search, subject, key };
}

function groupsIn(scans: Scans): Group[] {
  return scans.flatMap(({ groups }) => ("value" in groups ? groups.value : [])).sort((a, b) => b.count - a.count);
}

export function Failures(): JSX.Element {
  const { app } = useParameters();
  const filter = useFilter();
  const answer = useQuery("failures", { app, ...filter }, LIVE);
  const [, navigate] = useLocation();
  sessionStorage.setItem(LAST_FAILURES, links.failures(app, filter));
  const labels = useWorkloads().map(({ label }) => label);
  const apps = [undefined, ...labels, ...(useTiers().length > 0 ? [UNROUTED] : [])];
  const groupings = GROUPINGS.map(([text, by]) => ({
    href: links.failures(app, { ...filter, by }),
    text,
    current: by === filter.by,
  }));
  return (
    <Page title="Failures" aside={<Tabs label="Grouping" tabs={groupings} />}>
      <Tabs
        label="Apps"
        tabs={apps.map((each) => ({ href: links.failures(each, filter), text: each ?? "All", current: each === app }))}
      />
      <SearchForm
        labels={{ search: "Part of an error, id or key", subject: "Job name", key: "Key" }}
        button="Search"
        onSearch={(values) => navigate(links.failures(app, { ...filter, ...values }))}
      />
      <Loaded answer={answer}>{(scans) => <Groups scans={scans} filter={filter} />}</Loaded>
    </Page>
  );
}

function Groups({ scans, filter }: { scans: Scans; filter: FailureFilter }): JSX.Element {
  const groups = groupsIn(scans);
  const errors = new Set(scans.flatMap(({ groups }) => (groups.state === "failed" ? [groups.error] : [])));
  const appsWith = (error: string): string =>
    scans.flatMap(({ app, groups }) => (groups.state === "failed" && groups.error === error ? [app] : [])).join(", ");
  const isCounting = scans.some(({ groups }) => ["loading", "partial"].includes(groups.state));
  const none =
    filter.search || filter.subject || filter.key ? (
      <Empty title="No failure matches." />
    ) : (
      <Empty title="Nothing has failed.">Items that are retrying, poisoned or dead-lettered show here.</Empty>
    );
  const rows = groups.map((group) => ({
    key: links.group(keyOf(group, filter)),
    content: <GroupRow group={group} filter={filter} isLink />,
  }));
  return (
    <>
      {[...errors].map((error) => (
        <Trouble key={error} text={`The failures of ${appsWith(error)} could not be read. ${error}`} />
      ))}
      <Rows label="Groups of failures" rows={rows} empty={!isCounting && errors.size === 0 && none} />
      {isCounting && <Loading>{groups.length > 0 ? "Still counting…" : "Looking for failures…"}</Loading>}
    </>
  );
}

function keyOf({ app, kind, id }: Group, filter: FailureFilter): GroupKey {
  return { app, kind, id, ...filter };
}

/** What its items have in common. */
function titleOf({ id, error, subject, key }: Group, { by }: FailureFilter): string {
  if (by === undefined || by === "error" || id === "other") return error || "(no error)";
  return by === "key" ? (key === undefined ? "(no key)" : keyText(key)) : (subject ?? "(no job name)");
}

function GroupRow({ group, filter, isLink }: { group: Group; filter: FailureFilter; isLink?: boolean }): JSX.Element {
  const { app, error, place, wordings, count, oldest, newest, nextTryAt, seen } = group;
  const counting = seen === "";
  const key = keyOf(group, filter);
  const title = titleOf(group, filter);
  const shared = (
    <>
      <Noted word="at">{place && <code>{place}</code>}</Noted>
      {wordings.length > 1 && <span>the errors' texts differ</span>}
      <Labels subject={group.subject} messageKey={group.key} />
      <Noted word="matching">{filter.search && <code>{filter.search}</code>}</Noted>
    </>
  );
  return (
    <div class="row group">
      <b class="count">
        {number(count)}
        {counting && "+"}
      </b>
      <div class="grow">
        <p class="mono error">{isLink ? <Link href={links.group(key)}>{title}</Link> : title}</p>
        {title !== error && <code class="muted">{error}</code>}
        <p class="meta">{shared}</p>
        <p class="meta">
          <StateBadges failure={group} />
          <b>{app}</b>
          <Noted word="last">
            <Time at={newest} />
          </Noted>
          <Noted word="first">{relative(oldest) !== relative(newest) && <Time at={oldest} />}</Noted>
          <Noted word="next try">{nextTryAt && <Due at={nextTryAt} />}</Noted>
        </p>
      </div>
      {!counting && (
        <RedriveOrDrop
          isGroup
          failure={group}
          errors={wordings.length > 1 ? wordingsOf(group) : [error]}
          what={counted(count, "item")}
          scope={<p class="meta">{shared}</p>}
          run={(verb, to) => command("failures/group", { verb, to, group: { ...key, seen } })}
        />
      )}
    </div>
  );
}

export function FailureGroup(): JSX.Element {
  const { app = "", kind, id = "", cursor } = useParameters();
  const filter = useFilter();
  const key = { app, kind: kind as FailureKind, id, ...filter };
  const scans = valueOf(useQuery("failures", { app, ...filter }, LIVE));
  const group = groupsIn(scans ?? []).find((each) => each.kind === kind && each.id === id);
  return (
    <Page title={`Failures in ${app}`} back={{ href: links.lastFailures(), label: "Failures" }}>
      <Rows label="The group" rows={group ? [{ key: id, content: <GroupRow group={group} filter={filter} /> }] : []} />
      <Items group={key} cursor={cursor} version={group?.seen} />
    </Page>
  );
}

/** Read again when `version` changes, and not on a timer: it is not shared between tabs. */
function Items({ group, cursor, version }: { group: GroupKey; cursor?: string; version?: string }): JSX.Element {
  const answer = useQuery("failures/items", { ...group, cursor }, { version });
  return (
    <Loaded answer={answer}>
      {({ items, next }) => (
        <>
          <Rows
            label="Items"
            look="items"
            rows={items.map((item) => ({ key: item.ref, content: <Item item={item} /> }))}
            empty={<Empty title={next ? "None in this stretch of the store." : "None of these are left."} />}
          />
          <ButtonLinks
            to={{ "First page": cursor && links.group(group), "Next page": next && links.group(group, next) }}
          />
        </>
      )}
    </Loaded>
  );
}

function Item({ item }: { item: Failure }): JSX.Element {
  const { ref, id, error, subject, key, at, nextTryAt } = item;
  return (
    <Link class="row" href={links.item(ref)}>
      <span class="grow mono">
        {id && <b>{id} </b>}
        {error || ref}
      </span>
      <span class="meta">
        <StateBadges failure={item} />
        <Labels subject={subject} messageKey={key} />
        <Noted word="next try">{nextTryAt && <Due at={nextTryAt} />}</Noted>
        <time dateTime={at}>{fullTime(at)}</time>
      </span>
    </Link>
  );
}
