import type * as pulumi from "@pulumi/pulumi";
import {
  BREAKER_PARTITION,
  BREAKER_ROW,
  type BreakerRow,
  NOTICE_PARTITION,
  SITES_API_VERSION,
} from "../../../functions/contract/breaker";
import { type Action, signedIn } from "./language";

export const ARM = "https://management.azure.com";

/** A column of the row that the action `read` fetched; null if there is no row. */
export function column(read: string, name: keyof BreakerRow | "odata.etag"): string {
  return `first(body('${read}')?['value'])?['${name}']`;
}

/** A workflow's calls to Azure. They need the parameters `table` and `site`. */
export class Calls {
  constructor(
    readonly identity: pulumi.Input<string>,
    private readonly options: { readonly retry: boolean },
  ) {}

  /** A query, so that a missing row is an empty list and every error is a real one. */
  readRow(): Action {
    const queries = { $filter: `PartitionKey eq '${BREAKER_PARTITION}' and RowKey eq '${BREAKER_ROW}'` };
    return this.#table("GET", "()", { queries });
  }

  /** Fails with 412 if the row has changed since `read`. */
  halfOpen(read: string, resumedBy: BreakerRow["resumedBy"]): Action {
    const body: Partial<BreakerRow> = { state: "half-open", resumedBy, changedAt: "@{utcNow()}" };
    return this.#table(
      "PATCH",
      entity(BREAKER_PARTITION, BREAKER_ROW),
      { body },
      { "If-Match": `@{${column(read, "odata.etag")}}` },
    );
  }

  /** Answers 409 if another run has it. Not retried, or it could lose to its own first try. */
  claimNotice(key: string): Action {
    return this.#table(
      "POST",
      "",
      { body: { PartitionKey: NOTICE_PARTITION, RowKey: key }, retryPolicy: { type: "none" } },
      { Prefer: "return-no-content" },
    );
  }

  releaseNotice(key: string): Action {
    return this.#table("DELETE", entity(NOTICE_PARTITION, key), {}, { "If-Match": "*" });
  }

  site(verb: "stop" | "start"): Action {
    return this.#call(`${ARM}/`, {
      method: "POST",
      uri: `${ARM}@{parameters('site')}/${verb}?api-version=${SITES_API_VERSION}`,
    });
  }

  #table(method: string, path: string, inputs: object, headers: object = {}): Action {
    const standard = {
      Accept: "application/json;odata=minimalmetadata",
      "Content-Type": "application/json",
      "x-ms-date": "@{utcNow('R')}",
      "x-ms-version": "2019-02-02",
    };
    return this.#call("https://storage.azure.com/", {
      method,
      uri: `@{parameters('table')}${path}`,
      headers: { ...standard, ...headers },
      ...inputs,
    });
  }

  #call(audience: string, inputs: object): Action {
    return signedIn(this.identity, audience, {
      ...(!this.options.retry && { retryPolicy: { type: "none" } }),
      ...inputs,
    });
  }
}

function entity(partition: string, row: string): string {
  return `(PartitionKey='${partition}',RowKey='${row}')`;
}
