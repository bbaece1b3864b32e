import * as monitor from "@pulumi/azure-native/monitor";
import { SIGNAL_PREFIX } from "../../functions/contract/signals";
import type { Foundation } from "../foundation/foundation";
import { digest } from "../foundation/names";

// The watcher repeats this line for as long as a breaker is open, so the alert lasts as long as the incident.
const OPEN_BREAKERS = `traces
| where message startswith "${SIGNAL_PREFIX}"
| extend line = parse_json(substring(message, ${SIGNAL_PREFIX.length}))
| where line.signal == "breaker" and line.state == "open"
| project app = tostring(line.app)`;

/** Azure Monitor mails `notify` too, because it needs no mailbox and no webhook. */
export function declareAlerts(foundation: Foundation): void {
  const { key, placement, config } = foundation;
  if (config.notify.length === 0) return;

  const group = new monitor.ActionGroup(
    key,
    {
      ...placement,
      actionGroupName: foundation.nameFor("actionGroup", key),
      location: "global",
      groupShortName: "switchyard",
      enabled: true,
      emailReceivers: [...new Set(config.notify)].map((emailAddress) => ({
        name: digest(emailAddress, 12),
        emailAddress,
        useCommonAlertSchema: true,
      })),
    },
    { parent: foundation },
  );

  new monitor.ScheduledQueryRule(
    `${key}-breaker-open`,
    {
      ...placement,
      ruleName: foundation.nameFor("alert", "breaker-open"),
      displayName: "A Switchyard circuit breaker is open",
      description:
        "The app is stopped and its work is kept. Mend its downstream: the app then resumes by itself, unless resumeAfter is manual. " +
        "To resume now, use the restart link in the notice, or set state to half-open in the row breaker/state of the app's table.",
      severity: 1,
      enabled: true,
      scopes: [foundation.insights.id],
      evaluationFrequency: "PT5M",
      windowSize: "PT10M",
      autoMitigate: true,
      // A new workspace has no traces table yet.
      skipQueryValidation: true,
      criteria: {
        allOf: [
          {
            query: OPEN_BREAKERS,
            timeAggregation: "Count",
            operator: "GreaterThan",
            threshold: 0,
            dimensions: [{ name: "app", operator: "Include", values: ["*"] }],
          },
        ],
      },
      actions: { actionGroups: [group.id] },
    },
    { parent: foundation },
  );
}
