import { join, posix } from "node:path";
import { build, type BuildOptions, type Plugin } from "esbuild";
import { globSync } from "tinyglobby";
import { PACKAGE_ROOT } from "../../infra/bundler/compile";
import { pathFrom } from "../../infra/bundler/manifest";

const SOURCES = "{functions,infra,policies,tools}/**/*.ts";
const NOT_FOR_NODE = ["**/*.d.ts", "tools/{build,schema}/**", "tools/console/page/**"];
const FOR_NODE: BuildOptions = {
  absWorkingDir: PACKAGE_ROOT,
  outbase: PACKAGE_ROOT,
  tsconfig: join(PACKAGE_ROOT, "tsconfig.json"),
  platform: "node",
  target: "node20",
  format: "cjs",
  logLevel: "warning",
};

/** Every source file as a CommonJS file at the same path, so that a new one needs no entry anywhere. */
export async function compileSources(out: string): Promise<void> {
  await build({
    entryPoints: globSync(SOURCES, { cwd: PACKAGE_ROOT, ignore: NOT_FOR_NODE }),
    outdir: out,
    ...FOR_NODE,
  });
}

/** One module as a file that also holds these packages and what it needs of `infra`. It imports all else as before. */
export async function compileWithPackages(module: string, packages: readonly string[], out: string): Promise<void> {
  const importTheRest: Plugin = {
    name: "import-the-rest",
    setup(bundler) {
      bundler.onResolve({ filter: /^[^.]/ }, ({ path, kind }) =>
        kind === "entry-point" || packages.includes(path.split("/")[0] ?? "") ? undefined : { external: true },
      );
      bundler.onResolve({ filter: /^(\.\.\/)+functions\// }, ({ path, resolveDir }) => {
        const target = pathFrom(PACKAGE_ROOT, join(resolveDir, path));
        return { path: posix.relative(posix.dirname(module), target), external: true };
      });
    },
  };
  await build({ entryPoints: [`./${module}.ts`], outdir: out, bundle: true, plugins: [importTheRest], ...FOR_NODE });
}
