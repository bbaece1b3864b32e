import { z } from "zod";
import { GUID } from "./app";
import { dictionary, list, section } from "./collections";
import { choice, deferrable, field, flag, matching, type Report, textOf, type Unchecked } from "./fields";
import { network } from "./network";

const address = field(
  "Use one mail address; several go in a list.",
  (value) => z.email().safeParse(textOf(value)?.toLowerCase()).data,
);

const tags = dictionary(
  field("Use text of up to 256 characters.", (value) => /^.{0,256}$/.exec(textOf(value) ?? "\n")?.input),
  (key) =>
    /^[^<>%&\\?/]{1,128}$/.test(key)
      ? undefined
      : "is not a tag name. Use up to 128 characters, without < > % & \\ ? /.",
);

const resourceGroup = field(
  "Use the name of a resource group.",
  (value) =>
    /^(?:\/subscriptions\/[^/]+\/resourceGroups\/)?([\p{L}\p{N}_().-]{1,90})$/iu.exec(textOf(value) ?? "")?.[1],
);

const HTTPS_URL = /^https:\/\/[^\s/]+(\/\S*)?$/i;

const actionGroup = deferrable(
  /^\/subscriptions\/[^/]+\/resourceGroups\/[^/]+\/providers\/Microsoft\.Insights\/actionGroups\/[^/]+$/i,
  "Use its whole id, which `az monitor action-group show --query id` prints.",
);

const principal = section(
  {
    id: field(
      "Use the object id of an identity, a group or a user: a GUID.",
      (value) => GUID.exec(textOf(value)?.toLowerCase() ?? "")?.input,
    ).describe("An object id in Microsoft Entra."),
    type: choice("ServicePrincipal", "Group", "User")
      .optional()
      .describe("Give it for a principal that was made in the last few minutes."),
  },
  { title: "TypedPrincipal", shorthand: "id" },
);

export const foundationShape = {
  notify: list(address, 100)
    .prefault([])
    .describe("The addresses that are mailed on an [alert](operations.md#alerts)."),
  alertWebhook: deferrable(HTTPS_URL, "Use the https URL of your on-call service's Azure integration.", true)
    .optional()
    .describe(
      "An on-call service's URL, which [gets every alert](operations.md#alerts). Set it with `pulumi config set --secret`.",
    ),
  actionGroups: list(actionGroup, 4, "Azure allows an alert five, and the stack has one of its own.")
    .prefault([])
    .describe("The ids of up to four action groups that exist, which get every alert too."),
  runbook: matching(/^https?:\/\/[^\s#]+$/i, "Use the URL of your runbook.")
    .optional()
    .describe("The URL of your own runbook. Each alert links to the heading with its name there."),
  mailFrom: address
    .optional()
    .describe("The Microsoft 365 mailbox that sends [notices and the restart link](reliability.md#notices)."),
  webhook: deferrable(HTTPS_URL, "Use the https URL that Slack or Teams gave you.", true)
    .optional()
    .describe("A Slack or Teams URL that gets the same notices. Set it with `pulumi config set --secret`."),
  producers: list(principal, 50)
    .prefault([])
    .describe("[Who may send](deploy.md#who-may-send-and-operate): object ids, or `{id, type}`."),
  operators: list(principal, 10, "Use a group.")
    .prefault([])
    .describe("Who may use the [operator's commands](commands.md), in the same form as `producers`."),
  sku: choice("standard", "premium")
    .prefault("standard")
    .describe("`standard` or `premium`, for Service Bus and Event Hubs. It cannot change later."),
  zoneRedundant: flag.optional().meta({
    defaultText: "on with Premium",
    description:
      "Spreads the brokers, the storage and the apps over a region's zones, and bills two instances for each function.",
  }),
  network: network
    .prefault("public")
    .describe(
      "`public`, `private`, or [your own](deploy.md#a-private-network) `{appSubnet, endpointSubnet, dnsZones}`. A stack cannot change between public and private later.",
    ),
  protect: flag.prefault(false).describe("Makes Pulumi refuse to delete or replace whatever holds data."),
  resourceGroup: resourceGroup
    .optional()
    .meta({ defaultText: "a new one", description: "The name of a resource group that exists." }),
  tags: tags.prefault({}).describe("Tags for every resource that takes them."),
};

export type FoundationConfig = z.output<z.ZodObject<typeof foundationShape>>;

export type Sku = FoundationConfig["sku"];

export function checkFoundation({ notify, mailFrom, tags }: Unchecked<FoundationConfig>, report: Report): void {
  if (mailFrom && notify?.length === 0) report(["mailFrom"], "is set, but there is nobody to mail. Add notify.");
  if (Object.keys(tags ?? {}).length > 50) report(["tags"], "has too many entries. Azure allows 50.");
}
