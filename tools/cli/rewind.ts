import { readBreaker } from "../../functions/runtime/breaker/state";
import { readDuration } from "../../infra/config/fields";
import { readInstant } from "../../infra/config/start-from";
import { outlookOf } from "../operate/outlook";
import { reportOf } from "../operate/remedy";
import { type Move, rewind as moveBack, movesTo } from "../operate/rewind";
import { counted } from "../operate/words";
import { consumersOf, workloadsNamed } from "../operate/workloads";
import { InputError } from "../plan/stack-file";
import { operating, type OperatorOptions, printReport } from "./operating";
import { confirm, print } from "./terminal";

export interface RewindOptions extends OperatorOptions {
  readonly to: string;
  readonly dryRun?: boolean;
}

function timeOf(text: string): Date {
  if (text.toLowerCase() === "start") return new Date(0);
  const ago = readDuration(text.replace(/ ago$/i, ""), "1ms", "1y");
  const time = ago === undefined ? readInstant(text) : new Date(Date.now() - ago);
  if (!time)
    throw new InputError(
      `--to is ${text}. Use a time with its zone (2027-01-31T09:00:00Z), how long ago (2h), or start.`,
    );
  return time;
}

export function rewind(name: string, options: RewindOptions): Promise<void> {
  const time = timeOf(options.to);
  const resultOf = (moves: readonly Move[]): { to: Date; replays: number; partitions: object[] } => ({
    to: time,
    replays: moves.reduce((sum, { replays }) => sum + replays, 0),
    partitions: moves.map(({ partitionId, sequenceNumber, replays }) => ({
      id: partitionId,
      from: sequenceNumber + 1,
      replays,
    })),
  });
  return operating(options, async (target) => {
    const [consumer] = workloadsNamed(consumersOf(target.outputs), name, "consumer");
    const planned = resultOf(await movesTo(target, consumer, time));
    const since = time.getTime() > 0 ? `since ${time.toISOString()}` : "that the hub has";
    const unfinished = (await readBreaker(target.table(consumer))).kind === "rewinding";
    if (options.dryRun || (planned.replays === 0 && !unfinished))
      return print(
        options,
        { ...planned, rewound: false },
        () => `${consumer.name} has handled ${counted(planned.replays, "event")} ${since}. Nothing was changed.`,
      );

    await confirm(
      `Stop ${consumer.name}, and run the ${counted(planned.replays, "event")} ${since} through its handler again?`,
      options,
    );
    const { moves, resumed } = await moveBack(target, consumer, time, console.error);
    const moved = resultOf(moves);
    const waiting = await outlookOf(target, consumer);
    const replays = `replays ${counted(moved.replays, "event")}`;
    const report = reportOf(
      waiting.summary
        ? `${consumer.name} is rewound, and ${replays} once it runs.`
        : `${consumer.name} is starting, and ${replays}.`,
      waiting,
    );
    printReport(options, report, { ...moved, rewound: true, resumed });
  });
}
