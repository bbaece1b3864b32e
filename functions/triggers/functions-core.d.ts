/** The part that we use of the module that the Node worker supplies at run time. */
declare module "@azure/functions-core" {
  export type WireMetadata = Record<
    string,
    { string?: string | null; json?: string | null; int?: { toString(): string } | null } | undefined
  >;

  export interface InvocationModel {
    getArguments(): Promise<{ context: object; inputs: unknown[] }>;
  }

  export interface ProgrammingModel {
    getInvocationModel(invocation: { request: { triggerMetadata?: WireMetadata | null } }): InvocationModel;
  }

  export function getProgrammingModel(): ProgrammingModel;
}
