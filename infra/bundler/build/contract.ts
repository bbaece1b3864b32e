/** What the thread that builds handlers is asked, and answers. */

export interface BuildRequest {
  readonly root: string;
  readonly file: string;
  readonly external: readonly string[];
  readonly role: Role;
}

/** In an app with a preload no package is bundled, since instrumentation patches a package as Node loads it. */
export type Role =
  | { readonly kind: "alone" | "preload" }
  | { readonly kind: "after-preload"; readonly preloaded: readonly PreloadedModule[] };

/** One of the user's own files that a preload runs. */
export interface PreloadedModule {
  /** From the project's root. */
  readonly path: string;
  readonly isModule: boolean;
  /** Only import statements lead to it, so it has run before the preload's own code. */
  readonly isImported: boolean;
}

export type BuildResult =
  | { readonly kind: "built"; readonly handler: CompiledHandler }
  /** `reason` follows the handler's name. */
  | { readonly kind: "refused"; readonly reason: string }
  | { readonly kind: "crashed"; readonly stack: string };

/** Its paths are from the project's root, with forward slashes. */
export interface CompiledHandler {
  readonly path: string;
  readonly format: "cjs" | "esm";
  /** It has a placeholder wherever it names a copied package, whose place depends on the rest of the app. */
  readonly code: string;
  readonly sourceMap: string;
  readonly exports: { readonly default: boolean; readonly batch: boolean };
  /** The user's own files that went into it. */
  readonly sources: readonly string[];
  /** Those of them that ask where they are. */
  readonly located: readonly string[];
  /** The package.json and tsconfig files that decide what their imports lead to. */
  readonly configs: readonly string[];
  /** The files that its sources look for, each with the module that does. */
  readonly reads: readonly { readonly file: string; readonly by: string }[];
  /** Packages that are copied into the app as they are installed: those that the code needs, then what those need. */
  readonly copied: readonly CopiedPackage[];
  readonly warnings: readonly string[];
  /** Empty unless it is a preload. */
  readonly preloaded: readonly PreloadedModule[];
}

export interface CopiedPackage {
  /** Absolute, with no link in it. */
  readonly folder: string;
  readonly name: string;
  /** What the code calls its path in the app, if the handler's bundle itself needs it. */
  readonly placeholder?: string;
  /** Folders, by the name that it loads them by. */
  readonly dependencies: Readonly<Record<string, string>>;
}

/** Joins the path of a copied package's main file to its name, which is used if the package ends up at the top of node_modules. */
export const OR_BY_NAME = "#switchyard-name:";

/** Why a handler cannot be deployed, in words that follow its name. */
export class Refusal extends Error {}
