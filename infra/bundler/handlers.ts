/** The code that a stack file's keys name, built for an app. */
import { dirname, join, resolve } from "node:path";
import { log } from "@pulumi/pulumi";
import type { Unchecked, UncheckedList } from "../config/fields";
import { handlerOf, type QueueConfig, type TierConfig } from "../config/queue";
import type { CodeKeys } from "../plan/app";
import type { CompiledHandler, Role } from "./build/contract";
import type { AppCode } from "./bundle";
import { HandlerError, oncePerRun, PACKAGE_ROOT } from "./compile";
import { compileHandler } from "./compile-handler";
import { externalFiles } from "./external";
import { includedFiles } from "./included";
import { projectRoot } from "./project";
import type { Files } from "./zip";

type Source = Unchecked<CodeKeys>;

interface App {
  readonly trigger: "tier" | "consumer" | "pool";
  /** Those of the tier, the consumer or the pool. */
  readonly own: Source;
  /** What names its handlers: a pool's tiers, or else just `own`. */
  readonly members: readonly Source[];
}

const FORWARDER = join(PACKAGE_ROOT, "functions", "forward", "forwarder.ts");
const MAX_NAMED_FILES = 3;

/** For a tier or a consumer that has an app to itself. */
export function codeOf(trigger: "tier" | "consumer", own: Source): AppCode & { handlers: CompiledHandler } {
  const app = { trigger, own, members: [own] };
  return { ...besideHandlers(app), handlers: handlerIn(app, own) };
}

/** `tiers` are by name. */
export function codeOfPool(own: Source, tiers: ReadonlyMap<string, Source>): AppCode {
  const app: App = { trigger: "pool", own, members: [...tiers.values()] };
  return { ...besideHandlers(app), handlers: new Map([...tiers].map(([name, tier]) => [name, handlerIn(app, tier)])) };
}

function besideHandlers(app: App): AppCode {
  const all = [app.own, ...app.members];
  return { trigger: app.trigger, preload: preloadOf(app), files: { ...includedFor(all), ...externalFor(all, app) } };
}

function handlerIn(app: App, member: Source): CompiledHandler {
  const isConsumer = app.trigger === "consumer";
  const handler = member.forward ? FORWARDER : member.handler;
  if (!handler) throw new HandlerError(`The ${isConsumer ? "consumer" : "tier"} has no handler.`);
  const compiled = compileHandler(projectRoot(), handler, listed([member, app.own], "external"), roleIn(app));
  if (compiled.exports.default || (isConsumer && compiled.exports.batch)) return compiled;
  const other = isConsumer ? ", or one that handles many as batch" : "";
  throw new HandlerError(
    `${handler} has no default export. Export the function that handles one item as its default${other}.`,
  );
}

function preloadOf({ own }: App): CompiledHandler | undefined {
  if (!own.preload) return undefined;
  return compileHandler(projectRoot(), own.preload, listed([own], "external"), { kind: "preload" });
}

function roleIn(app: App): Role {
  if (!app.own.preload) return { kind: "alone" };
  return { kind: "after-preload", preloaded: unlessInvalid(() => preloadOf(app))?.preloaded ?? [] };
}

function includedFor(sources: readonly Source[]): Files {
  return includedFiles(projectRoot(), listed(sources, "include"));
}

/** What `sources` list. In a workspace, the package of any of the app's modules may be the one to declare it. */
function externalFor(sources: readonly Source[], app: App): Files {
  const root = projectRoot();
  const names = listed(sources, "external");
  if (names.length === 0) return {};
  const modulesOf = (file: string | undefined, build: () => CompiledHandler | undefined): string[] =>
    file ? [file, ...(unlessInvalid(build)?.sources ?? [])] : [];
  const modules = [
    ...app.members.flatMap((member) => modulesOf(member.handler, () => handlerIn(app, member))),
    ...modulesOf(app.own.preload, () => preloadOf(app)),
  ];
  return externalFiles(root, names, [...new Set(modules.map((path) => dirname(resolve(root, path))))]);
}

// An entry that was an error is missing, and reported already.
function listed(sources: readonly Source[], key: "include" | "external"): string[] {
  return [...new Set(sources.flatMap((source) => source[key] ?? []).filter(Boolean))].sort();
}

/** Builds what the consumers name, so that its errors are reported with all the others. */
export function consumerHandlerErrors(
  consumers: UncheckedList<Source>,
  listPath: string,
  shared: { readonly key: string; readonly preload: string | undefined },
): string[] {
  const errors = (consumers ?? []).flatMap((given = {}, index) => {
    const path = `${listPath}[${index}]`;
    const own = { ...given, preload: given.preload ?? shared.preload };
    const keys = { path, handler: `${path}.handler`, preload: given.preload ? `${path}.preload` : shared.key };
    return memberErrors({ trigger: "consumer", own, members: [own] }, own, keys);
  });
  return [...new Set(errors)];
}

/** The same for tiers. A handler that several share is reported once, under the key that names it. */
export function queueHandlerErrors(queue: Unchecked<QueueConfig>): string[] {
  const tiers: UncheckedList<TierConfig> = queue.tiers ?? [];
  const withPreload = (source: Source): Source => ({ ...source, preload: source.preload ?? queue.preload });
  const members = tiers.map((tier) => withPreload({ ...tier, handler: handlerOf(tier, queue) }));
  const pool: App | undefined = queue.pool && { trigger: "pool", own: withPreload(queue.pool), members };
  const errors = members.flatMap((member, index) => {
    const path = `tiers[${index}]`;
    const inPool = (key: "handler" | "preload"): string => (queue.pool?.[key] ? `pool.${key}` : key);
    const handler = tiers[index]?.handler ? `${path}.handler` : inPool("handler");
    const preload = tiers[index]?.preload && !pool ? `${path}.preload` : inPool("preload");
    return memberErrors(pool ?? { trigger: "tier", own: member, members: [member] }, member, {
      path,
      handler,
      preload,
    });
  });
  return [...(pool ? fileErrors(pool, pool.own, "pool") : []), ...new Set(errors)];
}

/** `keys` say where the member is in the stack file, and which keys gave it its handler and its preload. */
function memberErrors(app: App, member: Source, keys: Record<"path" | "handler" | "preload", string>): string[] {
  return [
    ...errorsOf(keys.handler, () => member.handler && warnAbout(handlerIn(app, member), app)),
    ...errorsOf(keys.preload, () => warnAbout(preloadOf(app), app)),
    ...fileErrors(app, member, keys.path),
  ];
}

function fileErrors(app: App, source: Source, path: string): string[] {
  return [
    ...errorsOf(`${path}.include`, () => includedFor([source])),
    ...errorsOf(`${path}.external`, () => externalFor([source], app)),
  ];
}

function errorsOf(key: string, build: () => unknown): string[] {
  try {
    build();
    return [];
  } catch (error) {
    if (!(error instanceof HandlerError)) throw error;
    return [`${key}: ${error.message}`];
  }
}

// For a step that needs another's result. That one's error is reported under its own key.
function unlessInvalid<Result>(build: () => Result): Result | undefined {
  try {
    return build();
  } catch (error) {
    if (error instanceof HandlerError) return undefined;
    throw error;
  }
}

function warnAbout(compiled: CompiledHandler | undefined, { own, members }: App): void {
  if (!compiled) return;
  const included = compiled.reads.length > 0 ? unlessInvalid(() => includedFor([own, ...members])) : {};
  if (!included) return;
  for (const warning of warningsOf(compiled, Object.keys(included)))
    oncePerRun(["warning", warning], () => void log.warn(warning));
}

/** What may fail once it is deployed, or may never be reached: only running the handler could tell. */
export function warningsOf({ warnings, reads }: CompiledHandler, included: readonly string[]): string[] {
  const missing = reads.filter(({ file }) => !included.includes(file));
  return [
    ...warnings,
    ...[...new Set(missing.map(({ by }) => by))].map((by) => {
      const files = missing.filter((read) => read.by === by).map(({ file }) => file);
      const more = files.length > MAX_NAMED_FILES ? ` and ${files.length - MAX_NAMED_FILES} more` : "";
      return `${by} looks for ${files.slice(0, MAX_NAMED_FILES).join(", ")}${more}, which the app will not have. List what it reads under include.`;
    }),
  ];
}
