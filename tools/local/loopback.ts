import { once } from "node:events";
import type { AddressInfo, Server, Socket } from "node:net";

export const LOOPBACK = "127.0.0.1";

export interface Listening {
  readonly port: number;
  /** Also ends the open connections, which a plain close would wait for. */
  close(): Promise<void>;
}

/** Listens on this machine only; on a free port unless given one. */
export async function listen(server: Server, port = 0): Promise<Listening> {
  const sockets = new Set<Socket>();
  const track = (socket: Socket): void => {
    sockets.add(socket);
    socket.once("close", () => sockets.delete(socket));
  };
  await once(server.on("connection", track).listen(port, LOOPBACK), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      const closed = once(server.close(), "close");
      // Each ends with an error, since rhea does not listen for "close", and would go on with its heartbeats for ever.
      for (const socket of sockets) socket.on("error", () => undefined).destroy(new Error("The server has stopped."));
      await closed;
    },
  };
}
