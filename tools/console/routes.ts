/** The API. Each route checks its input, and calls the operation that the CLI calls. */
import { Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import type { z } from "zod";
import { HUB } from "../../functions/contract/routing";
import * as breaker from "../operate/breaker-commands";
import { cancelMessage } from "../operate/cancel";
import { explain } from "../operate/explain";
import { find } from "../operate/find/find";
import * as keys from "../operate/keys";
import { act } from "../operate/poison/actions";
import { redriveEdited, withLineEndsOf } from "../operate/poison/edit";
import type { Counted } from "../operate/poison/groups";
import { groupsOf, itemOf, pageOf } from "../operate/poison/reading";
import { criteriaOf, withoutMembers } from "../operate/poison/selection";
import type { Item } from "../operate/poison/source";
import { ChangedError, type Target } from "../operate/target";
import { counted, keyNamed, quoted } from "../operate/words";
import { tiersOf, tierToSendTo } from "../operate/workloads";
import type { StackOutputs } from "../plan/graph";
import { InputError } from "../plan/stack-file";
import {
  type CommandAnswer,
  type CommandName,
  COMMANDS,
  type Operation,
  QUERIES,
  type QueryAnswers,
  type QueryName,
  type State,
  type Verb,
} from "./api";
import type { Connection } from "./connection";
import type { DevTools } from "./dev-tools";
import { detailOf, foundOf, type Sendable } from "./present";
import { Sends } from "./sends";
import type { Session } from "./session";

interface Served {
  readonly connection: Connection;
  readonly writable: boolean;
  readonly dev: DevTools | undefined;
}

/** A redrive or a drop as it was asked for. Only one runs at a time for a `subject`. */
type Pressed = Record<"subject" | "what", string> & { group: Counted; refs?: string[]; to: string | undefined };

type Handler<Schema, Answer> = (
  input: z.output<Schema>,
  signal: AbortSignal,
) => Sendable<Answer> | Promise<Sendable<Answer>>;

/** Refuses in sentences that name the field. A schema's own message is taken as it is. */
function parsed(schema: z.ZodType, input: unknown): unknown {
  const result = schema.safeParse(input, {
    error: ({ path = [], input: given }) => {
      const field = path.findLast((step) => typeof step === "string") ?? "request";
      return given === undefined || given === "" ? `The ${field} is missing.` : `The ${field} is not valid.`;
    },
  });
  if (result.success) return result.data;
  throw new InputError([...new Set(result.error.issues.map(({ message }) => message))].join(" "));
}

class Routes {
  readonly app = new Hono();

  query<Name extends QueryName>(name: Name, handle: Handler<(typeof QUERIES)[Name], QueryAnswers[Name]>): void {
    this.app.get(`/${name}`, async ({ req }) => {
      const input = parsed(QUERIES[name], req.query()) as Parameters<typeof handle>[0];
      return Response.json(await handle(input, req.raw.signal));
    });
  }

  command<Name extends CommandName>(name: Name, handle: Handler<(typeof COMMANDS)[Name], CommandAnswer<Name>>): void {
    this.app.post(`/${name}`, async ({ req }) => {
      const body: unknown = await req.json().catch(() => Promise.reject(new InputError("The request is not JSON.")));
      const input = parsed(COMMANDS[name], body) as Parameters<typeof handle>[0];
      return Response.json(await handle(input, req.raw.signal));
    });
  }
}

export function routes(served: Served): Hono {
  const api = new Routes();
  for (const add of [addStack, addFailures, addItems, addKeys, addDev]) add(api, served);
  return api.app;
}

function addStack(api: Routes, { connection, writable, dev }: Served): void {
  const { source, operations, history } = connection;
  api.query("access", () => ({}));
  api.query("state", async () => {
    const status = await connection.session().then(
      (session) => session.status.glance(),
      (error: unknown) => ({ state: "failed", error: explain(error) }) as const,
    );
    const destinations = connection.last ? destinationsIn(connection.last.target.outputs) : [];
    const { stack, mode } = source;
    return {
      stack,
      mode,
      writable,
      destinations,
      status,
      operations: operations.list(),
      outages: dev?.outages ?? null,
    };
  });
  api.query("history", () => Object.fromEntries(history.samples));

  api.command("breaker/open", ({ name, reason }) =>
    changing(connection, (target) => breaker.open(target, name, reason)),
  );
  api.command("breaker/close", ({ name, seen }) => changing(connection, (target) => breaker.close(target, name, seen)));
  api.command("breaker/skip", ({ name, ...what }) => {
    const options = { ...what, whileFailing: "seen" in what };
    return changing(connection, (target) => breaker.skipItems(target, name, options), [name]);
  });
}

function addFailures(api: Routes, { connection }: Served): void {
  api.query("failures", async ({ app, ...wanted }) => {
    const session = await connection.session();
    const apps = app === undefined ? session.apps : [app];
    const readings = apps.map((each) => ({ app: each, reading: session.failures(each, wanted) }));
    // The start of a large store is shown at once, since counting the rest of it slows the other apps' readings.
    await new Promise<unknown>((resolve) => {
      const answers = readings.map(({ reading }) => reading.get());
      for (const answer of answers) void answer.then(({ state }) => state === "partial" && resolve(state));
      void Promise.all(answers).then(resolve);
    });
    return readings.map(({ app, reading: { latest } }) => ({
      app,
      groups: "value" in latest ? { ...latest, value: latest.value.map(withoutMembers) } : latest,
    }));
  });
  api.query("failures/items", async ({ app, kind, id, cursor, ...wanted }, signal) => {
    const session = await connection.session();
    const reading = await session.failures(app, wanted).get();
    const group = "value" in reading ? reading.value.find((each) => each.kind === kind && each.id === id) : undefined;
    const criteria = group ? criteriaOf(group) : { ...wanted, app, group: { kind, id } };
    const page = await pageOf(session.target, criteria, { cursor: cursor ?? group?.cursor, signal });
    return { items: page.entries, next: page.cursor };
  });
  api.query("failures/item", async ({ ref }) => detailOf(await itemIn(await connection.session(), ref)));

  const start = (session: Session, verb: Verb, { subject, what, group, refs, to }: Pressed): Operation => {
    const tier = tierToSendTo(session.target.outputs, to);
    const action = verb === "drop" ? "Drop" : group.kind === "retrying" ? "Retry" : "Redrive";
    const title = `${action} ${what} in ${group.app}${tier ? ` to ${tier.name}` : ""}: ${group.error}`;
    return connection.operations.start(subject, { title, total: group.count }, (options) =>
      act(session.target, verb, { ...criteriaOf(group), refs }, { ...options, to }).finally(() =>
        session.discard(group.app),
      ),
    );
  };
  api.command("failures/group", async ({ verb, group, to }) => {
    const session = await connection.session();
    const { app, kind, id, seen, ...wanted } = group;
    const shown = await session.asShown(app, wanted, seen);
    if (!shown)
      throw new ChangedError("Someone else has dealt with some of those, or the list is old. Nothing was done.");
    const what = counted(shown.count, "item") + (shown.key === undefined ? "" : ` of ${keyNamed(shown.key)}`);
    return start(session, verb, { subject: shown.seen, what, group: shown, to });
  });
  api.command("operations/stop", ({ id }) => {
    connection.operations.stop(id);
    return {};
  });
  api.command("failures/item", async ({ verb, ref, at, to }) => {
    const session = await connection.session();
    const { id } = await itemIn(session, ref);
    const [group] = await groupsOf(session.target, { refs: [ref] });
    if (!group || (verb === "redrive" && group.newest.toISOString() !== at))
      throw new ChangedError(`${quoted(id)} has been tried again since you saw it, so nothing was done.`);
    return start(session, verb, { subject: ref, what: quoted(id), group, refs: [ref], to });
  });
  api.command("failures/edit", async ({ ref, body, raw }) => {
    const item = await itemIn(await connection.session(), ref);
    const edited = Buffer.from(withLineEndsOf(Buffer.from(item.body, "base64").toString(), body));
    return changing(connection, (target) => redriveEdited(target, ref, edited, { raw }), [item.app]);
  });
}

function addItems(api: Routes, { connection }: Served): void {
  api.query("waiting", async (query) => (await connection.session()).waiting(query).get());
  api.query("find", async ({ id, limit }, signal) => {
    const { target } = await connection.session();
    const tiers = target.outputs.messages?.marks ? tiersOf(target.outputs).map(({ label }) => label) : [];
    return foundOf(await find(target, id, { limit, signal }), (app) => tiers.includes(app));
  });
  api.command("cancel", ({ id }) => changing(connection, (target) => cancelMessage(target, id)));

  const sends = new Sends();
  api.command("send", (request) => changing(connection, (target) => sends.send(target, request)));
}

function addKeys(api: Routes, { connection }: Served): void {
  api.query("keys", async () => (await connection.session()).keys.get());
  api.query("keys/count", async ({ tier, key }) => {
    const session = await connection.session();
    const members = await keys.waitingOf(session.target, tier, key);
    const [shown] = session.shownOfKeys.remember([{ members }]);
    return { count: members.length, seen: shown?.seen ?? "" };
  });
  api.query("keys/limits", async ({ tier, key }) => keys.limit((await connection.session()).target, tier, key));
  api.command("keys/limit", ({ tier, key, ...change }) =>
    changing(connection, (target) => keys.limit(target, tier, key, change)),
  );
  for (const change of ["pause", "resume"] as const)
    api.command(`keys/${change}`, ({ tier, key }) => changing(connection, (target) => keys[change](target, tier, key)));
  api.command("keys/drop", async ({ tier, key, seen }) => {
    const session = await connection.session();
    const names = session.shownOfKeys.get(seen)?.members;
    if (!names) throw new ChangedError("That count is too old, so nothing was done. Look again.");
    const title = `Drop ${counted(names.length, "message")} of ${keyNamed(key)} in ${tier}`;
    return connection.operations.start(seen, { title, total: names.length }, (options) =>
      keys.drop(session.target, tier, key, names, options).finally(() => session.expire()),
    );
  });
}

function addDev(api: Routes, { dev }: Served): void {
  if (!dev) return;
  api.query("feed", () => dev.feed);
  api.command("outage", ({ app, on }) => {
    dev.setOutage(app, on);
    return {};
  });
}

/** Makes a change, after which the stack is read anew, and so are the failures of `apps`. */
async function changing<Result>(
  connection: Connection,
  change: (target: Target) => Promise<Result>,
  apps: readonly string[] = [],
): Promise<Result> {
  const session = await connection.session();
  return change(session.target).finally(() => session.expire(apps));
}

async function itemIn({ target }: Session, ref: string): Promise<Item> {
  const item = await itemOf(target, { refs: [ref] });
  if (item) return item;
  throw new HTTPException(404, {
    message: "That item is not there any more: it has been retried, redriven or dropped.",
  });
}

function destinationsIn(outputs: StackOutputs): State["destinations"] {
  return [
    ...tiersOf(outputs).flatMap(({ name, draining }) => (draining ? [] : [{ name, kind: "tier" } as const])),
    ...(outputs.events && !outputs.events.existing ? [{ name: HUB, kind: "hub" } as const] : []),
  ];
}
