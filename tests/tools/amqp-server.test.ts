import { once } from "node:events";
import rhea from "rhea";
import { bodyOf } from "../../tools/local/amqp/messages";
import { Refusal } from "../../tools/local/amqp/refusals";
import { serveAmqp } from "../../tools/local/amqp/server";

test("a refused message is not reported as accepted along with its neighbour", async () => {
  const deliver = ([message]) => {
    if (String(bodyOf(message)) === "bad") throw new Refusal("amqp:not-allowed", "bad");
  };
  const server = await serveAmqp({ maxBytes: 1024, openTarget: () => deliver });
  // With no delay, both messages arrive in one read.
  const options = { host: "127.0.0.1", port: server.port, reconnect: false, tcp_no_delay: true };
  const connection = rhea.create_container().connect(options);
  connection.on("disconnected", () => undefined);
  try {
    const sender = connection.open_sender("topic");
    await once(sender, "sendable");
    const outcomes = [];
    const answered = new Promise((resolve) => {
      for (const outcome of ["accepted", "rejected"])
        sender.on(outcome, () => outcomes.push(outcome) === 2 && resolve());
    });
    for (const text of ["good", "bad"]) sender.send({ body: rhea.message.data_section(Buffer.from(text)) });
    await answered;
    expect(outcomes).toEqual(["accepted", "rejected"]);
  } finally {
    await server.close();
  }
});
