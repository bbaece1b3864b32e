import type { JSX } from "preact";
import { Link } from "wouter-preact";
import type { Remedy } from "../../api";
import { command } from "../client";
import { links } from "../links";
import { Action } from "./actions";
import { CloseBreaker } from "./breaker";

/**
 * A button for each remedy. The first is the likeliest and gets `look`, unless it skips items, which may well be good.
 */
export function Remedies({ remedies, look }: { remedies: readonly Remedy[]; look?: "primary" }): JSX.Element {
  return (
    <>
      {remedies.map((remedy, index) => (
        <RemedyButton
          key={JSON.stringify([remedy.action, remedy.app, "partitionId" in remedy && remedy.partitionId])}
          remedy={remedy}
          look={index === 0 ? look : undefined}
        />
      ))}
    </>
  );
}

function RemedyButton({ remedy, look }: { remedy: Remedy; look: "primary" | undefined }): JSX.Element {
  const { app: name } = remedy;
  switch (remedy.action) {
    case "close":
      return <CloseBreaker name={name} seen={remedy.seen} look={look} />;
    case "failures":
    case "waiting":
    case "keys":
      return (
        <Link class={`button ${look ?? ""}`} href={links[remedy.action](name)}>
          See {remedy.action === "waiting" ? "what waits" : remedy.action}
          <span class="unseen"> in {name}</span>
        </Link>
      );
    case "skip": {
      const { partitionId, sequenceNumber } = remedy;
      const question = {
        title: `Skip event ${sequenceNumber} of partition ${partitionId} in ${name}?`,
        text: "Do this if the event is at fault, and not the downstream. It is poisoned, and the partition goes on. You can redrive it later, out of order.",
        yes: "Skip the event",
      };
      return (
        <Action question={question} run={() => command("breaker/skip", { name, partitionId, sequenceNumber })}>
          Skip the event…
        </Action>
      );
    }
    case "skip-while-failing": {
      const question = {
        title: `Go past the failing items of ${name}?`,
        text: "Do this if the items are at fault, and not the downstream. Until one succeeds, each message that fails is retried later, and each event that fails is poisoned.",
        yes: "Skip while failing",
      };
      return (
        <Action question={question} run={() => command("breaker/skip", { name, seen: remedy.seen })}>
          Skip while failing…
        </Action>
      );
    }
  }
}
