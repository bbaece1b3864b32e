import { explainRefusal } from "../../functions/azure/refusals";
import { classify } from "../../functions/runtime/errors/classify";
import { fieldsOf, summarise } from "../../functions/runtime/errors/describe";
import { PartlyDoneError } from "../../functions/runtime/operator/claimed";
import { InputError } from "../plan/stack-file";

/** One sentence and the fix, for what goes wrong between an operator and Azure. */
export function explain(error: unknown): string {
  const { name, message } = fieldsOf(error);
  if (name === "CredentialUnavailableError" || name === "AuthenticationRequiredError")
    return "The Azure CLI is not signed in to the stack's subscription: install it if need be, and run `az login`.";
  const refusal = explainRefusal(error, "Your login");
  if (refusal) return refusal;
  if (["outage", "slow"].includes(classify(error, Date.now()).kind))
    return `The stack cannot be reached (${summarise(error)}): check the network, and that it is running.`;
  return String(message ?? error);
}

/** Throws the error again, in words for the person who gave a command. */
export function rethrowExplained(error: unknown): never {
  if (error instanceof InputError) throw error;
  const message = error instanceof PartlyDoneError ? `${explain(error.cause)}\n${error.message}` : explain(error);
  throw new Error(message, { cause: error });
}
