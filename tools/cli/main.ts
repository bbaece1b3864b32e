import { Command, CommanderError, Option } from "commander";
import type { DrillOptions } from "./drill";
import type { CommonOptions } from "./options";

const EXIT = { failed: 1, badInput: 2 };

/* eslint-disable @typescript-eslint/no-require-imports -- each command loads when it runs, so that --help is instant */
const load = {
  plan: () => require("./plan") as typeof import("./plan"),
  dev: () => require("./dev") as typeof import("./dev"),
  demo: () => require("./demo") as typeof import("./demo"),
  drill: () => require("./drill") as typeof import("./drill"),
};
/* eslint-enable @typescript-eslint/no-require-imports */

const program = new Command("switchyard")
  .description("Priority queues and lossless event streams on Azure")
  .exitOverride();

function command(usage: string, description: string, example: string): Command {
  return program
    .command(usage)
    .description(description)
    .addOption(new Option("--stack <name>", "read Pulumi.<name>.yaml (default: dev)").conflicts("config"))
    .option("--config <file>", "read this stack file")
    .option("--json", "print the result as JSON")
    .addHelpText("after", `\nExample:\n  switchyard ${example}`);
}

command("plan", "show what a stack would create, without Azure", "plan --stack dev").action((options: CommonOptions) =>
  load.plan().plan(options),
);

command("dev", "run a stack on this machine until stopped", "dev --json").action((options: CommonOptions) =>
  load.dev().dev(options),
);

command("demo", "run a stack through a short story of both patterns", "demo").action((options: CommonOptions) =>
  load.demo().demo(options),
);

command(
  "drill [name]",
  "inject a fault into a local run and count what arrives; with no name, run every drill",
  "drill outage --control",
)
  .option("--control", "use an ordinary handler, without Switchyard's runtime or settings")
  .option("--verbose", "print what the apps and workflows log")
  .action((name: string | undefined, options: DrillOptions) => load.drill().drill(name, options));

program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.badInput;
    return;
  }
  const { name, message } = error as Error;
  console.error(message);
  process.exitCode = name === "InputError" ? EXIT.badInput : EXIT.failed;
});
