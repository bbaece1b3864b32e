import * as pulumi from "@pulumi/pulumi";
import { BREAKER_EVENT, type NoticeKind, noticeKey } from "../../../functions/contract/breaker";
import type { Channel } from "../../../functions/contract/settings";
import { Calls, column, isOutsideWindow } from "./calls";
import { type Action, type Actions, after, afterEvenIfFailed, compose, hidden, signedIn, when } from "./language";
import { mailBody, noticeOf, webhookBody, type WebhookFormat } from "./notice-text";

export interface Channels {
  readonly mail: boolean;
  readonly webhook: pulumi.Input<WebhookFormat> | undefined;
}

const GRAPH = "https://graph.microsoft.com";
const READ = "Read_row";
const READ_STALL = "Read_stall";
const READ_WARNING = "Read_warning";

/**
 * Makes the app agree with its breaker row and its window. It reads nothing from the event that starts it, so any number of runs,
 * in any order, end the same way.
 */
export function reconcileActions(identity: pulumi.Input<string>, windowed: boolean, channels: Channels): Actions {
  const calls = new Calls(identity, { retry: true });
  const is = (state: string, read = READ): string => `equals(${column(read, "state")}, '${state}')`;
  const has = (name: "incident" | "recoveredAt", read = READ): string => `not(empty(${column(read, name)}))`;
  const notice = (kind: NoticeKind, read: string, condition: string): Action =>
    when(`and(${has("incident", read)}, ${condition})`, noticeActions(kind, read, calls, channels));
  const notices: Actions = {
    If_newly_open: afterEvenIfFailed("If_open", notice("opened", READ, is("open"))),
    If_recovered: afterEvenIfFailed(
      "If_open",
      notice("recovered", READ, `and(${is("closed")}, ${has("recoveredAt")})`),
    ),
    [READ_STALL]: calls.readStall(),
    If_stalled: after(READ_STALL, notice("stalled", READ_STALL, is("stalled", READ_STALL))),
    If_moving: after(READ_STALL, notice("moving", READ_STALL, is("recovered", READ_STALL))),
    [READ_WARNING]: calls.readWarning(),
    If_warned: after(
      READ_WARNING,
      when(has("incident", READ_WARNING), noticeActions("warned", READ_WARNING, calls, channels)),
    ),
  };

  return {
    // Event Grid's handshake may start a run too.
    If_breaker_event: when(`equals(first(triggerBody())?['eventType'], '${BREAKER_EVENT}')`, {
      [READ]: calls.readRow(),
      ...(windowed && {
        Check_window: calls.readWindow(),
        If_shut: after("Check_window", when(isOutsideWindow("Check_window"), { Stop_until_open: calls.site("stop") })),
      }),
      If_open: after(READ, when(is("open"), { Stop_app: calls.site("stop") })),
      // The later steps go on after a failed stop, which would hide it. This one does not, so the run shows as failed.
      Stop_did_not_fail: after("If_open", compose(true)),
      ...((channels.mail || channels.webhook) && notices),
      If_timed: afterEvenIfFailed(
        "If_open",
        when(`and(${is("open")}, not(empty(${column(READ, "resumeAt")})))`, {
          Wait_to_resume: { type: "Wait", inputs: { until: { timestamp: `@{${column(READ, "resumeAt")}}` } } },
          Half_open: after("Wait_to_resume", calls.halfOpen(READ, "timer")),
        }),
      ),
      Read_again: afterEvenIfFailed("If_timed", calls.readRow()),
      If_not_open: after("Read_again", when(`not(${is("open", "Read_again")})`, { Start_app: calls.start(windowed) })),
    }),
  };
}

function noticeActions(kind: NoticeKind, read: string, calls: Calls, { mail, webhook }: Channels): Actions {
  const notice = noticeOf(kind, read);
  const once = (channel: Channel, send: Action): Actions => {
    const key = noticeKey(`@{${column(read, "incident")}}`, kind, channel);
    const name = (verb: string): string => `${verb}_${kind}_${channel}`;
    return {
      [name("Claim")]: calls.claimNotice(key),
      [name("If_claimed")]: afterEvenIfFailed(
        name("Claim"),
        when(`equals(actions('${name("Claim")}')?['status'], 'Succeeded')`, {
          [name("Send")]: send,
          // So that the watcher's next reconcile event tries again.
          [name("Release")]: { ...calls.releaseNotice(key), runAfter: { [name("Send")]: ["Failed", "TimedOut"] } },
          // The release counts as handling the failure. This branch makes the run show as failed, which alerts.
          [name("Sent")]: after(name("Send"), compose(true)),
        }),
      ),
    };
  };
  const json = { method: "POST", headers: { "Content-Type": "application/json" } };
  return {
    ...(mail &&
      once(
        "mail",
        signedIn(calls.identity, GRAPH, {
          ...json,
          uri: `${GRAPH}/v1.0/users/@{encodeUriComponent(parameters('mailFrom'))}/sendMail`,
          body: mailBody(notice),
        }),
      )),
    ...(webhook &&
      once("webhook", {
        type: "Http",
        inputs: {
          ...json,
          uri: "@parameters('webhook')",
          body: pulumi.output(webhook).apply((format) => webhookBody(format, notice)),
        },
        operationOptions: "DisableAsyncPattern, SuppressWorkflowHeaders",
        ...hidden("inputs", "outputs"),
      })),
  };
}
