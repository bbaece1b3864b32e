import type * as pulumi from "@pulumi/pulumi";
import { Foundation, mailSetup } from "./foundation/foundation";
import type { Transform } from "./foundation/transform";
import { PriorityQueue, type QueueOutputs } from "./priority/priority-queue";
import { stackOptions } from "./stack-options";
import { EventStream, type StreamOutputs } from "./stream/event-stream";

export interface ProgramOutputs {
  readonly resourceGroup: pulumi.Output<string>;
  readonly messages?: QueueOutputs;
  readonly events?: StreamOutputs;
  /** What an Exchange admin runs once, if `mailFrom` is set. */
  readonly mailboxGrant?: pulumi.Output<string>;
  readonly insightsId: pulumi.Output<string>;
  readonly breakerEvents: pulumi.Output<string>;
  /** By app. Secret. */
  readonly restartPages: Readonly<Record<string, pulumi.Output<string>>>;
}

/** Declares all that the stack file's `switchyard:` keys describe. */
export function fromStackFile({ transform }: { readonly transform?: Transform } = {}): ProgramOutputs {
  const { queue, stream, foundation: options, discard } = stackOptions();
  const foundation = new Foundation("switchyard", { ...options, transform });
  const { shared } = foundation;
  const common = { foundation, discard, transform };
  const tiers = queue && new PriorityQueue("messages", { ...common, ...queue });
  const messages = tiers?.outputs;
  const events = stream && new EventStream("events", { ...common, ...stream, queue: tiers }).outputs;
  // A queue or a stream has a guard even when the stack file has none, so that the guard can refuse its removal.
  if (!messages) shared.guard("messages", "tier", [], { discard });
  if (!events) shared.guard("events", "consumer", [], { discard });
  const mailboxGrant = mailSetup(foundation);

  return {
    resourceGroup: shared.resourceGroup.name,
    ...(messages && { messages }),
    ...(events && { events }),
    ...(mailboxGrant && { mailboxGrant }),
    insightsId: shared.insights.id,
    breakerEvents: shared.breakerEvents.endpoint,
    restartPages: shared.restartPages,
  };
}
