import { EventStream, Foundation, mailSetup, PriorityQueue } from "./components";
import { stackOptions } from "./stack-options";

const { queue, stream, shared, discard } = stackOptions();
const foundation = new Foundation("switchyard", shared);

// A system that is taken out of the stack file leaves its guard behind, to object.
if (!queue) foundation.guard("messages", "tier", { discard });
if (!stream) foundation.guard("events", "consumer", { discard });
const mailboxGrant = mailSetup(foundation);

export = {
  resourceGroup: foundation.resourceGroup.name,
  insightsId: foundation.insights.id,
  breakerEvents: foundation.breakerEvents.endpoint,
  // Filled in by the components below.
  restartPages: foundation.restartPages,
  ...(queue && { messages: new PriorityQueue("messages", { foundation, discard, ...queue }).outputs }),
  ...(stream && { events: new EventStream("events", { foundation, discard, ...stream }).outputs }),
  ...(mailboxGrant && { mailboxGrant }),
};
