import { InvalidArgumentError } from "commander";
import { keepRecent } from "../../functions/runtime/shapes/key";
import { property } from "../cli/arguments";
import { singleBody } from "../operate/bodies";
import { reportOf, unmet } from "../operate/remedy";
import { InterruptedSendError, sendItems } from "../operate/send";
import type { Target } from "../operate/target";
import { InputError } from "../plan/stack-file";
import type { Command, CommandAnswer } from "./api";

type Request = Command<"send">;
type Answer = CommandAnswer<"send">;

const MAX_REMEMBERED = 1_000;

/** Sends each request once, however often it comes: from a double click, or from a tab that has lost the answer. */
export class Sends {
  readonly #answers = new Map<string, Promise<Answer>>();

  send(target: Target, request: Request): Promise<Answer> {
    const { requestId } = request;
    const earlier = this.#answers.get(requestId);
    if (earlier) return earlier;
    const answer = sendOnce(target, request);
    // It rejects only if nothing has gone, and may then be tried again.
    answer.catch(() => this.#answers.delete(requestId));
    keepRecent(this.#answers, requestId, answer, MAX_REMEMBERED);
    return answer;
  }
}

async function sendOnce(target: Target, { to, body, properties, raw, ...options }: Request): Promise<Answer> {
  try {
    const typed = properties
      .filter((line) => line.trim())
      .reduce<object>((earlier, line) => property(line, earlier), {});
    // Unless `raw` is ticked, the content type says whether the body has to be JSON.
    const request = { ...options, raw: raw || undefined, property: { ...typed } };
    const { sent, ids, summary, remedies } = await sendItems(target, to, singleBody(body), request);
    return { summary, remedies, id: sent === 1 ? ids[0] : undefined };
  } catch (error) {
    if (error instanceof InvalidArgumentError) throw new InputError(`A property is wrong. ${error.message}`);
    if (error instanceof InterruptedSendError) return unmet(reportOf(error.message));
    throw error;
  }
}
