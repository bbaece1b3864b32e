/** Stands in for the azure-native and random plugins, on the model of Azure that `plan` uses. */
import { isDeepStrictEqual } from "node:util";
import { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb";
import { ResourceProviderService } from "@pulumi/pulumi/proto/provider_grpc_pb";
import * as proto from "@pulumi/pulumi/proto/provider_pb";
import { Empty } from "google-protobuf/google/protobuf/empty_pb";
import { Struct } from "google-protobuf/google/protobuf/struct_pb";
import { randomString, replacingInputs } from "../../tools/plan/arm/arm";
import { serveGrpc } from "./grpc";

const plain = (struct) => struct?.toJavaScript() ?? {};
const typeOf = (request) => request.getUrn().split("::")[2].split("$").at(-1);
const isRandom = (request) => typeOf(request).startsWith("random:");

/** `hooks.before` may throw to refuse an operation; `hooks.after` sees Azure after each one; `hooks.drift` is what a refresh finds changed. */
export async function serveProvider(arm, version, hooks) {
  const operate = (verb, request, act) => {
    hooks.before(verb, request.getUrn());
    const result = act();
    hooks.after(verb, request.getUrn());
    return result;
  };
  const write = (verb, request, inputs) => {
    // As in the real provider, a preview knows an output only if an input has its name.
    if (request.getPreview()) return { id: "", state: Struct.fromJavaScript(inputs) };
    const { id, outputs } = isRandom(request)
      ? { id: "random", outputs: randomString(request.getUrn(), inputs) }
      : operate(verb, request, () => arm[verb](typeOf(request), inputs));
    return { id, state: Struct.fromJavaScript({ ...inputs, ...outputs }) };
  };

  const methods = {
    attach: () => new Empty(),
    cancel: () => new Empty(),
    getPluginInfo: () => new PluginInfo().setVersion(version),
    diffConfig: () => new proto.DiffResponse().setChanges(proto.DiffResponse.DiffChanges.DIFF_NONE),
    configure: () => new proto.ConfigureResponse().setSupportspreview(true),
    check: (request) =>
      new proto.CheckResponse().setInputs(
        Struct.fromJavaScript(arm.withDefaults(typeOf(request), request.getUrn(), plain(request.getNews()))),
      ),
    diff(request) {
      const [before, after] = [plain(request.getOldInputs()), plain(request.getNews())];
      const changed = Object.keys({ ...before, ...after }).filter((key) => !isDeepStrictEqual(before[key], after[key]));
      const replaces = changed.filter((key) => isRandom(request) || replacingInputs(typeOf(request)).includes(key));
      const { DIFF_SOME, DIFF_NONE } = proto.DiffResponse.DiffChanges;
      // A resource with a name of its own is deleted before its replacement is made.
      return new proto.DiffResponse()
        .setChanges(changed.length > 0 ? DIFF_SOME : DIFF_NONE)
        .setDiffsList(changed)
        .setReplacesList(replaces)
        .setDeletebeforereplace(true);
    },
    create(request) {
      const { id, state } = write("create", request, plain(request.getProperties()));
      return new proto.CreateResponse().setId(id).setProperties(state);
    },
    update: (request) =>
      new proto.UpdateResponse().setProperties(write("update", request, plain(request.getNews())).state),
    delete(request) {
      if (!isRandom(request)) operate("delete", request, () => arm.delete(request.getId()));
      return new Empty();
    },
    read(request) {
      const drift = hooks.drift(request.getId());
      const state = {
        ...plain(request.getProperties()),
        ...drift,
        ...(!isRandom(request) && arm.read(typeOf(request), request.getId())),
      };
      // The real provider copies a changed output into the input of the same name. A site's `state` has none.
      const inputs = { ...plain(request.getInputs()), ...drift };
      delete inputs.state;
      return new proto.ReadResponse()
        .setId(request.getId())
        .setProperties(Struct.fromJavaScript(state))
        .setInputs(Struct.fromJavaScript(inputs));
    },
    invoke: (request) =>
      new proto.InvokeResponse().setReturn(
        Struct.fromJavaScript(arm.invoke(request.getTok(), plain(request.getArgs()))),
      ),
  };

  return serveGrpc(ResourceProviderService, methods);
}
