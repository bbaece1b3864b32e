import { EventStream, Foundation, mailSetup, PriorityQueue } from "./components";
import { stackOptions } from "./stack-options";

const { queue, stream, shared } = stackOptions();
const foundation = new Foundation("switchyard", shared);

const mailboxGrant = mailSetup(foundation);

export = {
  resourceGroup: foundation.resourceGroup.name,
  ...(queue && { messages: new PriorityQueue("messages", { foundation, ...queue }).outputs }),
  ...(stream && { events: new EventStream("events", { foundation, ...stream }).outputs }),
  ...(mailboxGrant && { mailboxGrant }),
};
