/** Finds packages on disk, as Node would. */
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, relative } from "node:path";

type Versions = Readonly<Record<string, string>>;

export interface Package {
  readonly folder: string;
  readonly name: string;
}

export interface Manifest {
  readonly name?: string;
  readonly type?: string;
  readonly version?: string;
  readonly main?: string;
  readonly exports?: string | { readonly "."?: string | Readonly<Partial<Record<string, string>>> };
  readonly imports?: unknown;
  readonly packageManager?: string;
  readonly devEngines?: { readonly packageManager?: { readonly name?: string; readonly version?: string } };
  readonly bin?: unknown;
  readonly os?: unknown;
  readonly dependencies?: Versions;
  readonly devDependencies?: Versions;
  readonly optionalDependencies?: Versions;
  readonly peerDependencies?: Versions;
  readonly peerDependenciesMeta?: Readonly<Record<string, { readonly optional?: boolean }>>;
}

/** A folder's package.json, or nothing. */
export function manifestIn(folder: string): Manifest {
  const path = join(folder, "package.json");
  return existsSync(path) ? (JSON.parse(new TextDecoder().decode(readFileSync(path))) as Manifest) : {};
}

/** The folder and those above it, nearest first. */
export function ancestorsOf(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...ancestorsOf(dirname(folder))];
}

/** Those of them that hold `name`. */
export function foldersWith(name: string, folder: string): string[] {
  return ancestorsOf(folder).filter((each) => existsSync(join(each, name)));
}

/** The real folder of the package that a module in `from` gets by this name. */
export function findPackage(name: string, from: string): string | undefined {
  const [owner] = foldersWith(join("node_modules", name, "package.json"), from);
  return owner && realpathSync(join(owner, "node_modules", name));
}

/** The installed package that a file is in. */
export function packageOf(file: string): Package | undefined {
  const [folder, name] = /^.*node_modules[\\/]((?:@[^\\/]+[\\/])?[^\\/.][^\\/]*)(?=[\\/])/.exec(file) ?? [];
  return folder && name ? { folder, name: name.replace("\\", "/") } : undefined;
}

/** False for a workspace's own package, which node_modules only links to. */
export function isInstalled(folder: string): boolean {
  return packageOf(join(folder, "package.json")) !== undefined;
}

/** `@scope/name` for an import of `@scope/name/part`. Undefined for the path of a file. */
export function packageNameIn(specifier: string): string | undefined {
  return /^(@[^/]+\/)?[^./][^/]*/.exec(specifier)?.[0];
}

/** With forward slashes on any system, and empty for the folder itself. */
export function pathFrom(folder: string, file: string): string {
  return relative(folder, file).replaceAll("\\", "/");
}
