/** Every command and flag. `npm run schema` writes `docs/commands.md` from these. */
import { Command, Option } from "commander";
import {
  duration,
  groupId,
  jobTime,
  loadRate,
  property,
  rate,
  sequenceNumber,
  wholeNumber,
  zonedTime,
} from "./arguments";

// eslint-disable-next-line @typescript-eslint/no-require-imports -- a relative path would differ in dist
const { version } = require("switchyard/package.json") as { version: string };

interface Modules {
  init: typeof import("./init");
  plan: typeof import("./plan");
  doctor: typeof import("./doctor");
  "first-run": typeof import("./first-run");
  dev: typeof import("./dev");
  demo: typeof import("./demo");
  drill: typeof import("./drill");
  console: typeof import("./console");
  status: typeof import("./status");
  send: typeof import("./send");
  peek: typeof import("./peek");
  find: typeof import("./find");
  keys: typeof import("./keys");
  poison: typeof import("./poison");
  breaker: typeof import("./breaker");
  rewind: typeof import("./rewind");
  verify: typeof import("./verify");
}

type Action = (...args: unknown[]) => Promise<void> | void;

/** Calls a module's function with a command's arguments and then its options. It loads only then, so --help is instant. */
function run<Name extends keyof Modules>(module: Name, name: keyof Modules[Name]): Action {
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  return (...args) => (require(`./${module}`) as Record<typeof name, Action>)[name](...args);
}

export const program = new Command("switchyard")
  .description("Priority queues and lossless event streams on Azure")
  .version(version)
  .exitOverride();

function command(parent: Command, usage: string, description: string, example: string, isDefault = false): Command {
  return parent
    .command(usage, { isDefault })
    .description(description)
    .addOption(
      new Option("--stack <name>", "the stack, whose file is Pulumi.<name>.yaml (default: dev)").conflicts("config"),
    )
    .option("--config <file>", "the stack of this stack file")
    .option("--json", "print the result as JSON")
    .addHelpText("after", `\nExample:\n  switchyard ${example}`);
}

const COMPONENT = new Option("--component <name>", "the PriorityQueue or EventStream, if the program has several");

function operation(...args: Parameters<typeof command>): Command {
  return command(...args)
    .addOption(COMPONENT)
    .option("--local", "the running `switchyard dev`, not the deployed stack");
}

function group(name: string, description: string, example: string): Command {
  return program.command(name).description(description).addHelpText("after", `\nExample:\n  switchyard ${example}`);
}

const YES = new Option("-y, --yes", "do not ask");

program.commandsGroup("Without Azure:");

group("init [folder]", "write a small Pulumi project, and keep any file that is there", "init")
  .option("--json", "print the result as JSON")
  .action(run("init", "init"));

command(
  program,
  "plan",
  "show what a stack would create, and run the policies; --json has each tier's SQL rule",
  "plan --stack prod --load 30/s --peak 300/s --job-time 200ms",
)
  .option("--load <rate>", "price this mean rate of items, such as 30/s or 5000/h, and check the limits", loadRate)
  .option("--peak <rate>", "the highest rate (default: the load)", loadRate)
  .option("--job-time <duration>", "how long a handler takes for each item (default: 1s)", jobTime)
  .action(run("plan", "plan"));

command(program, "dev", "run a stack on this machine until stopped", "dev --port 7300")
  .addOption(COMPONENT)
  .option("--port <first>", "use this port and the next six, for the same addresses at every start", wholeNumber(1))
  .action(run("dev", "dev"));

command(program, "demo", "run a stack through a short story of both patterns", "demo").action(run("demo", "demo"));

command(
  program,
  "drill [name]",
  "inject a fault into a local run and count what arrives; with no name, run every drill",
  "drill outage --control",
)
  .option("--control", "use an ordinary handler, without Switchyard's runtime or settings")
  .addOption(
    new Option(
      "--mode <mode>",
      "run the stream drills with order: key or a batch handler, or the tier drills in a pool",
    )
      .choices(["partition", "key", "batch", "pool"])
      .conflicts("control"),
  )
  .option("--verbose", "print what the apps and workflows log")
  .action(run("drill", "drill"));

program.commandsGroup("Before a first deployment:");

command(program, "doctor", "ask Azure, reading only, whether a first up can succeed", "doctor --stack prod").action(
  run("doctor", "doctor"),
);

group(
  "first-run",
  "deploy a throwaway stack, test the guarantees on it, destroy it, and write a report",
  "first-run --location swedencentral",
)
  .option("--location <region>", "a region that has Flex Consumption")
  .option("--report <file>", "write the report here", "first-run.md")
  .option("--local", "run the same scenarios on this machine, with no Azure")
  .addOption(new Option("--destroy", "only delete what your login's runs have left").conflicts("local"))
  .addOption(YES)
  .option("--json", "print the checks as JSON")
  .action(run("first-run", "firstRun"));

program.commandsGroup("On a deployed stack, or with --local on a running dev:");

operation(program, "console", "serve the web console on this machine until stopped", "console --stack prod --write")
  .option("--write", "let it change a deployed stack")
  .option("--port <number>", "use this port, not a free one", wholeNumber(1))
  .action(run("console", "serve"));

operation(
  program,
  "status",
  "show backlogs, lag and breakers; exit 1 if something needs a person",
  "status --stack prod --watch",
)
  .option("--watch", "look again every few seconds")
  .action(run("status", "status"));

operation(
  program,
  "send <to> [body]",
  "send one item, or a JSON Lines file, to a tier or to the hub `events`",
  `send high '{"job":1}' --count 100 --rate 10 --local`,
)
  .option("--file <path>", "send each line of this file, or with - of standard input")
  .option("--count <times>", "send it all this many times", wholeNumber(1), 1)
  .option("--rate <perSecond>", "send no more than this many a second", rate)
  .option("--property <name=value>", "set a property; can be repeated", property)
  .addOption(new Option("--key <key>", "the messages' key, or the events' partition key").conflicts("keyField"))
  .addOption(new Option("--key-field <name>", "take each item's key from this field").conflicts("raw"))
  .option("--raw", "allow a body that is not JSON, and give it no content type")
  .option("--content-type <type>", "the body's type, in place of application/json")
  .option("--subject <text>", "the messages' subject")
  .option("--id <id>", "the message's id, in place of a new one")
  .addOption(new Option("--delay <duration>", "let the messages wait this long first, such as 10m").conflicts("at"))
  .option("--at <time>", "let them wait until this time, with its zone: 2030-01-31T09:00+01:00", zonedTime)
  .action(run("send", "send"));

operation(
  program,
  "peek <tier>",
  "show a tier's waiting, delayed and parked messages, and take none",
  "peek high --limit 5",
)
  .addOption(new Option("--only <state>", "only these").choices(["waiting", "delayed", "parked"]))
  .option("--limit <count>", "show up to this many of each state", wholeNumber(1), 20)
  .option("--subject <name>", "only those of this job, or with this subject")
  .option("--key <key>", "only those with this key")
  .option("--cursor <cursor>", "go on where an earlier peek ended")
  .action(run("peek", "peek"));

operation(program, "find <id>", "say where a message or an event is, and what has happened to it", "find job-42")
  .option(
    "--limit <count>",
    "read up to this many items of each queue, and ten times as many of each store (default: 2000)",
    wholeNumber(1),
  )
  .action(run("find", "find"));

const keys = group("keys", "see whose messages are parked, and limit, pause, resume or drop one key's", "keys high");

operation(
  keys,
  "list [tier]",
  "show the keys with parked or retrying messages, a hold or a pause (the default)",
  "keys list high",
  true,
).action(run("keys", "list"));

operation(
  keys,
  "limit <tier> <key>",
  "show its limits, or give it its own over the tier's perKey",
  "keys limit high acme --rate 50/s",
)
  .option("--rate <rate>", "attempts started, such as 50/s, 600/m or 5000/h")
  .option("--concurrency <count>", "handlers that run at once", wholeNumber(1))
  .option("--clear", "hand back to the tier's perKey whichever of those is not given")
  .action(run("keys", "limit"));

operation(keys, "pause <tier> <key>", "park its messages until it is resumed", "keys pause high acme").action(
  run("keys", "pause"),
);

operation(keys, "resume <tier> <key>", "end its pause or its hold", "keys resume high acme").action(
  run("keys", "resume"),
);

operation(keys, "drop <tier> <key>", "delete what it has parked or retrying, after asking", "keys drop high acme")
  .addOption(YES)
  .action(run("keys", "drop"));

operation(
  program,
  "cancel <id>",
  "stop the messages that were sent under an id, which needs remember",
  "cancel reminder-7",
).action(run("find", "cancel"));

const poison = group(
  "poison",
  "see, redrive or drop what is poisoned, retrying, dead-lettered or unrouted",
  "poison list",
);

function poisonCommand(usage: string, description: string, example: string): Command {
  return operation(poison, usage, description, `poison ${example}`)
    .option("--app <name>", "only this tier or consumer, or unrouted")
    .option("--strays", "only the strays: copies of other tiers' messages that a new tier took")
    .addOption(
      new Option("--originals", "only what edited items were before, which is kept until they are handled").conflicts(
        "strays",
      ),
    )
    .option("--error <text>", "only those whose error has this text")
    .option("--search <text>", "only those with this text in their error, id, key or subject")
    .option("--subject <name>", "only those of this job, or with this subject")
    .option("--key <key>", "only those with this key")
    .addOption(new Option("--by <field>", "what to group them by").choices(["error", "subject", "key"]))
    .option("--group <id>", "only this group of a list, with the same --by", groupId)
    .option("--older-than <duration>", "only those older than this", duration)
    .option("--newer-than <duration>", "only those newer than this", duration);
}

function poisonAction(verb: "redrive" | "drop", description: string, example: string): Command {
  return poisonCommand(`${verb} [items...]`, description, `${verb} ${example}`)
    .option("--dry-run", "only say what would be done")
    .option("--rate <perSecond>", "no more than this many a second", rate)
    .addOption(YES)
    .action(run("poison", verb));
}

poisonCommand("list", "count them by app and error", "list --app orders --newer-than 2h")
  .option("--items", "list each one; with --json, as JSON Lines")
  .action(run("poison", "list"));

poisonCommand("show [item]", "show one, or the first that matches", "show --error timeout --save body.bin")
  .option("--save <file>", "write its exact bytes to a new file")
  .action(run("poison", "show"));

poisonAction("redrive", "run them again, with their ids", "--app high --error 503 --rate 50")
  .option("--to <tier>", "send messages to this tier")
  .addOption(
    new Option("--body <text>", "run one item with this body, and keep its original until it is handled").conflicts(
      "file",
    ),
  )
  .option("--file <path>", "the same, with the body in this file, or with - on standard input")
  .option("--raw", "allow a new body that is not JSON");
poisonAction("drop", "delete them for good, after asking", "--app unrouted --older-than 7d");

const breaker = group("breaker", "stop or resume an app, or get past failing items", "breaker close orders");

operation(
  breaker,
  "open <name>",
  "stop a tier's or a consumer's app until it is closed",
  'breaker open orders --reason "database upgrade"',
)
  .option("--reason <text>", "for the notice and for status")
  .action(run("breaker", "open"));

operation(breaker, "close <name>", "resume it from where it stopped", "breaker close orders").action(
  run("breaker", "close"),
);

operation(
  breaker,
  "skip <name>",
  "poison the event that is holding a partition, or get past a run of failing items",
  "breaker skip orders --partition 2",
)
  .option("--partition <id>", "which, if several are held", wholeNumber(0))
  .addOption(
    new Option("--event <number>", "only if it is still this event")
      .argParser(sequenceNumber)
      .conflicts("whileFailing"),
  )
  .option("--while-failing", "go on past failing items until one succeeds; for a tier too")
  .action(run("breaker", "skip"));

operation(
  program,
  "rewind <consumer>",
  "replay a consumer's events from an earlier time, after asking",
  "rewind orders --to 2h",
)
  .requiredOption("--to <time>", "a time with its zone, how long ago, or start")
  .option("--dry-run", "only say how many would run again")
  .addOption(YES)
  .action(run("rewind", "rewind"));

operation(program, "verify", "check a deployment with canaries, which no handler sees", "verify --stack prod --breaker")
  .option("--breaker [name]", "also stop an app, send its notices and restart it, after asking")
  .addOption(new Option("--wait <duration>", "how long a canary may take").argParser(duration).default(90_000, "90s"))
  .addOption(YES)
  .action(run("verify", "verify"));
