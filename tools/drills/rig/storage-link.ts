import { connect, createServer } from "node:net";
import { listen, type Listening, LOOPBACK } from "../../local/loopback";

/** A relay in front of one of Azurite's ports, which a drill can cut. */
export class StorageLink {
  #target = 0;
  #cut = false;
  #listening: Listening | undefined;
  readonly #ends = new Set<() => void>();

  async open(): Promise<this> {
    const server = createServer((client) => {
      if (this.#cut) return void client.resetAndDestroy();
      const upstream = connect(this.#target, LOOPBACK);
      const end = (): void => {
        client.destroy();
        upstream.destroy();
        this.#ends.delete(end);
      };
      this.#ends.add(end);
      for (const socket of [client, upstream]) socket.setNoDelay().on("error", end).on("close", end);
      client.pipe(upstream).pipe(client);
    });
    this.#listening = await listen(server);
    return this;
  }

  /** The same URL, by way of this link. */
  route(address: string): string {
    const url = new URL(address);
    [this.#target, url.port] = [Number(url.port), String(this.#listening?.port)];
    return url.href;
  }

  setCut(cut: boolean): void {
    this.#cut = cut;
    if (cut) for (const end of this.#ends) end();
  }

  async close(): Promise<void> {
    await this.#listening?.close();
  }
}
