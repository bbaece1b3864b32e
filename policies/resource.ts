/** Stands for a value that only the deployment will tell. */
export const UNKNOWN = Symbol("unknown");

export type Props = Readonly<Record<string, unknown>>;

export interface Resource {
  readonly urn: string;
  readonly type: string;
  /** Its name in the program. */
  readonly name: string;
  readonly protect: boolean;
  /** Its inputs, over whatever outputs are known. */
  readonly props: Props;
}

/** The value at a dotted path. Whatever is inside an unknown is unknown. */
export function at({ props }: Pick<Resource, "props">, path: string): unknown {
  return path
    .split(".")
    .reduce<unknown>(
      (value, key) => (value === UNKNOWN ? value : ((value as Props | undefined)?.[key] ?? undefined)),
      props,
    );
}

/** In lower case, since Azure's names and ids ignore it. Undefined if it is absent or unknown. */
export function textAt(resource: Pick<Resource, "props">, path: string): string | undefined {
  const value = at(resource, path);
  return typeof value === "string" ? value.toLowerCase() : undefined;
}

/** The members of a list that are known, each as something that `at` can read. */
export function listAt(resource: Pick<Resource, "props">, path: string): Pick<Resource, "props">[] {
  const value = at(resource, path);
  return Array.isArray(value) ? value.filter((each) => each !== UNKNOWN).map((props: Props) => ({ props })) : [];
}
