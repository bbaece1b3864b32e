import { DevTools } from "../console/dev-tools";
import { serveConsole } from "../console/server";
import { raiseBeacon } from "../local/beacon";
import { operatorOf, operatorView } from "../local/operator-view";
import { portsFrom } from "../local/ports";
import { LocalStack } from "../local/stack";
import { localTarget } from "../operate/locate";
import { outputsOf } from "../plan/graph";
import { chosenPart } from "../plan/parts";
import { type Plan, planStack } from "../plan/plan";
import { ENVIRONMENT_UNREAD, readStackFile, stackFilePath } from "../plan/stack-file";
import type { CommonOptions } from "./arguments";
import { DevEnvironment } from "./dev-environment";
import { devLine } from "./dev-log";
import { Reloader } from "./dev-reload";
import { interrupted, lines, print } from "./terminal";

export interface DevOptions extends CommonOptions {
  readonly component?: string;
  readonly port?: number;
}

export async function dev(options: DevOptions): Promise<void> {
  // With --json, standard output carries the one line that a script waits for.
  const say = options.json ? console.error : console.log;
  const path = stackFilePath(options);
  const file = readStackFile(path);
  const ports = options.port === undefined ? undefined : await portsFrom(options.port);
  const environment = new DevEnvironment(file.root, say);
  const plan = async (): Promise<Plan> => chosenPart(await planStack(file), options.component);
  const stack = new LocalStack(await plan(), {
    ports,
    instances: "auto",
    environment: (settings, app) => environment.of(settings, app),
  });
  const devTools = new DevTools(stack);
  stack.on("line", (line) => {
    devTools.record(line);
    const text = devLine(line);
    if (text !== undefined) say(text);
  });

  const ended = interrupted();
  if (file.usesEnvironment) say(ENVIRONMENT_UNREAD);
  await stack.start();
  const reloader = new Reloader(stack, plan, environment, say);
  const view = operatorView(stack.services, operatorOf(stack.plan));
  const lowerBeacon = raiseBeacon(path, view, options.component);
  const found = { identity: path, target: localTarget(view) };
  const served = await serveConsole({
    source: { stack: file.stack, mode: "local", locate: () => Promise.resolve(found) },
    port: ports?.console,
    dev: devTools,
  });
  const addresses = { ...stack.addresses, console: served.url };
  const listed = Object.entries(addresses).map(([name, value]) => value && `  ${name.padEnd(11)}${value}`);
  print(options, addresses, () =>
    lines(`Stack ${file.stack} is running on this machine. Ctrl-C stops it.`, ...listed, ...hints(stack, options)),
  );
  await ended;
  lowerBeacon();
  reloader.stop();
  await served.close();
  await stack.stop();
  // An SDK may still be retrying one of the console's readings.
  process.exit();
}

function hints({ plan }: LocalStack, { stack, config, component }: DevOptions): string[] {
  const { messages, events } = outputsOf(plan);
  const where = `--local${stack ? ` --stack ${stack}` : ""}${config ? ` --config ${JSON.stringify(config)}` : ""}${component ? ` --component ${component}` : ""}`;
  const destinations = [...(messages?.order.slice(0, 1) ?? []), ...(events && !events.existing ? [events.hub] : [])];
  return [
    "Send with any Azure SDK, or from another terminal. A typed job needs its name too, as --subject NAME:",
    ...destinations.map((to) => `  switchyard send ${to} '{"hello":1}' ${where}`),
    `  switchyard status ${where}`,
  ];
}
