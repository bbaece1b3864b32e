/** `emitDecoratorMetadata` needs types, which esbuild does not have. So the project's own tsc compiles such files. */
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join, parse, relative } from "node:path";
import { getTsconfig } from "get-tsconfig";
import { findPackage, manifestIn } from "../manifest";
import { Refusal } from "./contract";

const OPTIONS = {
  noEmit: false,
  noEmitOnError: false,
  emitDeclarationOnly: false,
  declaration: false,
  declarationMap: false,
  declarationDir: null,
  composite: false,
  incremental: false,
  tsBuildInfoFile: null,
  outFile: null,
  importHelpers: false,
  noEmitHelpers: false,
  sourceMap: true,
  inlineSourceMap: false,
  inlineSources: false,
  skipLibCheck: true,
  types: [],
};

/** The tsconfig.json that asks for metadata in this file, if one does. */
export function metadataConfigOf(file: string): string | undefined {
  const found = getTsconfig(dirname(file));
  return found?.config.compilerOptions?.emitDecoratorMetadata ? found.path : undefined;
}

/** Each file as JavaScript, with its imports left as they are and its source map inline. `configs` are by file. */
export function emitWithMetadata(configs: ReadonlyMap<string, string>): [file: string, code: string][] {
  const files = [...configs.keys()].sort();
  const filesOf = (tsconfig: string): string[] => files.filter((file) => configs.get(file) === tsconfig);
  return [...new Set(configs.values())].flatMap((tsconfig) => runTsc(tsconfig, filesOf(tsconfig)));
}

function runTsc(tsconfig: string, files: readonly string[]): [file: string, code: string][] {
  const typescript = findPackage("typescript", dirname(tsconfig));
  if (!typescript)
    throw new Refusal(
      `needs TypeScript's own compiler, since ${tsconfig} sets emitDecoratorMetadata. Install the package typescript.`,
    );
  const [major = 0, minor = 0] = (manifestIn(typescript).version ?? "").split(".").map(Number);
  const modules =
    major + minor / 10 >= 5.4
      ? { module: "preserve", moduleResolution: "bundler" }
      : { module: "esnext", moduleResolution: "node" };
  const outDir = mkdtempSync(join(tmpdir(), "switchyard-tsc-"));
  try {
    const rootDir = parse(tsconfig).root;
    const compilerOptions = { ...OPTIONS, ...modules, rootDir, outDir };
    writeFileSync(
      join(outDir, "tsconfig.json"),
      JSON.stringify({ extends: tsconfig, compilerOptions, files, include: [] }),
    );
    // Its command line is the same in every version, unlike its API. It emits in spite of type errors.
    const { stdout, stderr } = spawnSync(process.execPath, [join(typescript, "bin", "tsc"), "--project", outDir], {
      encoding: "utf8",
      maxBuffer: Infinity,
    });
    return files.map((file) => {
      const stem = join(outDir, relative(rootDir, file)).replace(/\.[cm]?tsx?$/, "");
      const output = [".js", ".mjs", ".cjs", ".jsx"].map((extension) => stem + extension).find(existsSync);
      if (!output) throw new Refusal(`does not compile with tsc: ${(stdout + stderr).trim().slice(0, 1_000)}`);
      return [file, withoutInnerNames(withInlineMap(output, file))];
    });
  } finally {
    rmSync(outDir, { recursive: true, force: true });
  }
}

/** esbuild would rename the inner name in tsc's `let A = class A` to `A2`, in every stack trace. Spaces keep the source map right. */
function withoutInnerNames(code: string): string {
  return code.replace(/(?<=^\s*let ([\w$]+) = class )\1(?= )/gm, (name) => " ".repeat(name.length));
}

function withInlineMap(output: string, source: string): string {
  const map = {
    ...(JSON.parse(readFileSync(`${output}.map`, "utf8")) as object),
    sourceRoot: "",
    sources: [basename(source)],
  };
  const url = `data:application/json;base64,${Buffer.from(JSON.stringify(map)).toString("base64")}`;
  return readFileSync(output, "utf8").replace(/(?<=^\/\/# sourceMappingURL=).*\s*$(?![^])/m, url);
}
