/** Resolves on Ctrl-C, on a request to end, or when the parent has gone: npm does not always pass its signals on. */
export function interrupted(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => resolve());
    const parent = process.ppid;
    if (process.env.npm_command) setInterval(() => process.ppid !== parent && resolve(), 500).unref();
  });
}
