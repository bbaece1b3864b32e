import * as eventgrid from "@pulumi/azure-native/eventgrid";
import * as logic from "@pulumi/azure-native/logic";
import * as pulumi from "@pulumi/pulumi";
import { BREAKER_EVENT, breakerSubject } from "../../functions/contract/breaker";
import type { SharedResources } from "../foundation/shared-resources";
import { childName } from "../foundation/names";
import { accessTo, type Store } from "../foundation/storage";
import type { FunctionApp } from "../hosting/function-app";
import { type Actions, definition, type Parameters, TRIGGER } from "./workflows/language";
import { webhookFormat } from "./workflows/notice-text";
import { reconcileActions } from "./workflows/reconcile";
import { pageActions, restartActions } from "./workflows/restart";

export interface CircuitBreakerArgs {
  readonly shared: SharedResources;
  readonly app: FunctionApp;
  /** Holds the app's breaker row. */
  readonly table: Store;
  /** The app also stays stopped while the table says that it is outside its window. */
  readonly windowed: boolean;
}

/** The part of a breaker that lives outside its app: the workflows that stop it, send notices and start it again. */
export class CircuitBreaker extends pulumi.ComponentResource {
  constructor(
    name: string,
    { shared, app, table, windowed }: CircuitBreakerArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("switchyard:index:CircuitBreaker", name, {}, opts);
    const { notify, mailFrom } = shared.config;
    const webhook = shared.config.webhook && pulumi.secret(shared.config.webhook as pulumi.Input<string>);
    const identity = shared.workflowIdentity;
    const grantee = { ...identity, owner: this };
    const grants = [
      shared.grants.grant(grantee, { role: shared.switchRole, target: app }),
      shared.grants.grant(grantee, accessTo(table)),
    ];

    shared.alerts.onLogs("stalled", "handler-warning");

    /** Returns the workflow's URL, whose signature is a secret. */
    const workflow = (
      purpose: string,
      method: "GET" | "POST",
      own: Parameters,
      actions: Actions,
    ): pulumi.Output<string> => {
      const parameters: Parameters = {
        app: { type: "String", value: app.key },
        stack: { type: "String", value: pulumi.getStack() },
        ...own,
      };
      const resource = new logic.Workflow(
        `${name}-${purpose}`,
        {
          ...shared.placement,
          workflowName: shared.nameFor("workflow", `${purpose}-${name}`),
          ...(method === "POST" && { identity: { type: "UserAssigned", userAssignedIdentities: [identity.id] } }),
          definition: definition(method, parameters, actions),
          parameters: Object.fromEntries(Object.entries(parameters).map(([key, { value }]) => [key, { value }])),
        },
        { parent: this, dependsOn: grants },
      );
      // The other two workflows need no alert: they answer a person, who sees a failure.
      if (purpose === "breaker")
        shared.alerts.onMetric("workflow-failed", { key: name, id: resource.id, threshold: 0 }, this);
      const address = {
        resourceGroupName: shared.resourceGroup.name,
        workflowName: resource.name,
        triggerName: TRIGGER,
      };
      return pulumi.secret(
        logic.listWorkflowTriggerCallbackUrlOutput(address, { parent: this, dependsOn: [resource] }).value,
      );
    };

    const wiring: Parameters = { table: { type: "String", value: table.url }, site: { type: "String", value: app.id } };
    const restart = workflow("restart", "POST", wiring, restartActions(identity.id, windowed));
    const page = workflow("page", "GET", { restart: { type: "SecureString", value: restart } }, pageActions());
    shared.restartPages[app.key] = page;
    const reconcile = workflow(
      "breaker",
      "POST",
      {
        ...wiring,
        page: { type: "SecureString", value: page },
        ...(mailFrom && {
          mailFrom: { type: "String", value: mailFrom },
          recipients: { type: "Array", value: [...new Set(notify)].map((address) => ({ emailAddress: { address } })) },
        }),
        ...(webhook && { webhook: { type: "SecureString", value: webhook } }),
      },
      reconcileActions(identity.id, windowed, {
        mail: Boolean(mailFrom),
        webhook: webhook ? pulumi.unsecret(webhook.apply(webhookFormat)) : undefined,
      }),
    );

    new eventgrid.TopicEventSubscription(
      name,
      {
        resourceGroupName: shared.resourceGroup.name,
        topicName: shared.breakerEvents.name,
        eventSubscriptionName: childName("breaker", name),
        // A workflow answers this schema's handshake by itself, and refuses that of CloudEvents.
        eventDeliverySchema: "EventGridSchema",
        destination: { endpointType: "WebHook", endpointUrl: reconcile, maxEventsPerBatch: 1 },
        filter: { includedEventTypes: [BREAKER_EVENT], subjectBeginsWith: breakerSubject(app.key) },
        // No dead-lettering: an event only starts a reconcile, and the watcher sends another.
        retryPolicy: { eventTimeToLiveInMinutes: 10, maxDeliveryAttempts: 5 },
      },
      { parent: this },
    );
    this.registerOutputs({});
  }
}
