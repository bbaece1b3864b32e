import { Cron } from "croner";
import type { Listener } from "./listener";
import { json } from "./wire";

/** In UTC, and never twice at once. */
export function listenToTimer(listener: Listener): void {
  const job = new Cron(String(listener.binding.schedule), { timezone: "UTC", protect: true }, async () => {
    await listener.invoke(json({ IsPastDue: false }), {});
  });
  listener.stopping.addEventListener("abort", () => job.stop());
}
