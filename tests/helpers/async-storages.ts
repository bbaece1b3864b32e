/**
 * Before Node 24, every promise in a process pays for each AsyncLocalStorage that has been used and not disabled. Each test
 * file loads its own, and so does Jest for it, so a worker would get slower with every file that it runs.
 */
import { AsyncLocalStorage } from "node:async_hooks";

// The class is the same for all of a worker's files. Node 24's has no `_enable`.
const { prototype } = AsyncLocalStorage;
if (prototype._enable && !prototype.enabledSoFar) {
  const enable = prototype._enable;
  prototype.enabledSoFar = new Set();
  prototype._enable = function () {
    prototype.enabledSoFar.add(this);
    enable.call(this);
  };
}

for (const storage of prototype.enabledSoFar ?? []) storage.disable();
prototype.enabledSoFar?.clear();
