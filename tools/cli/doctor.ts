import { examine } from "../doctor/examine";
import type { Finding } from "../doctor/finding";
import { needsOf } from "../doctor/needs";
import { Subscription } from "../doctor/subscription";
import { ownPart } from "../plan/parts";
import { planStack } from "../plan/plan";
import {
  ENVIRONMENT_UNREAD,
  InputError,
  programConfig,
  readStackFile,
  stackFilePath,
  UNREADABLE_SECRET,
} from "../plan/stack-file";
import type { CommonOptions } from "./arguments";
import { lines, print } from "./terminal";

const MARKS = { ok: "ok     ", failed: "FAILED ", unknown: "unknown" };

export async function doctor(options: CommonOptions): Promise<void> {
  const file = readStackFile(stackFilePath(options));
  const plan = ownPart(await planStack(file));
  const { values } = programConfig(file);
  // In the order in which azure-native looks.
  const setting = (key: string, variable: string): string | undefined => {
    const given = values[`azure-native:${key}`];
    if (given !== UNREADABLE_SECRET) return given ?? process.env[variable];
    if (process.env[variable]) return process.env[variable];
    throw new InputError(`azure-native:${key} is a secret, which only Pulumi can read. Set ${variable} to its value.`);
  };
  const location = setting("location", "ARM_LOCATION");
  if (!location && file.usesEnvironment)
    throw new InputError(
      `${ENVIRONMENT_UNREAD} Set ARM_LOCATION to the stack's region, and ARM_SUBSCRIPTION_ID if that is there too.`,
    );
  if (!location) throw new InputError("azure-native:location is missing. Use a region, such as swedencentral.");
  const subscription = await Subscription.open(setting("subscriptionId", "ARM_SUBSCRIPTION_ID"));

  const checks = await examine(subscription, needsOf(plan, location));
  const count = (wanted: Finding["result"]): number => checks.filter(({ result }) => result === wanted).length;
  const failed = count("failed");
  const unknown = count("unknown");
  if (failed > 0) process.exitCode = 1;
  print(options, { subscription: subscription.id, failed, unknown, checks }, () =>
    lines(
      `Stack ${file.stack}, in the subscription ${subscription.id}:`,
      file.usesEnvironment && ENVIRONMENT_UNREAD,
      ...checks.map(describe),
      `${failed || "Nothing"} failed${unknown > 0 ? `, and ${unknown} could not be told by reading` : ""}.`,
    ),
  );
}

function describe(finding: Finding): string {
  const notes = [finding.detail ?? [], finding.result === "ok" ? [] : finding.fix.split("\n")].flat();
  return [`${MARKS[finding.result]} ${finding.check}`, ...notes.map((line) => `        ${line}`)].join("\n");
}
