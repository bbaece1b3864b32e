import { copyOfFile, singleBody } from "../operate/bodies";
import { sendItems, type SendRequest } from "../operate/send";
import { InputError } from "../plan/stack-file";
import { describeReport, operating, type OperatorOptions } from "./operating";
import { print, withProgress } from "./terminal";

export interface SendOptions extends OperatorOptions, SendRequest {
  readonly file?: string;
}

export function send(to: string, body: string | undefined, options: SendOptions): Promise<void> {
  const { file } = options;
  if ((file === undefined) === (body === undefined)) throw new InputError("Give either a body or --file.");

  return operating(options, async (target) => {
    const bodies = file === undefined ? singleBody(body ?? "") : await copyOfFile(file);
    const sending = sendItems(target, to, bodies, options, withProgress);
    const { sent, ids, dueAt, summary, remedies } = await sending.finally(() => bodies.close());
    const id = sent === 1 ? ids[0] : undefined;
    if (options.at && !dueAt) console.error("The time in --at has passed, so nothing was delayed.");
    print(options, { sent, to, id, dueAt, summary, remedies }, () =>
      describeReport({ summary: summary.replace(/$/m, () => (id ? `\nIts id is ${id}` : "")), remedies }),
    );
  });
}
