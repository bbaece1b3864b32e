import { fork } from "node:child_process";
import { createInterface } from "node:readline";
import { kill } from "../../processes";
import { LOOPBACK } from "../loopback";
import { plainScript } from "../scripts";

export const SERVICES = ["blob", "queue", "table"] as const;
export type Service = (typeof SERVICES)[number];

const FLAGS = [
  "--silent",
  "--inMemoryPersistence",
  "--skipApiVersionCheck",
  "--disableTelemetry",
  "--disableProductStyleUrl",
];

export interface Azurite {
  readonly ports: Readonly<Record<Service, number>>;
  stop(): Promise<void>;
}

export async function startAzurite(
  accounts: readonly string[],
  key: string,
  scratch: string,
  fixed?: Azurite["ports"],
): Promise<Azurite> {
  const addresses = SERVICES.flatMap((service) => [
    `--${service}Host`,
    LOOPBACK,
    `--${service}Port`,
    String(fixed?.[service] ?? 0),
  ]);
  const child = fork(require.resolve("azurite/dist/src/azurite.js"), [...FLAGS, ...addresses], {
    execArgv: ["--require", plainScript("tools/local/storage/azurite-preload.ts", scratch)],
    cwd: scratch,
    env: { ...process.env, AZURITE_ACCOUNTS: accounts.map((account) => `${account}:${key}`).join(";") },
    stdio: ["ignore", "pipe", "inherit", "ipc"],
  });

  const ports: Partial<Record<string, number>> = {};
  const output = child.stdout as NodeJS.ReadableStream;
  for await (const line of createInterface(output)) {
    const [, service, port] = /Azurite (\w+) service is successfully listening at .*:(\d+)/.exec(line) ?? [];
    if (service) ports[service.toLowerCase()] = Number(port);
    if (SERVICES.every((each) => ports[each])) break;
  }
  output.resume();
  if (!SERVICES.every((each) => ports[each])) throw new Error("Azurite did not start.");
  return { ports: ports as Record<Service, number>, stop: () => kill(child) };
}
