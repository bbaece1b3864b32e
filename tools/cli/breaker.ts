import * as operations from "../operate/breaker-commands";
import { type OperatorOptions, reporting } from "./operating";

export interface BreakerOptions extends OperatorOptions {
  readonly reason?: string;
  readonly partition?: number;
  readonly event?: number;
  readonly whileFailing?: boolean;
}

export function open(name: string, options: BreakerOptions): Promise<void> {
  return reporting(options, (target) => operations.open(target, name, options.reason));
}

export function close(name: string, options: BreakerOptions): Promise<void> {
  return reporting(options, (target) => operations.close(target, name));
}

export function skip(name: string, options: BreakerOptions): Promise<void> {
  const { partition, event, whileFailing } = options;
  const wanted = { partitionId: partition?.toString(), sequenceNumber: event, whileFailing, say: console.error };
  return reporting(options, (target) => operations.skipItems(target, name, wanted));
}
