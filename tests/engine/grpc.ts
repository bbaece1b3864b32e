import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";

export async function serveGrpc(service, methods) {
  const server = new grpc.Server();
  const unary = (method) => (call, done) =>
    Promise.resolve(call.request)
      .then(method)
      .then((response) => done(null, response), done);
  server.addService(
    service,
    Object.fromEntries(Object.entries(methods).map(([name, method]) => [name, unary(method)])),
  );
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  return { port, close: () => server.forceShutdown() };
}
