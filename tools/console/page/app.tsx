import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Link, useLocation } from "wouter-preact";
import type { State } from "../api";
import { type Answer, type RequestError, TIMEOUT_MS, useQuery, valueOf } from "./client";
import { Dialog } from "./parts/actions";
import { Badge, Empty, Loading, Page, Sentences, Trouble } from "./parts/basics";
import { Toasts } from "./parts/toasts";
import { type Asking, ConsoleContext, LIVE, type Toast } from "./state";
import { FailureItem } from "./views/failure-item";
import { FailureGroup, Failures } from "./views/failures";
import { Find } from "./views/find";
import { Keys } from "./views/keys";
import { Overview } from "./views/overview";
import { Send } from "./views/send";
import { Waiting } from "./views/waiting";

/** Those with a name are in the navigation. */
const VIEWS = [
  { href: "/", name: "Overview", View: Overview },
  { href: "/failures", name: "Failures", View: Failures },
  { href: "/failures/group", View: FailureGroup },
  { href: "/failures/item", View: FailureItem },
  { href: "/waiting", name: "Waiting", View: Waiting },
  { href: "/keys", name: "Keys", View: Keys },
  { href: "/find", name: "Find", View: Find },
  { href: "/send", name: "Send", View: Send },
];
// Twice the slowest poll.
const OVERDUE_MS = 30_000;

export function App(): JSX.Element {
  const [path] = useLocation();
  const answer = useQuery("state", {}, { everyMs: pauseAfter, timeoutMs: TIMEOUT_MS });
  const now = useNow();
  const [asking, ask] = useState<Asking>();
  const [toast, say] = useState<Toast>();
  const main = useRef<HTMLElement>(null);
  const shownPath = useRef(path);
  const state = answer.state === "failed" && answer.error.status === 401 ? undefined : valueOf(answer);
  const problemCount = state && "value" in state.status ? state.status.value.needs.length : 0;
  const isOverdue = state !== undefined && "at" in state.status && now - state.status.at > OVERDUE_MS;
  const isStale = answer.state === "failed" || isOverdue;
  const View = VIEWS.find(({ href }) => href === path)?.View ?? NotFound;

  // As a page load would, so that the keyboard and a screen reader start at the new view.
  useEffect(() => {
    if (shownPath.current === path) return;
    shownPath.current = path;
    ask(undefined);
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);

  return (
    <>
      <a class="skip" href="#main">
        Skip to the content
      </a>
      <Top path={path} state={state} problemCount={problemCount} />
      <main id="main" ref={main} tabIndex={-1}>
        {state ? (
          <ConsoleContext.Provider value={{ ...state, problemCount, isStale, say, ask }}>
            {answer.state === "failed" && <Trouble text={outOfTouch(answer.error, state)} />}
            <View />
            {asking && <Dialog key={asking} {...asking} onClose={() => ask(undefined)} />}
            <Toasts toast={toast} />
          </ConsoleContext.Provider>
        ) : (
          <Outside answer={answer} />
        )}
      </main>
    </>
  );
}

/** Until the first reading is there, the console itself holds each request, so the next is sent at once. */
function pauseAfter(last: State | undefined): number {
  return last?.status.state === "loading" ? 0 : LIVE.everyMs;
}

/** Draws the page anew each second, so that its times go on when no answer comes. */
function useNow(): number {
  const [now, setNow] = useState(Date.now());
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1_000);
    return () => clearInterval(timer);
  }, []);
  return now;
}

function outOfTouch({ message, status }: RequestError, { outages }: State): string {
  const server = outages ? "`switchyard dev`" : "`switchyard console`";
  const advice = `${server} has stopped or hangs. Look at its terminal, and if you start it again, open its new link.`;
  return `${message} What you see is out of date.\n${status === undefined ? advice : "This page keeps trying."}`;
}

function Top({ path, state, problemCount }: { path: string; state?: State; problemCount: number }): JSX.Element {
  const section = `/${path.split("/")[1] ?? ""}`;
  return (
    <header class="top">
      <div>
        <span class="brand">
          <img src="/assets/icon.svg" alt="" width={22} height={22} /> Switchyard
        </span>
        <nav aria-label="Views">
          {VIEWS.filter(({ name }) => name).map(({ name, href }) => (
            <Link key={href} href={href} aria-current={href === section ? "page" : undefined}>
              {name}
              {href === "/" && problemCount > 0 && (
                <Badge tone="bad">
                  {problemCount}
                  <span class="unseen"> to deal with</span>
                </Badge>
              )}
            </Link>
          ))}
        </nav>
        {state && (
          <span class="stack">
            <b>{state.stack}</b>
            <Badge tone={state.mode === "deployed" && state.writable ? "warn" : "plain"}>
              {state.mode === "local" ? "local" : state.writable ? "deployed, writable" : "deployed, read-only"}
            </Badge>
          </span>
        )}
      </div>
    </header>
  );
}

/** Before the console has let this tab in. */
function Outside({ answer }: { answer: Answer<State> }): JSX.Element {
  if (answer.state !== "failed") return <Loading />;
  const isLocked = answer.error.status === 401;
  const advice = isLocked ? "The link is new at each start." : "This page keeps trying.";
  return (
    <div class="empty">
      <h1 class="title">{isLocked ? "This tab needs the console's link" : "The console cannot be reached"}</h1>
      <Sentences text={`${answer.error.message} ${advice}`} />
    </div>
  );
}

function NotFound(): JSX.Element {
  return (
    <Page title="Not found">
      <Empty title="The console has no such view.">
        <Link href="/">Go to the overview</Link>
      </Empty>
    </Page>
  );
}
