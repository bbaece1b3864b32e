/** Finding the stack that a command is about. */
import { type AccessToken, AzureCliCredential, type TokenCredential } from "@azure/identity";
import type { Resolve } from "../../functions/azure/connections";
import { ARM } from "../../functions/contract/breaker";
import { type Beacon, type OperatorView, runningIn, type Source } from "../local/beacon";
import { foundationsOf, named } from "../plan/components";
import { InputError, rootOf, stackFilePath, stackNameOf } from "../plan/stack-file";
import { deployedOutputs } from "./deployed";
import { type CodeProblem, Target } from "./target";

export interface Location {
  readonly stack?: string;
  readonly config?: string;
  readonly component?: string;
  readonly local?: boolean;
}

const DEV_ANSWER_MS = 10_000;
const TOKEN_MARGIN_MS = 5 * 60_000;

export async function locate(location: Location, { secrets = false } = {}): Promise<Target> {
  if (location.local) return localTarget(runningAt(location).view);
  const file = stackFilePath(location);
  const { stack = stackNameOf(file), component } = location;
  const outputs = await deployedOutputs({ stack, cwd: rootOf(file), component, secrets });
  const subscription = foundationsOf(outputs)[0]?.insightsId.split("/")[2];
  const credential = remembering(new AzureCliCredential({ subscription }));
  // The login is checked now, since the messaging SDKs would retry a missing one for minutes.
  await credential.getToken(`${ARM}/.default`);
  return new Target(outputs, (address) => ({ address, credential }));
}

/** The stack file and the component that a command is about, which with `--local` need not have been named. */
export function sourceAt(location: Location): Source {
  return location.local ? runningAt(location) : { stackFile: stackFilePath(location), component: location.component };
}

/** The one `dev` in the stack file's project that fits what is named. Among several, the default stack's comes first. */
function runningAt(location: Location): Beacon {
  const stackFile = stackFilePath(location);
  const running = withComponent(runningIn(rootOf(stackFile)), location.component);
  const ofFile = running.filter((each) => each.stackFile === stackFile);
  const [found, ...others] = ofFile.length > 0 || location.stack || location.config ? ofFile : running;
  const only = location.component ? ` with --component ${location.component}` : "";
  if (!found)
    throw new Error(`Nothing is running ${stackFile}${only}: start \`switchyard dev\` for it, or leave out --local.`);
  if (others.length === 0) return found;
  const choices = [found, ...others].map(
    (each) => `--stack ${stackNameOf(each.stackFile)}${each.component ? ` --component ${each.component}` : ""}`,
  );
  throw new InputError(`Several \`switchyard dev\` are running. Add ${choices.join(", or ")}.`);
}

/** The `dev`s that run the component. For each stack file, one that was started for it alone is preferred. */
function withComponent(running: readonly Beacon[], name: string | undefined): readonly Beacon[] {
  if (name === undefined) return running;
  const startedFor = running.filter(({ component }) => component === name);
  const beside = running
    .filter(({ stackFile }) => !startedFor.some((each) => each.stackFile === stackFile))
    .map((each) => ({ ...each, view: { ...each.view, outputs: named(each.view.outputs, name) } }))
    .filter(({ view }) => view.outputs.messages ?? view.outputs.events);
  return [...startedFor, ...beside];
}

export function localTarget(view: OperatorView): Target {
  const resolve: Resolve = (name) => {
    const arm = new URL(view.arm);
    arm.pathname = name.slice(ARM.length);
    const address = name.startsWith(ARM) ? arm.href : view.addresses[name];
    if (!address) throw Object.assign(new Error(`No role allows ${name}.`), { statusCode: 403 });
    return { address };
  };
  const codeProblems = async (): Promise<CodeProblem[]> =>
    (await fetch(new URL("/problems", view.arm), { signal: AbortSignal.timeout(DEV_ANSWER_MS) })).json() as Promise<
      CodeProblem[]
    >;
  return new Target(view.outputs, resolve, codeProblems);
}

/** The Azure CLI takes a second or two for each token, and every client asks for its own. */
function remembering(credential: TokenCredential): TokenCredential {
  const tokens = new Map<string, Promise<AccessToken | null>>();
  return {
    async getToken(scopes) {
      const known = tokens.get(String(scopes));
      // A failure is not remembered, so that a command that goes on recovers after `az login`.
      const token = await known?.catch(() => null);
      if (token && token.expiresOnTimestamp - Date.now() > TOKEN_MARGIN_MS) return token;
      const fresh = credential.getToken(scopes);
      tokens.set(String(scopes), fresh);
      return fresh;
    },
  };
}
