import * as pulumi from "@pulumi/pulumi";
import { SETTLING_MS } from "../../functions/contract/timing";

// Pulumi serialises this into the stack's state, so it captures nothing.
const provider: pulumi.dynamic.ResourceProvider<{ note: string }, { note: string; time: string }> = {
  create: ({ note }) => Promise.resolve({ id: "moment", outs: { note, time: new Date().toISOString() } }),
  diff: () => Promise.resolve({ changes: false }),
};

/** When a stack first had this resource, and a note from then. Neither ever changes. */
export class CreationTime extends pulumi.dynamic.Resource {
  declare readonly time: pulumi.Output<string>;
  declare readonly note: pulumi.Output<string>;

  constructor(name: string, opts: pulumi.CustomResourceOptions, note = "") {
    super(provider, name, { note, time: undefined }, { ...opts, protect: false }, "switchyard", "Moment");
  }

  /** A while after `time`, by when a change to whatever it depends on has taken effect. */
  get settled(): pulumi.Output<string> {
    return this.time.apply((time) => new Date(Date.parse(time) + SETTLING_MS).toISOString());
  }
}
