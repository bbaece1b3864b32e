import type * as pulumi from "@pulumi/pulumi";
import { Calls, column } from "./calls";
import { type Action, type Actions, after, afterEvenIfFailed, compose, escaped, hidden, when } from "./language";
import { APP } from "./notice-text";

const TOKEN = "coalesce(triggerOutputs()?['queries']?['t'], '')";
const APP_HTML = `<b>@{${escaped(APP)}}</b>`;
const READ = "Read_row";
const NEXT_NOTICE = "You get a notice when it has recovered, or if the breaker opens again.";

/** Where the link leads. Mail scanners follow links, so this has no identity and can change nothing. */
export function pageActions(): Actions {
  const target = escaped(`concat(parameters('restart'), '&t=', encodeUriComponent(${TOKEN}))`);
  return {
    Show_form: page(
      200,
      "Restart the app?",
      `<p>The circuit breaker stopped ${APP_HTML}. Restart it once its downstream is fixed: it goes on from where it stopped.</p>` +
        `<form method="post" action="@{${target}}"><button>Restart</button></form>`,
    ),
  };
}

/** What the page's button does. */
export function restartActions(identity: pulumi.Input<string>, windowed: boolean): Actions {
  // No retries: a person is waiting, and can press again.
  const calls = new Calls(identity, { retry: false });
  const succeeded = (action: string): string => `equals(actions('${action}')?['status'], 'Succeeded')`;
  // A new incident has a new token.
  const isCurrent = `and(not(equals(${column(READ, "state")}, 'closed')), not(empty(${TOKEN})), equals(${column(READ, "token")}, ${TOKEN}))`;
  // A second press would begin the trial anew, or end a skip, so it changes nothing.
  const isUnderWay = `and(equals(${column(READ, "state")}, 'half-open'), not(equals(${column(READ, "resumedBy")}, 'timer')))`;
  const resume = { Half_open: calls.halfOpen(READ, "person"), Start_app: after("Half_open", calls.start(windowed)) };
  const resumeOnce = { If_under_way: when(isUnderWay, { Restarted_before: compose(true) }, resume) };

  const starting = `<p>${APP_HTML} is starting${windowed ? ", or will when its window opens" : ""}. ${NEXT_NOTICE}</p>`;
  const already = `<p>Nothing was changed: someone has restarted ${APP_HTML} already. ${NEXT_NOTICE}</p>`;
  const stale = `<p>Nothing was changed. ${APP_HTML} has recovered since, or a newer notice has a newer link.</p>`;
  const failed = "<p>Nothing was changed: the breaker could not be updated just now.</p>";
  const sayWhyRefused = when(
    succeeded("Restarted_before"),
    { Say_already: page(409, "Already restarted", already) },
    { Say_stale: page(410, "This link is out of date", stale) },
  );
  const sayWhyNot = when(
    succeeded("Restart"),
    { If_restarted_before: sayWhyRefused },
    { Say_retry: page(503, "Please try again", failed) },
  );
  return {
    Restart: {
      type: "Scope",
      actions: { [READ]: calls.readRow(), If_current: after(READ, when(isCurrent, resumeOnce)) },
    },
    // It says "Restarting" even if only the start failed, since the watcher then starts the app.
    If_resumed: afterEvenIfFailed(
      "Restart",
      when(succeeded("Half_open"), { Say_restarting: page(200, "Restarting", starting) }, { If_refused: sayWhyNot }),
    ),
  };
}

// Azure strips a Content-Security-Policy header, so it goes in the page.
function page(statusCode: number, title: string, content: string): Action {
  const body =
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">' +
    `<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"><meta name="referrer" content="no-referrer">` +
    `<title>${title}</title><style>body { font: 17px/1.5 system-ui, sans-serif; max-width: 34em; margin: 12vh auto; padding: 0 1em } ` +
    "button { font: inherit; padding: 0.6em 1.8em; border: 0; border-radius: 6px; background: #0b5cad; color: white; cursor: pointer }</style>" +
    `<h1>${title}</h1>${content}</html>`;
  return {
    type: "Response",
    kind: "Http",
    inputs: { statusCode, headers: { "Content-Type": "text/html; charset=utf-8", "Cache-Control": "no-store" }, body },
    ...hidden("inputs"),
  };
}
