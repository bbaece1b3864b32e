import type { Access } from "../access";
import { Refusal } from "./messages";

export function notFound(address: string): Refusal {
  return new Refusal("amqp:not-found", `The messaging entity '${address}' could not be found.`);
}

export function authorise(access: Access, principal: string | undefined, action: string, resourceId: string): void {
  if (!access.allows(principal, action, resourceId))
    throw new Refusal("amqp:unauthorized-access", `No role allows ${action} on ${resourceId}.`);
}
