import * as monitor from "@pulumi/azure-native/monitor";
import * as pulumi from "@pulumi/pulumi";
import { CreationTime } from "../changes/creation-time";
import type { GroupScope } from "../foundation/group-scope";
import { digest } from "../foundation/names";
import { PasscodeReminder } from "./passcode";
import { type Alert, LOG_ALERTS, type LogAlert, METRIC_ALERTS, runsOf, WATCHER_SILENT } from "./catalog";

// A new watcher's roles can take ten minutes to work, and its first lines some more to reach the logs.
const WATCHER_GRACE_MS = 30 * 60_000;

interface Condition {
  readonly query: pulumi.Input<string>;
  readonly operator: "GreaterThan" | "LessThan";
  readonly threshold: number;
  readonly dimensions?: { name: string; operator: string; values: string[] }[];
}

/** A stack's alerts. Azure Monitor itself tells `notify`, `alertWebhook` and `actionGroups`, so no app need be running. */
export class Alerts {
  /** The stack's own action group, if that has addresses to mail. */
  readonly mailGroupId: pulumi.Output<string> | undefined;
  readonly #groups: pulumi.Input<string>[];
  readonly #wanted = new Set<keyof typeof LOG_ALERTS>(["watcher-failing"]);
  readonly #declared = new Set<string>();
  #firstWatcherCode: pulumi.Resource | undefined;

  constructor(
    private readonly scope: GroupScope,
    private readonly insightsId: pulumi.Output<string>,
  ) {
    const { key, placement, config } = scope;
    const serviceUri = config.alertWebhook && pulumi.secret(config.alertWebhook as pulumi.Input<string>);
    const addresses = [...new Set(config.notify)];
    const declareGroup = (): monitor.ActionGroup =>
      new monitor.ActionGroup(
        key,
        {
          ...placement,
          actionGroupName: scope.nameFor("actionGroup", key),
          location: "global",
          groupShortName: "switchyard",
          enabled: true,
          emailReceivers: addresses.map((emailAddress) => ({
            name: digest(emailAddress, 12),
            emailAddress,
            useCommonAlertSchema: true,
          })),
          ...(serviceUri && { webhookReceivers: [{ name: "on-call", serviceUri, useCommonAlertSchema: true }] }),
        },
        // The URL holds the service's key, and Azure gives it back as plain text.
        { parent: scope.component, ...(serviceUri && { additionalSecretOutputs: ["webhookReceivers"] }) },
      );
    const group = addresses.length > 0 || serviceUri ? declareGroup() : undefined;
    this.#groups = [...(group ? [group.id] : []), ...new Set(config.actionGroups as pulumi.Input<string>[])];
    if (!group || addresses.length === 0) return;
    this.mailGroupId = group.id;
    new PasscodeReminder(`${key}-alert-mail`, addresses, { parent: scope.component, dependsOn: [group] });
  }

  /** Asks for rules, which the next `declareLogRules` makes. One rule serves every system of the foundation. */
  onLogs(...names: (keyof typeof LOG_ALERTS)[]): void {
    for (const name of names) this.#wanted.add(name);
  }

  /**
   * Makes the rules that have been asked for, and one on this watcher's silence. They wait for a watcher's `code`, since
   * Azure can refuse a query on a component that is still empty.
   */
  declareLogRules(watcher: string, code: pulumi.Resource, parent: pulumi.Resource): void {
    this.#firstWatcherCode ??= code;
    for (const name of this.#wanted) {
      if (this.#declared.has(name)) continue;
      this.#declared.add(name);
      const { query, by, minutes = 10, ...alert }: LogAlert = LOG_ALERTS[name];
      const dimensions = [{ name: by, operator: "Include", values: ["*"] }];
      this.#declareQuery(
        { ...alert, name, key: `${this.scope.key}-${name}`, label: name, minutes },
        { query, operator: "GreaterThan", threshold: 0, dimensions },
        { parent: this.scope.component, dependsOn: [this.#firstWatcherCode] },
      );
    }

    const key = `${watcher}-silent`;
    const opts = { parent, dependsOn: [code] };
    const query = new CreationTime(`${watcher}-first-deployed`, opts).time.apply((time) => {
      const due = new Date(Date.parse(time) + WATCHER_GRACE_MS).toISOString();
      return `${runsOf(watcher)}\n| summarize runs = count()\n| where runs > 0 or now() < datetime(${due})`;
    });
    const rule = { ...WATCHER_SILENT, name: "watcher-silent", key, label: key, minutes: 15 };
    this.#declareQuery(rule, { query, operator: "LessThan", threshold: 1 }, opts);
  }

  onMetric(
    name: keyof typeof METRIC_ALERTS,
    { key, id, threshold }: { key: string; id: pulumi.Input<string>; threshold: pulumi.Input<number> },
    parent: pulumi.Resource,
  ): void {
    const { metric: metricName, aggregation: timeAggregation, severity, ...alert } = METRIC_ALERTS[name];
    new monitor.MetricAlert(
      `${key}-${name}`,
      {
        ...this.scope.placement,
        ruleName: this.scope.nameFor("alert", `${key}-${name}`),
        location: "global",
        description: this.#describe(name, alert),
        severity,
        enabled: true,
        scopes: [id],
        evaluationFrequency: "PT5M",
        windowSize: "PT15M",
        autoMitigate: true,
        criteria: {
          odataType: "Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria",
          allOf: [
            {
              criterionType: "StaticThresholdCriterion",
              name,
              metricName,
              timeAggregation,
              operator: "GreaterThan",
              threshold,
            },
          ],
        },
        actions: this.#groups.map((actionGroupId) => ({ actionGroupId })),
      },
      { parent },
    );
  }

  /** `key` is its name in the program, and `label` goes into its name in Azure. */
  #declareQuery(
    { name, key, label, ...alert }: Alert & { name: string; key: string; label: string; minutes: number },
    condition: Condition,
    opts: pulumi.CustomResourceOptions,
  ): void {
    const { scope } = this;
    new monitor.ScheduledQueryRule(
      key,
      {
        ...scope.placement,
        ruleName: scope.nameFor("alert", label),
        displayName: alert.title,
        description: this.#describe(name, alert),
        severity: alert.severity,
        enabled: true,
        scopes: [this.insightsId],
        evaluationFrequency: "PT5M",
        windowSize: `PT${alert.minutes}M`,
        autoMitigate: true,
        // A new workspace has no traces table yet.
        skipQueryValidation: true,
        criteria: { allOf: [{ ...condition, timeAggregation: "Count" }] },
        actions: { actionGroups: this.#groups },
      },
      opts,
    );
  }

  #describe(name: string, { steps }: Pick<Alert, "steps">): string {
    const { runbook } = this.scope.config;
    const link = runbook ? ` Runbook: ${runbook}#${name}` : "";
    return `${steps} Run commands in the project's folder, with \`--stack ${pulumi.getStack()}\`.${link}`;
  }
}
