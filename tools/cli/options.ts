export interface CommonOptions {
  readonly stack?: string;
  readonly config?: string;
  readonly json?: boolean;
}
