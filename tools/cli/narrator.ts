import pc from "picocolors";
import type { Narrator } from "../demo/story";

const CLEAR_LINE = "\r\x1b[2K";

/** On a terminal, progress rewrites one line; in a log it is a line a second. */
export function narratorOn(stream: NodeJS.WriteStream): Narrator {
  const clear = stream.isTTY ? CLEAR_LINE : "";
  return {
    chapter: (title) => stream.write(`${clear}\n${pc.bold(title)}\n`),
    say: (line) => stream.write(`${clear}  ${line}\n`),
    async watch(status, work) {
      const timer = setInterval(
        () => stream.write(`${clear}  ${pc.dim(status())}${stream.isTTY ? "" : "\n"}`),
        stream.isTTY ? 100 : 1_000,
      );
      try {
        return await work;
      } finally {
        clearInterval(timer);
        stream.write(clear);
      }
    },
  };
}
