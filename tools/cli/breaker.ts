import { closeBreaker, openBreaker } from "../operate/breaker";
import { consumersOf, holdersNamed, holdersOf, tiersOf } from "../operate/holders";
import { skip as skipEvent } from "../operate/skip";
import { InputError } from "../plan/stack-file";
import { operating } from "./operating";
import type { OperatorOptions } from "./options";
import { print } from "./printable";

export interface BreakerOptions extends OperatorOptions {
  readonly reason?: string;
  readonly partition?: number;
}

const LONGEST_REASON = 200;

export function set(state: "open" | "closed", name: string, options: BreakerOptions): Promise<void> {
  const { reason: why = "" } = options;
  if (why.length > LONGEST_REASON) throw new InputError(`Give a reason of up to ${LONGEST_REASON} characters.`);
  return operating(options, async (target) => {
    const [holder] = holdersNamed(holdersOf(target.outputs), name);
    const row = await (state === "open" ? openBreaker(target, holder, why) : closeBreaker(target, holder));
    const shared = tiersOf(target.outputs)
      .filter(({ key }) => key === holder.key)
      .map((tier) => tier.name);
    const app = shared.length > 1 ? `${holder.key}, which runs ${shared.join(", ")},` : holder.key;
    print(options, { app: holder.key, state, reason: state === "open" ? row?.reason : "" }, () =>
      state === "open"
        ? `The breaker of ${app} is open. It keeps its place until \`switchyard breaker close ${name}\`.`
        : `The breaker of ${app} is closed. It goes on from where it stopped.`,
    );
  });
}

export function skip(name: string, options: BreakerOptions): Promise<void> {
  return operating(options, async (target) => {
    const [consumer] = holdersNamed(consumersOf(target.outputs), name, "consumer");
    const skipped = await skipEvent(target, consumer, options.partition?.toString());
    const event = `Event ${skipped.sequenceNumber} of partition ${skipped.partitionId}`;
    print(options, skipped, () =>
      skipped.setAside
        ? `${event} is set aside. \`switchyard poison redrive --app ${name}\` runs it again.`
        : `${event} will be set aside as soon as ${name} runs again.`,
    );
  });
}
