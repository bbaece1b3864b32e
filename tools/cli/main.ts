import { CommanderError } from "commander";
import { printable } from "../../functions/runtime/errors/redact";
import { program } from "./commands";

const EXIT = { failed: 1, badInput: 2 };

// As in `switchyard poison list --items | head`.
process.stdout.on("error", () => process.exit());

program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.badInput;
    return;
  }
  const { name, message } = error as Error;
  console.error(printable(message));
  process.exitCode = name === "InputError" ? EXIT.badInput : EXIT.failed;
});
