import type { EventHandler } from "switchyard";

// An event can arrive twice, with the same id. Pass `signal` to every call that you add.
const handle: EventHandler = (event, { log }) => {
  event.json();
  log(`Order event ${event.id}`);
};

export default handle;
