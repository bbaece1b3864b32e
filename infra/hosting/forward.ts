import * as pulumi from "@pulumi/pulumi";
import { adviceOnUrl, forwardSettings } from "../../functions/contract/forward";
import type { Text } from "../config/options";
import type { Connection } from "../foundation/grants";
import type { CodeKeys } from "../plan/app";

export interface Forwarding {
  readonly settings: Readonly<Record<string, pulumi.Input<string>>>;
  readonly connections: Readonly<Record<string, Connection>>;
}

/** What an app needs for those of its `members` that forward. They are by tier, or by consumer group. */
export function forwarding(members: ReadonlyMap<string, CodeKeys>): Forwarding {
  const settings: Record<string, pulumi.Input<string>> = {};
  const connections: Record<string, Connection> = {};
  for (const [name, { forward }] of members) {
    if (!forward) continue;
    const names = forwardSettings(name);
    const url = (settings[names.url] = checked(forward.url, `The forward.url of ${name}`));
    if (forward.health) settings[names.health] = checked(forward.health, `The forward.health of ${name}`, url);
    if (!forward.audience) continue;
    const scope = outputOf(forward.audience).apply((audience) => `${audience.replace(/\/\.default$/, "")}/.default`);
    // Any identity can get a token for an audience. Whether to accept it is for the service to say.
    connections[names.token] = { address: { scope }, access: [] };
  }
  return { settings, connections };
}

// A secret or an output could not be checked with the rest of the config.
function checked(url: Text, what: string, base?: pulumi.Output<string>): pulumi.Output<string> {
  return pulumi.all([outputOf(url), base]).apply(([text, from]) => {
    const advice = adviceOnUrl(text, from);
    if (advice) throw new pulumi.RunError(`${what} is not valid. ${advice}`);
    return text;
  });
}

function outputOf(text: Text): pulumi.Output<string> {
  return pulumi.output(text as pulumi.Input<string>);
}
