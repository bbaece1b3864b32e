/** Answers after the milliseconds in its path. A process of its own, so that it takes no time from the host. */
import { createServer } from "node:http";
import { endWithParent } from "../../tools/processes";

endWithParent();
const server = createServer((request, response) => {
  const delayMs = Number(request.url.slice(1));
  request.resume().on("end", () => (delayMs ? setTimeout(() => response.end(), delayMs) : response.end()));
}).listen(0, "127.0.0.1", () => process.send(server.address().port));
