import type * as pulumi from "@pulumi/pulumi";
import {
  ARM,
  BREAKER_PARTITION,
  BREAKER_ROW,
  type BreakerRow,
  NOTICE_PARTITION,
  SITES_API_VERSION,
  STALL_PARTITION,
  STALL_ROW,
  type StallRow,
  WARNING_PARTITION,
  WARNING_ROW,
} from "../../../functions/contract/breaker";
import { WINDOW_PARTITION, WINDOW_ROW } from "../../../functions/contract/run-window";
import { type Action, after, signedIn, when } from "./language";

/** A column of the row that the action `read` fetched; null if there is no row. */
export function column(read: string, name: keyof BreakerRow | keyof StallRow | "odata.etag"): string {
  return `first(body('${read}')?['value'])?['${name}']`;
}

export function isOutsideWindow(read: string): string {
  return `equals(${column(read, "state")}, 'shut')`;
}

/** A workflow's calls to Azure. They need the parameters `table` and `site`. */
export class Calls {
  constructor(
    readonly identity: pulumi.Input<string>,
    private readonly options: { readonly retry: boolean },
  ) {}

  /** A query, so that a missing row is an empty list and every error is a real one. */
  readRow(partition = BREAKER_PARTITION, row = BREAKER_ROW): Action {
    return this.#table("GET", "()", { queries: { $filter: `PartitionKey eq '${partition}' and RowKey eq '${row}'` } });
  }

  readWindow(): Action {
    return this.readRow(WINDOW_PARTITION, WINDOW_ROW);
  }

  readStall(): Action {
    return this.readRow(STALL_PARTITION, STALL_ROW);
  }

  readWarning(): Action {
    return this.readRow(WARNING_PARTITION, WARNING_ROW);
  }

  /** Starts the app, unless it is outside its window. */
  start(windowed: boolean): Action {
    if (!windowed) return this.site("start");
    const actions = {
      Read_window: this.readWindow(),
      If_not_shut: after(
        "Read_window",
        when(`not(${isOutsideWindow("Read_window")})`, { Start_site: this.site("start") }),
      ),
    };
    return { type: "Scope", actions };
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

  /** Answers 409 if another run has it. It is not retried: if the first try got through, the second would get that 409. */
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
